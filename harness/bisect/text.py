"""An answer as Markdown that reads well in a terminal, and can be pasted into an issue."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness.analysis import ChangeKind, changed_packages, compare_links, explain, fingerprint
from harness.analysis.rows import Cell
from harness.bisect.findings import Answer, Finding, Trail, by_cause
from harness.bisect.spans import selecting_flow
from harness.bisect.swaps import Side, ranked
from harness.records import Failure, Outcome

_MOST_LISTED = 8
_MOST_TABLES = 10
_MOST_FRAMES = 4
_FRAME = re.compile(r'^  File "(?!harness/probe/).*(?:\n    .*)*', re.M)
_TITLES = {
    ChangeKind.REGRESSION: "Regression",
    ChangeKind.FIX: "Fix",
    ChangeKind.DIFFERENT: "Different failure",
    ChangeKind.METRIC: "Metric regression",
}


def render(answer: Answer) -> str:
    blocks = list(_tables(answer))
    for group in by_cause(answer.findings):
        # Cells that fail alike can still be blamed on different packages.
        for blame in dict.fromkeys(finding.blame for finding in group):
            blocks += _section([finding for finding in group if finding.blame == blame])
    if rest := list(_without_change(answer)):
        blocks += ["## Other cells"] * bool(answer.findings) + rest
    blocks += [f"Note: {_code(note)}" for note in answer.notes]
    return "\n\n".join(blocks) + "\n"


def _tables(answer: Answer) -> Iterator[str]:
    """One for each case: a row for each stack that was looked at, and a column for each flow."""
    cases: dict[str, list[Trail]] = defaultdict(list)
    for trail in answer.trails:
        cases[trail.cell[0]].append(trail)
    changed = {finding.cell[0] for finding in answer.findings}
    shown = [case for case in cases if len(cases) <= _MOST_TABLES or case in changed]
    for case in shown[:_MOST_TABLES]:
        trails = cases[case]
        names = [name for name in answer.stacks if any(name in trail.seen for trail in trails)]
        rows = [[_code(name), *(_mark(trail, name) for trail in trails)] for name in names]
        yield _table([_code(case), *(_code(trail.cell[1]) for trail in trails)], rows)


def _mark(trail: Trail, stack: str) -> str:
    found = trail.seen.get(stack)
    if stack == trail.flaky_on:
        return "flaky"
    if not isinstance(found, Outcome):
        return (found or "").partition(":")[0]
    if found.failure:
        return f"{found.status} at {found.stage} ({fingerprint(found)})"
    return found.status


def _section(findings: Sequence[Finding]) -> Iterator[str]:
    first = findings[0]
    found, before, after = first.change, _code(first.before.name), _code(first.after.name)
    where = f"between {before} and {after}" if first.untested else f"in {after}"
    yield f"## {_TITLES[found.kind]} {where}: {_cells(f.cell for f in findings)}"
    last_label, first_label = _labels(first)
    facts = [f"{last_label}: {before}", f"{first_label}: {after}"]
    facts += [f"Untested: {_code(name)}, {_code(why)}" for name, why in first.untested.items()]
    if first.since:
        facts.append(f"No one step passes the threshold; the change is since {_code(first.since)}")
    facts += [f"Change: {_code(detail)}" for detail in found.details]
    facts += _package(first)
    yield "\n".join(f"- {fact}" for fact in facts)
    if first.swaps:
        gave = {Side.BEFORE: f"as on {before}", Side.AFTER: f"as on {after}"}
        rows = [
            [_listed(ranked(swap.packages)), gave.get(swap.side) or _code(swap.remark)]
            for swap in first.swaps
        ]
        yield _table([f"{before} with these from {after}", "outcome"], rows)
    for name, outcome in ((before, found.before), (after, found.after)):
        if outcome.failure:
            yield f"On {name}, {outcome.status} at {outcome.stage}:"
            shown = f"{explain(outcome).cause}\n\n{_innermost_frames(outcome.failure)}"
            yield _block(shown.strip(), "text")
    yield "To repeat it:"
    yield _block(_commands(first), "sh")


def _innermost_frames(failure: Failure) -> str:
    frames = _FRAME.findall(failure.traceback)
    # A dump after a signal lists the innermost frame first.
    frames = frames[::-1] if failure.kind.startswith("SIG") else frames
    return "\n".join(frames[-_MOST_FRAMES:])


def _labels(finding: Finding) -> tuple[str, str]:
    before, after = finding.change.before.failure, finding.change.after.failure
    if before and after:
        return "Last with the old failure", "First with the new failure"
    return ("Last bad", "First good") if before else ("Last good", "First bad")


def _package(finding: Finding) -> Iterator[str]:
    blame, links = finding.blame, compare_links(finding.before, finding.after)
    if blame.package:
        versions = changed_packages(finding.before, finding.after).get(blame.package, ())
        moved = " to ".join(version or "absent" for version in versions)
        yield f"Package: {_code(blame.package)}" + f" ({moved})" * bool(moved)
    elif blame.jointly:
        yield f"Package: {_listed(blame.undecided)} together; none brings the change by itself"
    elif blame.undecided:
        yield f"Package: undecided among {_listed(blame.undecided)}"
    else:
        yield "Package: not looked for"
    suspects = [blame.package] if blame.package else blame.undecided or list(links)
    yield from (f"Changes in {name}: {links[name]}" for name in suspects if name in links)


def _commands(finding: Finding) -> str:
    (case, flow), info = finding.cell, finding.change.after.info
    selection = [info.path]
    if selecting := selecting_flow(flow):
        selection += ["--flow", selecting]
        # `-k` takes an expression, in which not every character of a name may stand.
        if word := re.match(r"\w[\w.:+\[\]-]*", case):
            selection += ["-k", word[0]]
    before, after = finding.since or finding.before.name, finding.after.name
    compared = "--baseline" if finding.change.kind is ChangeKind.METRIC else "--stack"
    run = ["harness", "run", *selection, compared, before, "--stack", after]
    bisect = ["harness", "bisect", *selection, "--from", before, "--to", after]
    return f"{shlex.join(run)}\n{shlex.join(bisect)}"


def _without_change(answer: Answer) -> Iterator[str]:
    remarks: dict[str, list[Cell]] = defaultdict(list)
    for trail in answer.trails:
        if trail.flaky_on:
            remark = f"Flaky: runs on {_code(trail.flaky_on)} disagree, so no boundary is named"
            remarks[remark].append(trail.cell)
    for trail in answer.unchanged:
        first, *between, last = trail.tested
        skipped = set(answer.stacks[answer.stacks.index(first) : answer.stacks.index(last)])
        hint = "; `--scan` runs every stack between" * bool(skipped - trail.seen.keys())
        also = f", as do {len(between)} between them" * bool(between)
        remark = f"No change: both ends, {_code(first)} and {_code(last)}, agree{also}{hint}"
        remarks[remark].append(trail.cell)
    for trail in answer.untestable:
        reasons = [found for found in trail.seen.values() if isinstance(found, str)]
        remarks[f"Not testable on two stacks: {_listed(reasons[-1:])}"].append(trail.cell)
    for remark, cells in remarks.items():
        yield f"{remark}.\n\n- {_cells(cells)}"


def _cells(cells: Iterable[Cell]) -> str:
    return _listed([f"{case} {flow}" for case, flow in cells])


def _listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(map(_code, items[:_MOST_LISTED])) + f" and {more} more" * (more > 0)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _code(text: str) -> str:
    """In which no markup, mention or issue reference takes effect."""
    text, fence = " ".join(text.split()), _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _block(text: str, language: str) -> str:
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
