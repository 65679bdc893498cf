"""Measures the passing programs of a stack, beside those that they will be compared with."""

import statistics
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import msgspec

from harness.records import Metrics, Status
from harness.redaction import redact
from harness.runner.client.process import ProbeLost
from harness.runner.client.stopwatch import NotMeasured, Timing, in_turn, runtime_process
from harness.runner.engine import Engine
from harness.runner.execution.reuse import stored_again
from harness.runner.results import Result, StackResult
from harness.stacks import Pin

# A stack, with the engine of the project whose cases run on it.
ProjectOnStack = tuple[Engine, Pin]


def measure(own: ProjectOnStack, run: StackResult, others: Sequence[ProjectOnStack]) -> None:
    """Add the figures to `run` and to the history, for the cells that ask for them."""
    sides = list(dict.fromkeys([own, *others]))
    keys = [engine.stacks.identify(pin).key for engine, pin in sides]
    if not (cells := [cell for cell in run.measured if lacks_figures(run.results[cell], keys[1:])]):
        return
    # All lowering comes first, so that nothing else runs while programs are timed.
    programs = [engine.programs(pin, cells) for engine, pin in sides]
    with ExitStack() as held:
        runtimes = {
            index: held.enter_context(runtime_process(held.enter_context(engine.cold_probe(pin))))
            for index, (engine, pin) in enumerate(sides)
            if programs[index]
        }
        for cell in cells:
            having = {i: (runtimes[i], programs[i][cell]) for i in runtimes if cell in programs[i]}
            outcome = run.results[cell].outcome
            try:
                if 0 not in having:
                    raise NotMeasured("its flow makes no .pte for ExecuTorch's own runtime")
                ours, *theirs = in_turn(list(having.values()))
            except (NotMeasured, ProbeLost) as error:
                run.unmeasured[cell] = redact(str(error))
                continue
            beside = dict(zip([keys[index] for index in having][1:], theirs, strict=True))
            # Another revision of the project on this same stack is no part of the history.
            lasting = {key: timing for key, timing in beside.items() if key != run.stack.key}
            stored = stored_again(
                outcome, run.stack, metrics=with_figures(outcome.metrics, ours, lasting)
            )
            own[0].history.add(stored)
            shown = msgspec.structs.replace(
                outcome, metrics=with_figures(outcome.metrics, ours, beside)
            )
            run.results[cell] = replace(run.results[cell], outcome=shown)


def lacks_figures(result: Result, beside: Iterable[str]) -> bool:
    """Whether it passed, and history has no measurement of it beside the stacks of these keys."""
    metrics = result.outcome.metrics
    known = result.cached and metrics.latency_ms is not None and metrics.beside.keys() >= {*beside}
    return result.outcome.status is Status.PASSED and not known


def with_figures(metrics: Metrics, ours: Timing, beside: dict[str, Timing]) -> Metrics:
    low, latency, high = statistics.quantiles(ours.turns, n=4)

    def their_latency(theirs: Timing) -> float:
        # From the ratios of neighbouring turns, which a change of the machine's pace leaves alone.
        return latency * statistics.median(
            t / o for t, o in zip(theirs.turns, ours.turns, strict=True)
        )

    return msgspec.structs.replace(
        metrics,
        latency_ms=round(latency, 5),
        latency_spread_ms=round(high - low, 5),
        load_ms=round(ours.load_ms, 3),
        runtime_memory=ours.runtime_memory,
        beside={key: (round(their_latency(t), 5), t.runtime_memory) for key, t in beside.items()},
    )
