"""A table of the passing cells' figures on two stacks."""

from collections.abc import Callable, Sequence

from harness.analysis.metrics import figures
from harness.records import Outcome
from harness.text import size

_MOST_ROWS = 25


_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "pte_size": ("size", size),
    "planned_memory": ("planned memory", size),
    "runtime_memory": ("runtime memory", size),
    "delegated_share": ("delegated", "{:.0%}".format),
    "partitions": ("partitions", str),
    "sqnr": ("SQNR", "{:.0f} dB".format),
    "latency_ms": ("latency", lambda ms: f"{ms:.0f} ms" if ms >= 100 else f"{ms:.3g} ms"),
}
_WITH_PERCENT = ("pte_size", "planned_memory", "runtime_memory", "latency_ms")


def rows(pairs: Sequence[tuple[Outcome, Outcome]], everything: bool) -> tuple[list[list[str]], int]:
    """The header and a row for each cell, those that moved most first; and how many more exist."""
    found = [(after.cell, figures(before, after)) for before, after in pairs]
    found.sort(key=lambda entry: -max(map(_move, entry[1].values()), default=0))
    shown = found if everything else found[:_MOST_ROWS]
    names = [name for name in _COLUMNS if any(name in own for _, own in shown)]
    table = [[" ".join(cell), *(_entry(n, own.get(n)) for n in names)] for cell, own in shown]
    header = ["cell", *(_COLUMNS[name][0] for name in names)]
    return [header, *table] if names else [], len(found) - len(shown)


def _move(pair: tuple[float, float]) -> float:
    return abs(pair[1] - pair[0]) / (max(map(abs, pair)) or 1)


def _entry(name: str, pair: tuple[float, float] | None) -> str:
    if pair is None:
        return "-"
    was, now = map(_COLUMNS[name][1], pair)
    if was == now:
        return now
    share = f" ({pair[1] / pair[0] - 1:+.0%})" if name in _WITH_PERCENT and pair[0] else ""
    return f"{was} -> {now}{share}"
