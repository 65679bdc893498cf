"""`harness explore`: tries new generated programs, and works out what fails."""
