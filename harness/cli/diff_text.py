"""What differs between two stacks, as plain text or Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator

from harness.analysis import Change, ChangeKind, changed_packages, compare_links, explain
from harness.analysis.coverage import Coverage
from harness.analysis.groups import ChangeGroup
from harness.analysis.owners import BisectAnswers
from harness.analysis.pairs import Apart
from harness.analysis.rows import Cell
from harness.analysis.stack_diff import StackDiff
from harness.cli import before_after
from harness.records import Stack
from harness.text import abridged, code_span, counted, markdown_table, plural

_LISTED = 8


class PlainDiff:
    """Writes a diff for a terminal."""

    def __init__(self, everything: bool, answers: BisectAnswers) -> None:
        self._answers = answers
        self._everything = everything

    def heading(self, text: str) -> list[str]:
        return ["", text]

    def item(self, text: str, depth: int = 1) -> str:
        return "  " * depth + text

    def quote(self, text: str) -> str:
        """For anything that a case or a stack had a say in."""
        return text

    def lines(self, found: StackDiff) -> list[str]:
        names = " -> ".join(self.quote(stack.name) for stack in (found.before, found.after))
        platforms = " -> ".join(dict.fromkeys([found.before.platform, found.after.platform]))
        lines = [*self.heading(f"{names} ({self.quote(platforms)})")[1:], _totals(found)]
        gaps = map(self._gaps, (found.before, found.after), found.coverage)
        lines += self._section("Incomplete", (self.item(gap) for own in gaps for gap in own))
        for kind in ChangeKind:
            title = plural(kind.noun).capitalize()
            groups = (group for group in found.groups if group.kind == kind)
            lines += self._section(title, (line for g in groups for line in self._group(g)))
        lines += self._section("Passing on both", self._before_and_after(found))
        slower = [f"{self._cell(s.cell)}: {s.was:.1f} s -> {s.now:.1f} s" for s in found.slower]
        lines += self._section("Slower over several stacks", self._some(slower))
        for reason in (Apart.FLAKY, Apart.EDITED, Apart.NO_VERDICT):
            cells = [self._cell(cell) for cell in found.apart.get(reason, ())]
            lines += self._section(f"Not compared: {reason}", self._some(cells))
        lines += self._section("Packages", self._packages(found.before, found.after))
        own = [self._move(*move) for move in found.case_packages]
        return lines + self._section("The cases' own packages", self._some(own))

    def _before_and_after(self, found: StackDiff) -> list[str]:
        rows, left_out = before_after.rows(found.passing, self._everything)
        if not rows:
            return []
        header, *cells = rows
        table = markdown_table(header, [[self.quote(name), *rest] for name, *rest in cells])
        return [*table.split("\n"), *(["", f"and {left_out:,} more (--all)"] if left_out else [])]

    def _section(self, title: str, items: Iterable[str]) -> list[str]:
        lines = list(items)
        return [*self.heading(title), *lines] if lines else []

    def _some(self, texts: list[str], depth: int = 1) -> list[str]:
        if not self._everything and len(texts) > _LISTED:
            texts = abridged(texts, _LISTED)
            texts[-1] += " (--all)"
        return [self.item(text, depth) for text in texts]

    def _cell(self, cell: Cell) -> str:
        return self.quote(" ".join(cell))

    def _gaps(self, stack: Stack, coverage: Coverage) -> Iterator[str]:
        for gap in coverage.gaps:
            cause = f": {self.quote(gap.cause)}" if gap.cause else ""
            yield f"{self.quote(stack.name)}: {gap.text}{cause}"

    def _group(self, group: ChangeGroup) -> Iterator[str]:
        size, why = counted(len(group.changes), "cell"), explain(group.example, self._answers)
        if group.fingerprint:
            yield self.item(f"{group.fingerprint}  {self.quote(why.cause)}")
            confirmed = "confirmed" if group.confirmed else "not confirmed"
            yield self.item(f"{size}; owner: {why.owner}; {confirmed} in a fresh process", 2)
        else:
            yield self.item(size)
        yield from self._some([self._change(change) for change in group.changes], 2)

    def _change(self, change: Change) -> str:
        parts = [self.quote(detail) for detail in change.details]
        if change.kind != ChangeKind.METRIC:
            parts.insert(0, f"{change.before.state} -> {change.after.state}")
        if change.before.failure and change.after.failure:
            parts.append(f"was {self.quote(explain(change.before).cause)}")
        return f"{self._cell(change.after.cell)}: {'; '.join(parts)}"

    def _packages(self, before: Stack, after: Stack) -> list[str]:
        links = compare_links(before, after)
        moved = changed_packages(before, after)
        return self._some(
            [f"{self._move(n, *moved[n])}  {links.get(n, '')}".rstrip() for n in moved]
        )

    def _move(self, name: str, old: str | None, new: str | None) -> str:
        return self.quote(f"{name} {old or 'absent'} -> {new or 'absent'}")


class MarkdownDiff(PlainDiff):
    """Writes a diff for an issue or a pull request."""

    def heading(self, text: str) -> list[str]:
        return ["", f"### {text}", ""]

    def item(self, text: str, depth: int = 1) -> str:
        return f"{'  ' * (depth - 1)}- {text}"

    def quote(self, text: str) -> str:
        return code_span(text)


def _totals(found: StackDiff) -> str:
    kinds = Counter(plural(g.kind.noun) for g in found.groups for _ in g.changes)
    counts = {**kinds, "unchanged": len(found.unchanged)}
    counts |= {reason: len(cells) for reason, cells in found.apart.items()}
    parts = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    return f"{counted(sum(counts.values()), 'cell')}: {parts}"
