"""Decides whether a program's results are ones that eager could have given."""
