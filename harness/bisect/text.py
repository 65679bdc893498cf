"""An answer as Markdown that reads well in a terminal, and can be pasted into an issue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness.analysis import ChangeKind, changed_packages, compare_links, explain, fingerprint
from harness.analysis.bisections import Commit, CommitAnswer
from harness.analysis.commands import command_for
from harness.analysis.rows import Cell
from harness.bisect.findings import BisectResult, LocatedChange, Trail, by_cause
from harness.bisect.swaps import Side, ranked
from harness.grouping import grouped
from harness.packages import REPOSITORIES
from harness.records import Failure, Outcome
from harness.text import code_block, code_span, listed, markdown_table
from harness.tracebacks import frames

_MOST_LISTED = 8
_MOST_TABLES = 10
_MOST_FRAMES = 4
_LONGEST_TITLE = 200


def render(answer: BisectResult) -> str:
    blocks = list(_tables(answer))
    for group in by_cause(answer.findings):
        # Cells that fail alike can still be blamed on different packages or commits.
        sections = grouped(group, lambda f: (f.blame, f.commits and f.commits.gist))
        for findings in sections.values():
            blocks += _section(findings)
    if rest := list(_without_change(answer)):
        blocks += ["## Other cells", *rest] if answer.findings else rest
    blocks += [f"Note: {code_span(note)}" for note in answer.notes]
    return "\n\n".join(blocks) + "\n"


def _tables(answer: BisectResult) -> Iterator[str]:
    """One for each case: a row for each stack that was looked at, and a column for each flow."""
    cases = grouped(answer.trails, lambda trail: trail.cell[0])
    changed = {finding.cell[0] for finding in answer.findings}
    shown = [case for case in cases if len(cases) <= _MOST_TABLES or case in changed]
    for case in shown[:_MOST_TABLES]:
        trails = cases[case]
        names = [name for name in answer.stacks if any(name in trail.seen for trail in trails)]
        rows = [[code_span(name), *(_mark(trail, name) for trail in trails)] for name in names]
        yield markdown_table(
            [code_span(case), *(code_span(trail.cell[1]) for trail in trails)], rows
        )


def _mark(trail: Trail, stack: str) -> str:
    found = trail.seen.get(stack)
    if stack == trail.flaky_on:
        return "flaky"
    if not isinstance(found, Outcome):
        return (found or "").partition(":")[0]
    if found.failure:
        return f"{found.state} ({fingerprint(found)})"
    return found.status


def _section(findings: Sequence[LocatedChange]) -> Iterator[str]:
    first = findings[0]
    found, before, after = first.change, code_span(first.before.name), code_span(first.after.name)
    where = f"between {before} and {after}" if first.untested else f"in {after}"
    yield f"## {found.kind.noun.capitalize()} {where}: {_cells(f.cell for f in findings)}"
    last_label, first_label = _labels(first)
    facts = [f"{last_label}: {before}", f"{first_label}: {after}"]
    facts += [
        f"Untested: {code_span(name)}, {code_span(why)}" for name, why in first.untested.items()
    ]
    if first.since:
        facts.append(
            f"No one step passes the threshold; the change is since {code_span(first.since)}"
        )
    facts += [f"Change: {code_span(detail)}" for detail in found.details]
    facts += _package(first)
    facts += _commit(first, first.commits) if first.commits else []
    yield "\n".join(f"- {fact}" for fact in facts)
    if first.commits and first.commits.suspects:
        yield "Suspects, likeliest first. None of them was tested by itself:"
        yield "\n".join(
            f"{rank}. {_named(first.commits, suspect)}, in {_listed(suspect.files)}"
            for rank, suspect in enumerate(first.commits.suspects, 1)
        )
    if first.swaps:
        gave = {Side.BEFORE: f"as on {before}", Side.AFTER: f"as on {after}"}
        rows = [
            [_listed(ranked(swap.packages)), gave.get(swap.side) or code_span(swap.remark)]
            for swap in first.swaps
        ]
        yield markdown_table([f"{before} with these from {after}", "outcome"], rows)
    for name, outcome in ((before, found.before), (after, found.after)):
        if outcome.failure:
            yield f"On {name}, {outcome.state}:"
            shown = f"{explain(outcome).cause}\n\n{_innermost_frames(outcome.failure)}"
            yield code_block(shown.strip(), "text")
    yield "To repeat it:"
    yield code_block(_commands(first), "sh")


def _innermost_frames(failure: Failure) -> str:
    shown = [f.text for f in frames(failure.traceback) if not f.file.startswith("harness/probe/")]
    return "".join(shown[-_MOST_FRAMES:])


def _labels(finding: LocatedChange) -> tuple[str, str]:
    before, after = finding.change.before.failure, finding.change.after.failure
    if before and after:
        return "Last with the old failure", "First with the new failure"
    return ("Last bad", "First good") if before else ("Last good", "First bad")


def _package(finding: LocatedChange) -> Iterator[str]:
    blame, links = finding.blame, compare_links(finding.before, finding.after)
    if blame.package:
        versions = changed_packages(finding.before, finding.after).get(blame.package, ())
        moved = " to ".join(version or "absent" for version in versions)
        yield f"Package: {code_span(blame.package)}" + (f" ({moved})" if moved else "")
    elif blame.jointly:
        yield f"Package: {_listed(blame.undecided)} together; none brings the change by itself"
    elif blame.undecided:
        yield f"Package: undecided among {_listed(blame.undecided)}"
    else:
        yield "Package: not looked for"
    suspects = [blame.package] if blame.package else blame.undecided or list(links)
    yield from (f"Changes in {name}: {links[name]}" for name in suspects if name in links)


def _commit(finding: LocatedChange, answer: CommitAnswer) -> Iterator[str]:
    if not answer.commit:
        first, last = (code_span(sha[:10]) for sha in (answer.first, answer.last))
        yield f"Commit: {answer.caveat(finding.blame.package)} ({first} to {last})"
        return
    yield f"Commit: {_named(answer, answer.commit)}"
    if answer.is_undone:
        before, after = code_span(finding.before.name), code_span(finding.after.name)
        yield f"{before} has this commit from its own branch, and {after} lacks it"
    yield f"Files: {_listed(answer.commit.files)}"
    yield (
        "Confirmed in fresh processes: its Python and its parent's, "
        f"over the native files of {code_span(answer.carrier)}"
    )


def _named(answer: CommitAnswer, commit: Commit) -> str:
    """A title is code, so that it mentions nobody and links no issue of the wrong repository."""
    url, title = answer.url(commit), commit.title[:_LONGEST_TITLE]
    return f"{code_span(commit.sha[:10])} {code_span(title)}" + (f" ({url})" if url else "")


def _commands(finding: LocatedChange) -> str:
    before, after = finding.since or finding.before.name, finding.after.name
    compared = "--baseline" if finding.change.kind is ChangeKind.METRIC else "--stack"
    run = command_for("run", finding.change.after, compared, before, "--stack", after)
    options = ["--from", before, "--to", after]
    if finding.commits and (repository := REPOSITORIES.get(package := finding.commits.package)):
        options += ["--source", f"{package}=https://github.com/{repository}"]
    return f"{run}\n{command_for('bisect', finding.change.after, *options)}"


def _without_change(answer: BisectResult) -> Iterator[str]:
    remarks: dict[str, list[Cell]] = defaultdict(list)
    for trail in answer.trails:
        if trail.flaky_on:
            remark = f"Flaky: runs on {code_span(trail.flaky_on)} disagree, so no boundary is named"
            remarks[remark].append(trail.cell)
    for trail in answer.unchanged:
        first, *between, last = trail.tested
        skipped = set(answer.stacks[answer.stacks.index(first) : answer.stacks.index(last)])
        hint = "; `--scan` runs every stack between" if skipped - trail.seen.keys() else ""
        also = f", as do {len(between)} between them" if between else ""
        remark = (
            f"No change: both ends, {code_span(first)} and {code_span(last)}, agree{also}{hint}"
        )
        remarks[remark].append(trail.cell)
    for trail in answer.untestable:
        reasons = [found for found in trail.seen.values() if isinstance(found, str)]
        remarks[f"Not testable on two stacks: {_listed(reasons[-1:])}"].append(trail.cell)
    for remark, cells in remarks.items():
        yield f"{remark}.\n\n- {_cells(cells)}"


def _cells(cells: Iterable[Cell]) -> str:
    return _listed([f"{case} {flow}" for case, flow in cells])


def _listed(items: Sequence[str]) -> str:
    return listed(items, _MOST_LISTED, code_span)
