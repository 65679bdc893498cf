"""Small pieces of text about outcomes."""

import re
from typing import Any

import msgspec

from harness.analysis import explain, fingerprint
from harness.records import Outcome

_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(lines: list[str]) -> None:
    """Logs and messages come from code under test, and must not steer the terminal."""
    print(_CONTROL.sub("", "\n".join(lines)))


def show_json(document: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def state(outcome: Outcome) -> str:
    return f"{outcome.status} at {outcome.stage}" if outcome.failure else outcome.status


def brief(outcome: Outcome) -> dict[str, Any]:
    """For JSON."""
    return {
        "stack": outcome.stack.name,
        "status": outcome.status,
        "stage": outcome.stage,
        "fingerprint": fingerprint(outcome),
        "message": explain(outcome).cause or None,
    }
