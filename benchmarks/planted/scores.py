"""Runs inside the stack, and prints as Markdown what each rule makes of each program."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.planted import models, programs
from harness import Call
from harness.probe.comparison import Eager, Judge

# The target is every bug that is this many times the sound program's real error.
_LARGE = 10
_RULES = ("harness", "upstream's rule", "`assert_close`")


@dataclass(frozen=True)
class Score:
    """Which rules fail one program."""

    model: str
    held_out: bool
    form: str
    # Or "sound".
    bug: str
    size: float
    failed_by: tuple[bool, ...]


def scores(architecture, form, folder):
    model, x = programs.build(architecture, form)
    file = folder / f"{architecture.__name__}-{form}.pt"
    if not file.exists():
        torch.save(programs.results(model, x), file)
    results, call = torch.load(file), Call((x,))
    # No model has state, so the runs need no copies of it.
    real_error, eager = results.pop("real error"), Eager(lambda: model, [call])
    expected = eager.answers[0]["0"]
    for bug, actual in results.items():
        failed_by = (
            bool(Judge(eager, float_model=eager).check(call, actual)),
            not _is_close(actual, expected, atol=0.1, rtol=0.04),
            not _is_close(actual, expected),
        )
        size = programs.distance(actual, expected) / real_error
        held_out = architecture in models.HELD_OUT
        yield Score(architecture.__name__, held_out, form, bug, size, failed_by)


def _is_close(actual, expected, **tolerance):
    try:
        torch.testing.assert_close(actual, expected, **tolerance)
    except AssertionError:
        return False
    return True


def _row(title, group):
    failed = Counter(rule for s in group for rule, fails in enumerate(s.failed_by) if fails)
    return f"| {title} | {len(group)} | {' | '.join(str(failed[i]) for i in range(len(_RULES)))} |"


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    architectures = (*models.TUNING, *models.HELD_OUT)
    found = [s for a in architectures for form in programs.FORMATS for s in scores(a, form, folder)]
    sound = [s for s in found if s.bug == "sound"]
    large = [s for s in found if s.bug != "sound" and s.size >= _LARGE]
    groups = {
        f"bugs of {_LARGE}x or more": large,
        "of them, in held-out models": [s for s in large if s.held_out],
        f"of them, under {2 * _LARGE}x": [s for s in large if s.size < 2 * _LARGE],
        **{f"of them, {form}": [s for s in large if s.form == form] for form in programs.FORMATS},
        "smaller bugs": [s for s in found if s.bug != "sound" and s.size < _LARGE],
        "sound programs": sound,
    }
    print(f"| programs | count | failed by {' | '.join(_RULES)} |\n|---|---|---|---|---|")
    print(*(_row(title, group) for title, group in groups.items()), "", sep="\n")
    missed = [
        f"missed: {s.model}, {s.form}, {s.bug}, {s.size:.1f}x" for s in large if not s.failed_by[0]
    ]
    alarms = [f"false alarm: {s.model}, {s.form}" for s in sound if s.failed_by[0]]
    print(*missed, *alarms, sep="\n")
    return 1 if missed or alarms else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
