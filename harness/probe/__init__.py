"""Runs inside a stack, so it may import only the standard library and the stack."""
