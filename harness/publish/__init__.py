"""Keeps one GitHub issue for each confirmed new failure."""
