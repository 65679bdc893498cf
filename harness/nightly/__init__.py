"""The steps of the scheduled job: plan it, carry results between its jobs, and keep them."""
