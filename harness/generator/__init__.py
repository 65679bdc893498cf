"""Makes small valid programs from seeds, without torch. See docs/internals/generator.md."""

from harness.generator.growing import generate
from harness.generator.program import Program

__all__ = ["Program", "generate"]
