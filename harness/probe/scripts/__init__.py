"""Runs a plain script once, as it is, and judges the calls that it made on what it exported.

See docs/internals/scripts.md.
"""
