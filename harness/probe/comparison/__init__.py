"""Judges a program's results against eager's. docs/internals/comparison.md has the method."""

from harness.probe.comparison.eager import Eager
from harness.probe.comparison.judge import Difference, Judge

__all__ = ["Difference", "Eager", "Judge"]
