"""Runs a `.pte` that was made elsewhere, and compares it with results that were recorded."""
