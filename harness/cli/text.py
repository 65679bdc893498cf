"""Small pieces of text about outcomes."""

from typing import Any

import msgspec

from harness.analysis import explain, fingerprint
from harness.records import Outcome
from harness.text import without_controls


def show(lines: list[str]) -> None:
    print(without_controls("\n".join(lines)))


def show_json(document: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def brief(outcome: Outcome) -> dict[str, Any]:
    """For JSON."""
    return {
        "stack": outcome.stack.name,
        "status": outcome.status,
        "stage": outcome.stage,
        "fingerprint": fingerprint(outcome),
        "message": explain(outcome).cause or None,
    }
