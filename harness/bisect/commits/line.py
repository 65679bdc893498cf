"""The commits that lie between two builds of a package."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from harness.bisect.commits.clues import Clues, backend_of
from harness.stacks.git import LoggedCommit
from harness.stacks.layouts import SourceLayout, is_shipped
from harness.stacks.names import WORKTREE
from harness.stacks.sources import Source

# Weights of a commit that changes no Python, and of one that changes none that the cell loads.
# Not zero: what a cell loads is known only for the commits that were tried.
_NO_PYTHON, _NOT_LOADED = 1e-6, 1e-3


@dataclass(frozen=True)
class CommitLine:
    """From the older build back to the merge base, then along first parents to the newer.

    Releases are tagged on branches, so the older one is seldom an ancestor of the newer.
    """

    layout: SourceLayout
    # One more than there are steps.
    revisions: list[str]
    # The first `base` of these are undone by their step.
    steps: list[LoggedCommit]
    base: int
    # Those that the newer build's source has.
    backends: frozenset[str]

    @classmethod
    def between(cls, source: Source, older: str, newer: str) -> "CommitLine | None":
        """None if the source has no history that joins them."""
        repository, edits = source.repository, []
        if newer == WORKTREE:
            newer = source.snapshot(WORKTREE).commit
            edits = [LoggedCommit(WORKTREE, newer, "uncommitted edits", tuple(repository.edited()))]
        starts = older, newer
        back, forth = list[LoggedCommit](), list[LoggedCommit]()
        # A merge base can lie on a merged branch, and then the first parents meet further back.
        while starts[0] != starts[1]:
            if not (base := repository.merge_base(*starts)):
                return None
            back, forth = repository.log(base, older), repository.log(base, newer)
            starts = back[0].parent if back else older, forth[0].parent if forth else newer
        undone, done = back[::-1], [*forth, *edits]
        revisions = [*(c.sha for c in undone), starts[0], *(c.sha for c in done)]
        backends = frozenset(map(backend_of, repository.files(newer)))
        return cls(source.layout, revisions, [*undone, *done], len(undone), backends)

    def python_files(self, commit: LoggedCommit, loaded: Collection[str]) -> list[str]:
        """Those that the cell can have read. `loaded` is empty where that is not known."""

        def is_read(path: str) -> bool:
            if loaded and path.endswith(".py"):
                return self.layout.place(path) in loaded
            return is_shipped(path)

        return [path for path in commit.files if self.layout.is_laid(path) and is_read(path)]

    def weights(self, clues: Clues, loaded: Collection[str]) -> list[float]:
        def weight(commit: LoggedCommit) -> float:
            if files := [f for f in self.python_files(commit, loaded) if clues.concerns(f)]:
                return math.exp2(clues.score(commit.title, files))
            return _NOT_LOADED if any(map(self.layout.is_laid, commit.files)) else _NO_PYTHON

        return list(map(weight, self.steps))
