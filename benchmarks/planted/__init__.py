"""Bugs planted in exported graphs and run on XNNPACK, to measure what the comparison catches."""
