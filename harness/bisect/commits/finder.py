"""Decides which sources to search for each change, and which answer stands."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from harness.analysis import Thresholds
from harness.analysis.bisections import CommitAnswer
from harness.analysis.rows import Cell
from harness.bisect.commits.line import CommitLine
from harness.bisect.commits.tracing import Tracer
from harness.bisect.findings import LocatedChange
from harness.bisect.observations import Observations
from harness.bisect.swaps import Blame
from harness.errors import IncompleteError
from harness.grouping import grouped
from harness.packages import UNDER_TEST
from harness.stacks import Pin
from harness.stacks.sources import Source


class CommitFinder:
    """Takes changes from their two builds to a commit, in the packages that have a source."""

    def __init__(
        self,
        seen: Observations,
        sources: Mapping[str, Source],
        thresholds: Thresholds,
        say: Callable[[str], None],
    ) -> None:
        self._seen, self._sources, self._thresholds, self._say = seen, sources, thresholds, say
        self._answers: dict[tuple[Cell, Hashable], list[CommitAnswer]] = {}
        # What kept a search from its answer, and may not do so another time.
        self.obstacles: list[str] = []

    def search(self, findings: Sequence[LocatedChange]) -> None:
        """Where a package's Python alone brings a change, fills in its commits and its blame."""
        # A metric that grew over several stacks has no single cause at this boundary.
        new = [f for f in findings if f.since is None and (f.cell, f.cause) not in self._answers]
        self._answers |= {(finding.cell, finding.cause): [] for finding in new}
        for boundary in grouped(new, lambda finding: finding.pins).values():
            self._search_boundary(boundary)
        for finding in findings:
            if answer := self._in_python(finding):
                finding.commits, finding.blame = answer, Blame(answer.package)

    def conclude(self, findings: Sequence[LocatedChange]) -> list[str]:
        """Fills in the suspects of each package that the mixes left suspected. Gives notes."""
        for finding in findings:
            blame = finding.blame
            suspected = [blame.package] if blame.package else blame.undecided
            answers = (a for a in self._of(finding) if a.package in suspected or not suspected)
            finding.commits = finding.commits or next(answers, None)
        blamed = {finding.blame.package for finding in findings} - self._sources.keys()
        return [
            f"to go on to a commit of {package}, add --source {package}=PATH_OR_URL"
            for package in UNDER_TEST
            if package in blamed
        ]

    def _of(self, finding: LocatedChange) -> list[CommitAnswer]:
        return self._answers.get((finding.cell, finding.cause), [])

    def _in_python(self, finding: LocatedChange) -> CommitAnswer | None:
        return next((answer for answer in self._of(finding) if answer.carrier), None)

    def _search_boundary(self, findings: list[LocatedChange]) -> None:
        for line in self._lines(findings[0].pins):
            tracer = Tracer(self._seen, line, findings, self._thresholds, self._say)
            answers = tracer.trace()
            for finding, answer in zip(findings, answers, strict=True):
                self._of(finding).append(answer)
            if not all(answer.commit for answer in answers):
                self.obstacles += tracer.obstacles
            if not (findings := [f for f in findings if not self._in_python(f)]):
                return

    def _lines(self, pins: tuple[Pin, Pin]) -> Iterator[CommitLine]:
        stacks = self._seen.engine.stacks
        for package, source in self._sources.items():
            builds = [stacks.build_of(pin, package) for pin in pins]
            if None in builds or builds[0] == builds[1]:
                continue
            try:
                older, newer = (stacks.revision(pin, package, source) for pin in pins)
                line = older and newer and CommitLine.between(source, older, newer)
            except IncompleteError as error:
                self.obstacles.append(str(error))
                continue
            if not line:
                lacking = f"the commit of {pins[1 if older else 0].name}"
                if older and newer:
                    lacking = f"the history between {pins[0].name} and {pins[1].name}"
                self.obstacles.append(f"the source of {package} lacks {lacking}; fetch it")
            elif line.steps:
                yield line
