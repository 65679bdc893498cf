"""Operators by flow and release, and old files by runtime."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from harness.analysis.fingerprints import fingerprint, signature
from harness.analysis.old_files import OUTSIDE_PROMISE, parse_flow
from harness.analysis.status import StackStatus
from harness.analysis.verdicts import Verdict
from harness.records import Lane, Outcome, Stack, Status

# A failure that names no operator counts against all of a program that has no more than this.
_FEW_OPERATORS = 3


@dataclass
class SupportCount:
    """The cells of one stack that have one operator, or that run one release's files."""

    total: int = 0
    passed: int = 0
    lowered: int = 0
    flaky: int = 0
    failures: list[Outcome] = field(default_factory=list)
    # Failures of larger programs that have the operator, and do not say where the fault is.
    suspected: list[Outcome] = field(default_factory=list)
    # Whether some program has the operator on the delegate, and off it.
    delegated: bool = False
    undelegated: bool = False
    promised: bool = True

    def add(self, verdict: Verdict | None) -> None:
        """None stands for a cell that should have run and did not."""
        self.total += 1
        if verdict and verdict.flaky:
            self.flaky += 1
        elif verdict and verdict.outcome.status.is_failure:
            self.failures.append(verdict.outcome)
        elif verdict and not verdict.outcome.vacuous:
            self.passed += verdict.outcome.status == Status.PASSED
            self.lowered += verdict.outcome.status == Status.LOWERED

    @property
    def fingerprint(self) -> str | None:
        """Of the widest failure."""
        return Counter(map(fingerprint, self.failures or self.suspected)).most_common(1)[0][0]


# Flow -> row -> the stack's key -> its count.
Tables = dict[str, dict[str, dict[str, SupportCount]]]


@dataclass(frozen=True)
class SideBySide:
    """All flows on one stack."""

    stack: Stack
    flows: list[str]
    # Operator -> flow -> its count.
    rows: dict[str, dict[str, SupportCount]]


def operator_tables(stacks: Iterable[StackStatus]) -> Tables:
    verdicts = [
        (status.stack.key, span.verdict)
        for status in stacks
        for span in status.spans()
        if span.verdict.outcome.status not in (Status.SKIPPED, Status.ERROR)
        and not parse_flow(span.verdict.outcome.flow)
    ]
    # A cell that fails early has no program, so its operators are taken from its other runs.
    of_case: dict[str, set[str]] = defaultdict(set)
    for _, verdict in verdicts:
        of_case[verdict.outcome.case] |= _operators(verdict.outcome)
    tables = _tables()
    for key, verdict in verdicts:
        outcome = verdict.outcome
        own, blamed = _operators(outcome), _blamed(outcome, of_case[outcome.case])
        for operator in own | blamed:
            count = tables[outcome.flow][operator][key]
            count.delegated |= operator in outcome.metrics.delegated
            count.undelegated |= operator in outcome.metrics.undelegated
            if operator in blamed or not outcome.failure:
                count.add(verdict)
            elif not blamed:
                count.add(None)
                count.suspected.append(outcome)
    return {flow: dict(sorted(rows.items())) for flow, rows in sorted(tables.items())}


def with_most_flows(stacks: Sequence[StackStatus], tables: Tables) -> SideBySide | None:
    """Of equal stacks, a release and then the newest."""
    views = []
    for status in stacks:
        rows: dict[str, dict[str, SupportCount]] = defaultdict(dict)
        for flow, table in tables.items():
            for operator, counts in table.items():
                if status.stack.key in counts:
                    rows[operator][flow] = counts[status.stack.key]
        if flows := sorted({flow for row in rows.values() for flow in row}):
            views.append(SideBySide(status.stack, flows, dict(sorted(rows.items()))))
    return max(
        reversed(views),
        key=lambda view: (len(view.flows), view.stack.lane == Lane.RELEASE),
        default=None,
    )


def old_file_tables(stacks: Iterable[StackStatus]) -> Tables:
    tables = _tables()
    for status in stacks:
        for (_, flow), track in status.timeline.tracks.items():
            if not (made := parse_flow(flow)):
                continue
            span = track.at(status.index)
            if span or (status.stack.lane and track.evidence_at(status.index)):
                count = tables[made[0]][made[1]][status.stack.key]
                count.add(span.verdict if span else None)
                if span and OUTSIDE_PROMISE in span.verdict.outcome.info.tags:
                    count.promised = False
    return {
        flow: dict(sorted(rows.items(), key=lambda row: Version(row[0])))
        for flow, rows in sorted(tables.items())
    }


def _tables() -> Tables:
    return defaultdict(lambda: defaultdict(lambda: defaultdict(SupportCount)))


def _operators(outcome: Outcome) -> set[str]:
    return {*outcome.metrics.delegated, *outcome.metrics.undelegated}


def _blamed(outcome: Outcome, of_case: set[str]) -> set[str]:
    """The operators that a failure names, and all those of a small program."""
    if not (outcome.failure and (found := signature(outcome))):
        return set()
    # A wrong result is wrong for all the operators behind it, wherever it first diverges.
    is_wrong = outcome.failure.kind == "Mismatch"
    behind = outcome.failure.operator if is_wrong or not found.operator else ""
    named = filter(None, f"{found.operator}+{behind}".split("+"))
    # coremltools names operators without their namespace.
    blamed = {name if "." in name else f"aten.{name}" for name in named}
    program = _operators(outcome) or of_case
    return blamed or (program if len(program) <= _FEW_OPERATORS else set())
