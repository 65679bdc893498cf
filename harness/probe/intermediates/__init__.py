"""Compares the values inside a program: to see what its outputs hide, and where it goes wrong."""

from harness.probe.intermediates.inspector import look_inside

__all__ = ["look_inside"]
