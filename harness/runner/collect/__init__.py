"""Finds case files and flows, and expands a selection into cells. It runs nothing."""
