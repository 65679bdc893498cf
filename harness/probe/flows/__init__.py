"""One file per flow. A team's own flow subclasses one of these, beside its cases."""

from harness.probe.flows.base import BaseFlow
from harness.probe.flows.executorch_flow import Flow

__all__ = ["BaseFlow", "Flow"]
