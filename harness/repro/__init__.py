"""Turns a failing cell into a verified standalone script and the text of an issue."""
