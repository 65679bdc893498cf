"""Finds the builds between which an outcome changed, and the package that changed it."""
