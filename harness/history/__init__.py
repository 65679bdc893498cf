"""Every outcome ever seen, in SQLite, and its exchange as text."""

from harness.history.store import History

__all__ = ["History"]
