"""Names stacks, locks them, and builds and evicts their environments."""

from harness.stacks.api import Stacks
from harness.stacks.environments import Environment
from harness.stacks.model import BrokenStack, Layer, Pin, Unresolvable

__all__ = ["BrokenStack", "Environment", "Layer", "Pin", "Stacks", "Unresolvable"]
