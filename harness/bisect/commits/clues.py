"""How well a commit fits what is known of a change. Pure. It orders commits, and proves nothing."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.analysis import Change, ChangeKind
from harness.records import Outcome
from harness.stacks.git import LoggedCommit
from harness.stacks.layouts import is_native, is_shipped

_FILE_NAME = re.compile(r"[\w-]+\.(?:cpp|cc|c|h|mm|cu|py)\b")
_BACKEND = re.compile(r"^backends/(?!transforms/)(?:apple/)?(\w+)/")
_FLOW_BACKENDS = {"tosa": "arm", "ethos": "arm"}
# Parts of operators' names that say nothing about which operator it is.
_FILLER = {"aten", "default", "tensor", "scalar", "out", "copy", "kernel", "vec", "op", "getitem"}
# Points for each kind of evidence.
_NAMED_FILE, _OPERATOR_FILE, _OWN_BACKEND = 4, 4, 2
_SWEEPING = 20


@dataclass(frozen=True)
class Clues:
    """What a change's two outcomes say about where its cause lies."""

    # Each operator as its words, such as `upsample_bilinear2d_aa`.
    operators: frozenset[str]
    # The names of the files in the native log and the traceback.
    file_names: frozenset[str]
    # The folder under backends/; "" if nothing was delegated, and None if it may be any.
    backend: str | None
    # Words to look for in titles -> their points. The fewer titles have one, the more it tells.
    title_words: dict[str, float]

    @classmethod
    def of(cls, change: Change, titles: Sequence[str], backends: Collection[str]) -> "Clues":
        """`titles` are those of the commits to be ranked, and `backends` those of their source."""
        sides = change.before, change.after
        failures = [side.failure for side in sides if side.failure]
        text = "\n".join(f"{f.message}\n{f.log}\n{f.traceback}" for f in failures)
        named = [name for f in failures for name in (f.diverges_at, *f.operator.split("+")) if name]
        operators = frozenset(filter(None, map(_stem, named or _operators(sides))))
        flow = re.split(r"[-_]", change.after.flow)[0]
        backend: str | None = _FLOW_BACKENDS.get(flow, flow)
        all_portable = all(s.metrics.undelegated and not s.metrics.delegated for s in sides)
        if all_portable or flow == "portable":
            backend = ""
        elif backend not in backends:
            # The flow of a script or a shipped file, or a team's own, is named after no backend.
            backend = None
        words = {*operators, *_words(change.after.case).split("_")}
        words.update(re.findall(r"\d+$", change.after.info.issue))
        words.update(["fix"] if change.kind is ChangeKind.FIX else [])
        spelled = [f"_{_words(title)}_" for title in titles]
        counts = {word: sum(f"_{word}_" in title for title in spelled) for word in words}
        points = {
            word: math.log2(len(titles) / count) / 2
            for word, count in counts.items()
            if count and not flow.startswith(word)
        }
        return cls(operators, frozenset(_FILE_NAME.findall(text)), backend, points)

    def score(self, title: str, files: Collection[str]) -> float:
        """Of a commit with these files. Many files dilute what one of them says."""
        best = max(map(self._file_score, files), default=0) * min(1, _SWEEPING / (len(files) or 1))
        words = f"_{_words(title)}_"
        return best + sum(
            points for word, points in self.title_words.items() if f"_{word}_" in words
        )

    def files_that_matter(self, files: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(files, key=lambda path: (-self._file_score(path), path)))

    def native_files(self, commit: LoggedCommit) -> list[str]:
        """Those that can be part of this cell's runtime."""
        native = [*filter(is_native, commit.files), *filter(is_shipped, commit.submodules)]
        return list(filter(self.concerns, native))

    def concerns(self, path: str) -> bool:
        """False for the files of other backends."""
        return self.backend is None or backend_of(path) in ("", self.backend)

    def _file_score(self, path: str) -> float:
        name = PurePosixPath(path)
        stem = _words(name.stem).removeprefix("op_")
        score: float = _NAMED_FILE if name.name in self.file_names else 0
        if stem in self.operators:
            score += _OPERATOR_FILE
        elif any(f"_{operator}_" in f"_{stem}_" for operator in self.operators):
            score += _OPERATOR_FILE / 2
        is_own = "kernels/" in path if self.backend == "" else backend_of(path) == self.backend
        return score + (_OWN_BACKEND if is_own else 0)


def _operators(sides: Iterable[Outcome]) -> list[str]:
    return [name for side in sides for name in side.metrics.delegated | side.metrics.undelegated]


def _stem(operator: str) -> str:
    """`aten._prelu_kernel.default` gives `prelu`."""
    parts = re.split(r"\.|::", operator)
    words = _words(parts[1] if len(parts) > 1 else parts[0]).split("_")
    return "_".join(word for word in words if word not in _FILLER)


def _words(text: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", text.lower()))


def backend_of(path: str) -> str:
    """Empty for a file that all backends share."""
    found = _BACKEND.search(path)
    return found[1] if found else ""
