"""Names, numbers and commands as the report writes them."""

import re
from functools import cache

from harness.analysis import cause_of
from harness.analysis.commands import command_for
from harness.digests import digest
from harness.records import Lane, Outcome, Stack
from harness.redaction import redact
from harness.text import without_controls

_ISSUE = re.compile(r"([\w.-]+/[\w.-]+)#(\d+)")


def cause(outcome: Outcome) -> str:
    return cause_of(outcome.failure, outcome.stage, outcome.case) if outcome.failure else ""


def seconds(count: float) -> str:
    return f"{count:,.0f} s" if count >= 10 else f"{count:.2g} s"


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def decibels(value: float) -> str:
    return f"{value:.0f} dB"


def number(value: float) -> str:
    return f"{value:.2g}"


def printable(text: str) -> str:
    """A log, traceback or source file, fit to be published."""
    return redact(without_controls(text)).strip("\n")


@cache
def slug(name: str, *more: str) -> str:
    """A file's name. The digest tells apart names that differ in case or punctuation alone."""
    words = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:60].strip("-")
    return f"{words}-{digest(name, *more)[:10]}".lstrip("-")


def short_name(stack: Stack) -> str:
    """Enough to tell a stack from the others of its lane."""
    if stack.lane == Lane.CANARY:
        return stack.name.replace("executorch==", "").replace(",torch==", " torch ")
    return stack.name.removeprefix(f"{stack.lane}:")


def issue_url(issue: str) -> str | None:
    if match := _ISSUE.fullmatch(issue):
        return f"https://github.com/{match[1]}/issues/{match[2]}"
    return issue if issue.startswith(("https://", "http://")) else None


def run_command(outcome: Outcome, before: Stack | None = None) -> str:
    """Runs the outcome's cell again; with `before`, against that stack."""
    baseline = ["--stack" if outcome.failure else "--baseline", before.name] if before else []
    return command_for("run", outcome, *baseline, *_stack_option(outcome.stack))


def bisect_command(outcome: Outcome, before: Stack) -> str:
    return command_for("bisect", outcome, "--from", before.name, "--to", outcome.stack.name)


def _stack_option(stack: Stack) -> tuple[str, str]:
    return "--python" if stack.name.startswith("/") else "--stack", stack.name
