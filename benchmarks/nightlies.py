"""Thirty synthetic nightlies, of which eight differ: executorch 1.6.0, repacked under dates."""

import json
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from benchmarks.measure import ROOT, Row, harness
from tests.rehearsal.nightlies import NightlyBuilder, stack_name
from tests.stacks.github_server import GitHubServer
from tests.stacks.index_server import IndexServer

_MONDAY = date(2026, 11, 9)
_NIGHTS = 30
# A new source on each Monday, when the other dependencies move too, and on three Thursdays.
_NEW_SOURCE = (0, 3, 7, 10, 14, 17, 21, 28)
_SAMPLE = 2


def rows(scratch: Path) -> Iterator[Row]:
    days = [_MONDAY + timedelta(night) for night in range(_NIGHTS + _SAMPLE)]
    run: list[str | Path] = ["run", ROOT / "cases" / "past_bugs", "--flow=xnnpack", "--json"]
    with IndexServer() as index, GitHubServer() as github:
        builder = NightlyBuilder(scratch / "wheels", index, github)
        for night, day in enumerate(days):
            source = max(n for n in _NEW_SOURCE if n <= night) if night < _NIGHTS else night
            builder.publish(day, f"source {source}")
        variables = {"HARNESS_NIGHTLY_INDEX": index.nightly, "GITHUB_API_URL": github.url}
        try:
            month = f"{stack_name(days[0])}..{days[_NIGHTS - 1]}"
            ours = harness(*run, "--stack", month, cwd=scratch, **variables)
            each = [
                harness(*run, "--stack", stack_name(day), cwd=scratch, **variables).seconds
                for day in days[_NIGHTS:]
            ]
        finally:
            harness("stacks", "remove", *map(stack_name, days), cwd=scratch, **variables)
    ran = {o["stack"] for o in json.loads(ours.output)["outcomes"] if not o["reused_from"]}
    work = f"Thirty synthetic nightlies, {len(ran)} of them run (baseline scaled from {_SAMPLE})"
    yield Row(work, ours.seconds, "3x", sum(each) * _NIGHTS / _SAMPLE)
