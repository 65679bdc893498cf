"""A made-up nightly history of any size, for timing the store and the report.

    python benchmarks/synthetic.py year.db --stacks 365 --cells 5000

Like a real one, it has a tenth of its cells failing for good with logs that differ every night,
regressions that come and go, edits, flaky cells, broken nights, lost shards and noisy timings.
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from msgspec.structs import replace

from harness.digests import digest
from harness.history import History
from harness.records import CaseInfo, Failure, Lane, Metrics, Outcome, Run, Stack, Stage, Status

_FLOWS = ("portable", "xnnpack")
_DTYPES = ("fp32", "fp16", "bf16", "int64")
_SHARDS = 4
_FRAMES = "".join(
    f'  File "site-packages/executorch/exir/passes/pass_{i}.py", line {40 + i}, in call\n'
    "    result = super().call(graph_module)\n"
    for i in range(25)
)
_SOURCE = "import torch\n\nfrom harness import Case, case\n" + "\n# The model goes here." * 60


@dataclass
class _Cell:
    """What the cell gives when no regression is about."""

    outcome: Outcome
    operator: str
    seconds: float


def nights(stacks: int, cells: int, seed: int = 0) -> Iterator[tuple[list[Run], list[Outcome]]]:
    rng = random.Random(seed)
    corpus = [_cell(number, rng) for number in range(cells)]
    # Cell number -> the night of its fix, and its failure until then.
    regressed: dict[int, tuple[int, Failure]] = {}
    for night in range(stacks):
        stack = _stack(night)
        start = datetime.combine(stack.day, time(13), UTC)
        shards = [s for s in range(_SHARDS) if night % 37 != 20 or s]
        runs = [_run(stack, start, shard, len(corpus[shard::_SHARDS])) for shard in shards]
        if night % 53 == 30:
            broken = Failure(kind="ImportError", message="undefined symbol: _ZN3c104impl3cow")
            yield [replace(run, broken=broken) for run in runs], []
            continue
        changed = _disturb(corpus, regressed, night, rng) if night else set()
        outcomes = []
        for number, cell in enumerate(corpus):
            if number % _SHARDS in shards:
                failure = regressed[number][1] if number in regressed else None
                outcomes.append(_outcome(cell, stack, start, failure, rng))
                if number in changed:
                    again = _outcome(cell, stack, start + timedelta(hours=1), failure, rng)
                    outcomes.append(replace(again, fresh=True))
        if night % 11 == 5:
            crash = Failure(kind="SIGSEGV", message="Segmentation fault")
            for failure in (crash, None):
                flake = _outcome(corpus[-1], stack, start + timedelta(hours=2), failure, rng)
                outcomes.append(replace(flake, fresh=True))
        yield runs, outcomes


def fill(history: History, stacks: int, cells: int, seed: int = 0) -> None:
    for runs, outcomes in nights(stacks, cells, seed):
        with history.writing() as writer:
            for run in runs:
                writer.add_run(run)
            for outcome in outcomes:
                writer.add_outcome(outcome)


def _stack(night: int) -> Stack:
    day = date(2026, 1, 1) + timedelta(days=night)
    stamp = f"dev{day:%Y%m%d}+cpu"
    versions = {"executorch": f"1.7.0.{stamp}", "torch": f"2.16.0.{stamp}"}
    return Stack(
        key=digest(night),
        name=f"nightly:{day}",
        lane=Lane.NIGHTLY,
        order=(day.year, day.month, day.day),
        day=day,
        platform="linux-x86_64",
        python="3.11",
        versions=versions | {f"package-{i}": f"1.{(night + 7 * i) // 200}" for i in range(70)},
        main_commits={name: f"{digest(name, night)}00000000" for name in versions},
    )


def _run(stack: Stack, start: datetime, shard: int, cells: int) -> Run:
    id_ = digest(stack.key, shard)
    return Run(id=id_, created=start, stack=stack, shard=(shard + 1, _SHARDS), cells=cells)


def _cell(number: int, rng: random.Random) -> _Cell:
    case, flow = divmod(number, len(_FLOWS))
    family, dtype = divmod(case, len(_DTYPES))
    operator = f"aten.operator{family}"
    nodes = {operator: 1, "aten.view_copy": 2}
    outcome = Outcome(
        id="",
        created=datetime.now(UTC),
        case=f"operator{family}[{_DTYPES[dtype]}]",
        flow=_FLOWS[flow],
        stack=_stack(0),
        info=CaseInfo(
            path=f"cases/operators/group{family // 20}.py",
            source=f"{_SOURCE}\n# group {family // 20}\n",
            tags=("operators",),
            revision=digest(case),
        ),
        status=Status.PASSED,
        stage=Stage.COMPARE,
        metrics=Metrics(
            pte_size=rng.randrange(1500, 90_000),
            planned_memory=rng.randrange(64, 9000),
            delegated=nodes if flow else {},
            undelegated={} if flow else nodes,
            partitions=flow,
            max_error=rng.random() * 1e-6,
            sqnr=round(rng.uniform(110, 140), 2),
            calls=3,
        ),
        inputs_digest=digest("inputs", case),
        weights_digest=digest("weights", case),
        reuse_key=digest(number),
    )
    if family % 20 == 7:
        failure = _raised("SpecViolationError", f"Operator {operator}.default is not in Core ATen")
        outcome = _failing(outcome, failure)
    elif family % 20 == 13:
        failure = Failure(kind="RuntimeError", message="Failed to execute method, error: 0x14")
        outcome = replace(_failing(outcome, failure), stage=Stage.RUN)
    return _Cell(outcome, operator, rng.lognormvariate(-0.3, 0.6))


def _raised(kind: str, message: str) -> Failure:
    traceback = f"Traceback (most recent call last):\n{_FRAMES}{kind}: {message}\n"
    return Failure(kind=kind, message=message, traceback=traceback)


def _failing(outcome: Outcome, failure: Failure) -> Outcome:
    status = Status.CRASHED if failure.kind == "SIGSEGV" else Status.FAILED
    return replace(outcome, status=status, stage=Stage.LOWER, failure=failure, metrics=Metrics())


def _disturb(
    corpus: list[_Cell], regressed: dict[int, tuple[int, Failure]], night: int, rng: random.Random
) -> set[int]:
    """Applies one night's events, and gives the cells whose change gets confirmed."""
    fixed = [number for number, (until, _) in regressed.items() if until <= night]
    for number in fixed:
        del regressed[number]
    confirmed = set(fixed[:3])
    if rng.random() < 0.3:
        first, until = rng.randrange(len(corpus)), night + rng.randint(1, 20)
        failure = _raised("RuntimeError", f"FusePass{night} found no input for node add_{first}")
        width = rng.randint(1, max(1, len(corpus) // 100))
        regressed.update(dict.fromkeys(range(first, first + width), (until, failure)))
        confirmed.add(first)
    for cell in rng.sample(corpus, max(1, len(corpus) // 500)):
        outcome, event = cell.outcome, rng.random()
        if event < 0.2:
            cell.outcome = replace(outcome, info=replace(outcome.info, revision=digest(night)))
        elif event < 0.25:
            cell.seconds = cell.seconds * 2 + 2
        elif size := outcome.metrics.pte_size:
            grown = replace(outcome.metrics, pte_size=int(size * rng.uniform(0.95, 1.07)))
            cell.outcome = replace(outcome, metrics=grown)
    return confirmed


def _outcome(
    cell: _Cell, stack: Stack, start: datetime, failure: Failure | None, rng: random.Random
) -> Outcome:
    outcome = _failing(cell.outcome, failure) if failure else cell.outcome
    if outcome.failure and outcome.stage == Stage.RUN:
        stamp = f"E 00:00:{rng.uniform(0, 9):09.6f} executorch:method.cpp:887]"
        log = f"{stamp} Missing operator: [0] {cell.operator}.out\n"
        outcome = replace(outcome, failure=replace(outcome.failure, log=log))
    spent = cell.seconds * rng.uniform(0.85, 1.25)
    shares = {"build": 0.02, "export": 0.2, "lower": 0.6, "serialize": 0.15, "run": 0.03}
    return replace(
        outcome,
        id=f"{rng.getrandbits(128):032x}",
        created=start + timedelta(seconds=rng.random() * 3000),
        stack=stack,
        metrics=replace(
            outcome.metrics,
            seconds={stage: round(spent * share, 4) for stage, share in shares.items()},
            peak_memory=400_000_000 + rng.getrandbits(24),
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a synthetic history.")
    parser.add_argument("database", type=Path)
    parser.add_argument("--stacks", type=int, default=365)
    parser.add_argument("--cells", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with History.open(arguments.database) as history:
        fill(history, arguments.stacks, arguments.cells, arguments.seed)


if __name__ == "__main__":
    main()
