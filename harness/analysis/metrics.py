"""How a passing cell can get worse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from harness.project import Table
from harness.records import Metrics, Outcome

_Amount = Annotated[float, Meta(ge=0)]
# Above this, what is left is the rounding of float32.
_EXACT_DB = 100
# Below these, a difference is the Python binding's overhead, or the allocator's.
_LEAST_MS, _LEAST_RUNTIME_BYTES = 0.02, 2**20


class Thresholds(Table, frozen=True):
    """`[tool.harness.changes]`."""

    size_percent: _Amount = 5
    memory_percent: _Amount = 5
    # Growth below this is alignment and headers, whatever its share of a tiny program.
    min_bytes: _Amount = 512
    sqnr_db: _Amount = 10
    float_sqnr_db: _Amount = 3
    latency_percent: _Amount = 10
    runtime_memory_percent: _Amount = 10
    time_percent: _Amount = 50
    min_seconds: _Amount = 1
    time_stacks: Annotated[int, Meta(ge=2)] = 3


DEFAULT_THRESHOLDS = Thresholds()


@dataclass(frozen=True)
class MetricRegression:
    """One metric that got worse beyond its threshold."""

    metric: str
    text: str
    operators: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.text


def metric_regressions(
    before: Outcome, after: Outcome, thresholds: Thresholds = DEFAULT_THRESHOLDS
) -> list[MetricRegression]:
    """Empty unless both are successes of the same, unedited case."""
    comparable = before.status.is_success and after.status.is_success
    if not (comparable and before.info.same_series(after.info)):
        return []
    old, new = before.metrics, after.metrics
    found = [*_delegation(old, new), *_growth(old, new, thresholds)]
    found += _running_costs(before, after, thresholds)
    # Other inputs round differently. A control run tells whether they are the cause.
    same = before.inputs_digest == after.inputs_digest
    same = same and before.weights_digest == after.weights_digest
    return [*found, *_noise(old, new, thresholds, "" if same else ", on other inputs or weights")]


def delegated_share(metrics: Metrics) -> float | None:
    on, off = sum(metrics.delegated.values()), sum(metrics.undelegated.values())
    return on / (on + off) if on + off else None


def figures(before: Outcome, after: Outcome) -> dict[str, tuple[float, float]]:
    """The metrics that both successes have and that can be set side by side, by name."""
    sides = [
        {
            "pte_size": metrics.pte_size,
            "planned_memory": metrics.planned_memory,
            "delegated_share": delegated_share(metrics),
            "partitions": metrics.partitions,
            "sqnr": metrics.sqnr if metrics.float_sqnr is None else metrics.float_sqnr,
        }
        for metrics in (before.metrics, after.metrics)
    ]
    pairs = {name: (was, sides[1][name]) for name, was in sides[0].items()}
    both = {name: (a, b) for name, (a, b) in pairs.items() if a is not None and b is not None}
    return both | _measured_in_turn(before, after)


def _measured_in_turn(before: Outcome, after: Outcome) -> dict[str, tuple[float, float]]:
    """Machines and their loads differ, so only programs that ran beside one same one compare."""
    old, new = before.metrics.beside, after.metrics.beside
    was: tuple[float, float]
    now: tuple[float, float]
    if before.stack.key in new:
        was, now = new[before.stack.key], _own(after)
    elif after.stack.key in old:
        was, now = _own(before), old[after.stack.key]
    elif shared := old.keys() & new.keys():
        # The earlier figures, at the pace that the machine had for the later ones.
        third, (latency, memory), now = min(shared), _own(before), _own(after)
        was = latency * new[third][0] / old[third][0], memory
    else:
        return {}
    return {"latency_ms": (was[0], now[0]), "runtime_memory": (was[1], now[1])}


def _own(outcome: Outcome) -> tuple[float, float]:
    return outcome.metrics.latency_ms or 0, outcome.metrics.runtime_memory or 0


def _delegation(old: Metrics, new: Metrics) -> Iterator[MetricRegression]:
    gained = sum(new.delegated.values()) - sum(old.delegated.values())
    risen = sorted(op for op, n in new.undelegated.items() if n > old.undelegated.get(op, 0))
    fallen = [op for op in risen if new.delegated.get(op, 0) < old.delegated.get(op, 0)]
    if not fallen and gained < 0 and sum(new.undelegated.values()) > sum(old.undelegated.values()):
        # Off the delegate an operator is decomposed, and shows under the names of its parts.
        fallen = sorted(op for op, n in old.delegated.items() if new.delegated.get(op, 0) < n)
    if fallen:
        yield MetricRegression("delegated", f"{', '.join(fallen)} left the delegate", (*fallen,))
    # An operator that joins the delegate may well bring a partition of its own.
    if old.partitions and (new.partitions or 0) > old.partitions and gained <= 0:
        text = f"partitions rose from {old.partitions} to {new.partitions}"
        yield MetricRegression("partitions", text)


def has_grown(was: float, now: float, least: float, percent: float) -> bool:
    """By more than `least`, and by more than `percent`."""
    return now - was > max(least, was * percent / 100)


def _growth(old: Metrics, new: Metrics, limits: Thresholds) -> Iterator[MetricRegression]:
    for metric, label, percent in (
        ("pte_size", ".pte size", limits.size_percent),
        ("planned_memory", "planned memory", limits.memory_percent),
    ):
        was, now = getattr(old, metric), getattr(new, metric)
        if None not in (was, now) and has_grown(was, now, limits.min_bytes, percent):
            text = f"{label} grew from {was:,} to {now:,} bytes{_share(was, now)}"
            yield MetricRegression(metric, text)
    for name in sorted(old.of_flow.keys() & new.of_flow.keys()):
        before, after = old.of_flow[name], new.of_flow[name]
        if after - before > abs(before) * limits.size_percent / 100:
            yield MetricRegression(name, f"{name} grew from {before:,g} to {after:,g}")


def _running_costs(
    before: Outcome, after: Outcome, limits: Thresholds
) -> Iterator[MetricRegression]:
    if not (measured := _measured_in_turn(before, after)):
        return
    was, now = measured["latency_ms"]
    if has_grown(was, now, _LEAST_MS, limits.latency_percent):
        text = f"latency rose from {was:.4g} to {now:.4g} ms{_share(was, now)}"
        yield MetricRegression("latency_ms", text)
    was, now = measured["runtime_memory"]
    if has_grown(was, now, _LEAST_RUNTIME_BYTES, limits.runtime_memory_percent):
        text = f"runtime memory grew from {was:,} to {now:,} bytes{_share(was, now)}"
        yield MetricRegression("runtime_memory", text)


def _share(was: float, now: float) -> str:
    return f" ({now / was - 1:+.0%})" if was > 0 else ""


def _noise(
    old: Metrics, new: Metrics, limits: Thresholds, caveat: str
) -> Iterator[MetricRegression]:
    if old.rules != new.rules:
        return
    for metric, label, allowed in (
        ("sqnr", "SQNR", limits.sqnr_db),
        ("float_sqnr", "SQNR against float", limits.float_sqnr_db),
    ):
        was, now = getattr(old, metric), getattr(new, metric)
        if None not in (was, now) and now < min(was - allowed, _EXACT_DB):
            yield MetricRegression(metric, f"{label} fell from {was:.1f} to {now:.1f} dB{caveat}")
