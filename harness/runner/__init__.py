"""Runs cells. Other packages use `engine`, `results`, `variations` and `collect`."""
