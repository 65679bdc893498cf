"""One file per flow. A team's own flow subclasses `Flow`, or one of these, beside its cases."""

from harness.probe.flows.base import Flow

__all__ = ["Flow"]
