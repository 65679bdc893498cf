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


class Thresholds(Table, frozen=True):
    """`[tool.harness.changes]`."""

    size_percent: _Amount = 5
    memory_percent: _Amount = 5
    # Growth below this is alignment and headers, whatever its share of a tiny program.
    min_bytes: _Amount = 512
    sqnr_db: _Amount = 10
    float_sqnr_db: _Amount = 3
    time_percent: _Amount = 50
    min_seconds: _Amount = 1
    time_stacks: Annotated[int, Meta(ge=2)] = 3


DEFAULT_THRESHOLDS = Thresholds()


@dataclass(frozen=True)
class MetricRegression:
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
    # Other values give other noise. A run's control shows whether they are the cause.
    same = (before.inputs_digest, before.weights_digest) == (
        after.inputs_digest,
        after.weights_digest,
    )
    return [*found, *_noise(old, new, thresholds, "" if same else ", on other inputs or weights")]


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


def _growth(old: Metrics, new: Metrics, limits: Thresholds) -> Iterator[MetricRegression]:
    for metric, label, percent in (
        ("pte_size", ".pte size", limits.size_percent),
        ("planned_memory", "planned memory", limits.memory_percent),
    ):
        was, now = getattr(old, metric), getattr(new, metric)
        if None not in (was, now) and now - was > max(limits.min_bytes, was * percent / 100):
            share = f" ({now / was - 1:+.0%})" if was else ""
            yield MetricRegression(metric, f"{label} grew from {was:,} to {now:,} bytes{share}")
    for name in sorted(old.of_flow.keys() & new.of_flow.keys()):
        before, after = old.of_flow[name], new.of_flow[name]
        if after - before > abs(before) * limits.size_percent / 100:
            yield MetricRegression(name, f"{name} grew from {before:,g} to {after:,g}")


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
