"""Feeds the commit search with outcomes, for the cells of one boundary and one package."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.analysis import Thresholds
from harness.analysis.bisections import Commit, CommitAnswer, CommitVerdict
from harness.bisect.commits.clues import Clues
from harness.bisect.commits.line import CommitLine
from harness.bisect.commits.search import Carrier, CommitSearch, Flip, Try
from harness.bisect.findings import LocatedChange
from harness.bisect.observations import Observations
from harness.bisect.sides import side_of
from harness.stacks import Pin
from harness.stacks.git import LoggedCommit

# The engine runs one stack while it gets the next one ready.
_AT_ONCE = 2
_MOST_SUSPECTS = _MOST_FILES = 5
_HASH_DIGITS = 12


@dataclass
class _CellTrace:
    finding: LocatedChange
    clues: Clues
    search: CommitSearch
    # The package's files that its tries loaded.
    loaded: set[str] = field(default_factory=set)


class Tracer:
    """Runs the cells at commits until each has a commit, a range, or native code to blame."""

    def __init__(
        self,
        seen: Observations,
        line: CommitLine,
        findings: Sequence[LocatedChange],
        thresholds: Thresholds,
        say: Callable[[str], None],
    ) -> None:
        self._seen, self._line, self._thresholds, self._say = seen, line, thresholds, say
        self._package = line.layout.package
        older, newer = (seen.engine.stacks.carrier(pin, self._package) for pin in findings[0].pins)
        self._carriers = {Carrier.NEWER: newer} | ({Carrier.OLDER: older} if older != newer else {})
        # Each build is its own Python on its own wheel, which spares a try at either end.
        own_wheel = Carrier.OLDER if older != newer else Carrier.NEWER
        ends = Try(own_wheel, 0), Try(Carrier.NEWER, len(line.steps))
        self._builds = dict(zip(ends, findings[0].pins, strict=True))
        self._traces = []
        titles = [commit.title for commit in line.steps]
        for finding in findings:
            clues = Clues.of(finding.change, titles, line.backends)
            search = CommitSearch(line.weights(clues, ()), line.base, tuple(self._carriers))
            self._traces.append(_CellTrace(finding, clues, search))
        # Why a commit could not be tested, where the machine or the network is the reason.
        self.obstacles: list[str] = []

    def trace(self) -> list[CommitAnswer]:
        """One for each finding."""
        self._recall()
        with self._seen.engine.sharing(self._carriers.values(), self._package):
            while self._narrow() or self._replace_builds() or self._confirm():
                pass
        return list(map(self._answer, self._traces))

    def _pin(self, attempt: Try) -> Pin:
        if attempt in self._builds:
            return self._builds[attempt]
        revision = self._line.revisions[attempt.position][:_HASH_DIGITS]
        return self._seen.engine.stacks.at(self._carriers[attempt.carrier], self._package, revision)

    def _recall(self) -> None:
        cells = [trace.finding.cell for trace in self._traces]
        for carrier in self._carriers:
            for attempt in (Try(carrier, p) for p in range(len(self._line.revisions))):
                self._seen.recall(self._pin(attempt), cells)
                for trace in self._traces:
                    if self._seen.result(self._pin(attempt), trace.finding.cell):
                        self._observe(trace, attempt)

    def _narrow(self) -> bool:
        """The first cell in doubt chooses the commits, and all that they can help come along."""
        leader = next((trace for trace in self._traces if trace.search.wanted(1)), None)
        if leader is None:
            return False
        tries = leader.search.wanted(_AT_ONCE)
        asking = {t: [x for x in self._traces if x is leader or x.search.can_use(t)] for t in tries}
        looks = [(self._pin(t), [trace.finding.cell for trace in asking[t]]) for t in tries]
        flip = leader.search.flip()
        stage = f"{flip.steps:,} commits left" if flip else "is it in the Python?"
        self._say(f"trying {', '.join(pin.name for pin, _ in looks)} ({stage})")
        for attempt, (pin, cells), following in zip(tries, looks, [*looks[1:], None], strict=True):
            # Failures were already repeated on the two builds, to expose a flake.
            if reason := self._seen.look(pin, cells, following, repeat_failures=False).unusable:
                self._say(f"stepping round {pin.name}: {reason}")
            else:
                self._seen.confirm((pin, cell) for cell in cells if cell in self._seen.misled)
            for trace in asking[attempt]:
                self._observe(trace, attempt)
        return True

    def _replace_builds(self) -> bool:
        """A build cannot be a side of the answer: its Python may not be quite its commit's."""
        flips = filter(None, (trace.search.flip() for trace in self._traces))
        replaced = {attempt for flip in flips for attempt in flip.sides} & self._builds.keys()
        for attempt in replaced:
            del self._builds[attempt]
            for trace in self._traces:
                trace.search.seen.pop(attempt, None)
        return bool(replaced)

    def _confirm(self) -> bool:
        """Runs one cell of each cause in fresh processes, on both sides of its flip."""
        chosen: dict[object, tuple[_CellTrace, Flip]] = {}
        for trace in self._traces:
            if flip := trace.search.flip():
                chosen.setdefault((flip, trace.finding.cause), (trace, flip))
        wanted = [
            (trace, attempt)
            for trace, flip in chosen.values()
            for attempt in flip.sides
            if not self._seen.records[self._pin(attempt)].is_settled(trace.finding.cell)
        ]
        if wanted:
            names = dict.fromkeys(self._pin(attempt).name for _, attempt in wanted)
            self._say(f"confirming in fresh processes on {', '.join(names)}")
            self._seen.confirm((self._pin(t), trace.finding.cell) for trace, t in wanted)
        # Commits with the same Python share a result, so a correction can reach any of them.
        for trace in self._traces:
            for attempt in trace.search.seen:
                self._observe(trace, attempt)
        return bool(wanted)

    def _observe(self, trace: _CellTrace, attempt: Try) -> None:
        record = self._seen.records[self._pin(attempt)]
        result = record.results.get(trace.finding.cell)
        trace.search.seen[attempt] = side_of(result, trace.finding.change, self._thresholds)
        if record.was_hindered(trace.finding.cell):
            self.obstacles.append(f"{record.pin.name}: {record.unusable or 'the machine failed'}")
        loaded = result.loaded.get(self._package, ()) if result else ()
        if not trace.loaded.issuperset(loaded):
            trace.loaded.update(loaded)
            trace.search.weights = self._line.weights(trace.clues, trace.loaded)

    def _answer(self, trace: _CellTrace) -> CommitAnswer:
        search, steps, clues = trace.search, self._line.steps, trace.clues

        def described(commit: LoggedCommit, files: Sequence[str]) -> Commit:
            return Commit(commit.sha, commit.title, clues.files_that_matter(files)[:_MOST_FILES])

        flip, (low, high) = search.flip(), search.bounds()
        if search.follows_the_wheel():
            verdict, (low, high) = CommitVerdict.NATIVE, (search.base, len(steps))
            touching = [(c, files) for c in steps[low:] if (files := clues.native_files(c))]
            touching.sort(key=lambda pair: (-clues.score(pair[0].title, pair[1]), len(pair[1])))
            commits = [described(*pair) for pair in touching[:_MOST_SUSPECTS]]
        else:
            verdict = CommitVerdict.RANGE if flip else CommitVerdict.UNKNOWN
            likeliest = sorted(range(low, high), key=lambda step: -search.weights[step])
            commits = [
                described(commit, self._line.python_files(commit, trace.loaded) or commit.files)
                for commit in (steps[step] for step in likeliest[:_MOST_SUSPECTS])
            ]
        is_found = flip is not None and flip.steps == 1
        return CommitAnswer(
            package=self._package,
            verdict=CommitVerdict.COMMIT if is_found else verdict,
            first=self._line.revisions[low],
            last=self._line.revisions[high],
            count=high - low,
            carrier=self._carriers[flip.carrier].name if flip else "",
            commit=commits[0] if is_found else None,
            is_undone=is_found and low < search.base,
            suspects=() if is_found else tuple(commits),
        )
