"""What the results of a run come to: an exit status, a table and a JSON document."""
