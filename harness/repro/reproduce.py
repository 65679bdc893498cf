"""From a failing cell to a folder: shrink, write a script, run it, and write the issue."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec

from harness.analysis import explain, fingerprint
from harness.errors import UsageError
from harness.history import History
from harness.project import Project
from harness.records import Outcome, Stage
from harness.repro import folder, issue, pins, script
from harness.repro.bench import Bench
from harness.repro.facts import Facts, Unwritable
from harness.repro.sameness import is_reproduced
from harness.repro.script import Script
from harness.repro.shrink import Candidate, Shrinker, Shrunk
from harness.runner.casefile import CaseFile
from harness.stacks import Pin, Stacks

_SCRIPT = "repro.py"


@dataclass(frozen=True)
class Draft:
    """One way to write the script, with the failure that it has to show."""

    script: Script
    outcome: Outcome
    artifacts: Path | None = None
    shrunk: Shrunk | None = None


@dataclass
class Reproduction:
    project: Project
    history: History
    bench: Bench
    original: Outcome
    pin: Pin
    tell: Callable[[str], None]
    # Why each way that was given up did not work.
    _obstacles: list[str] = field(default_factory=list)

    def write(self, out: Path, budget: float | None) -> folder.Summary:
        """With a `budget`, in seconds, the graph is shrunk first."""
        first: tuple[Draft, Path] | None = None
        for draft in self._drafts(budget):
            place = self._lay_out(draft)
            self.tell("running the script")
            ran = self.bench.run_script(place / _SCRIPT, draft.script.is_staged)
            if is_reproduced(draft.outcome, ran):
                return self._finish(draft, place, ran, out)
            seen = f"fails at {ran.stage} with {explain(ran).cause}" if ran.failure else "passes"
            self.tell(f"{'the shrunk' if draft.shrunk else 'this'} script {seen} instead")
            first = first or (draft, place)
        if first is None:
            reasons = "; and ".join(dict.fromkeys(self._obstacles))
            raise UsageError(f"no standalone script can be written: {reasons}")
        return self._finish(*first, None, out)

    def _drafts(self, budget: float | None) -> Iterator[Draft]:
        """The best for a reader first."""
        cell = self.bench.planned.cell
        if cell.flow.ref is None:
            if budget:
                self.tell(
                    "cannot shrink: it is the script's own run that fails, not what it exports"
                )
            yield self._verbatim()
            return
        if (
            self.original.stage in (Stage.SETUP, Stage.BUILD, Stage.EAGER)
            and cell.file.kind != "script"
        ):
            raise UsageError(f"{cell.case} fails at {self.original.stage}, before its flow starts")
        if budget:
            try:
                yield self._shrunk(budget)
            except Unwritable as error:
                self.tell(f"cannot shrink: {error}")
        # A generator's code says less than the few operators that it makes.
        ways = [self._own_code, self._whole_graph][:: -1 if cell.declaration.identity else 1]
        for way in ways + [self._verbatim] * (cell.file.kind == "script"):
            try:
                yield way()
            except Unwritable as error:
                self._obstacles.append(str(error))

    def _verbatim(self) -> Draft:
        return Draft(script.verbatim(self.bench.planned.cell.file, self.original), self.original)

    def _own_code(self) -> Draft:
        cell = self.bench.planned.cell
        facts, artifacts = self._observe(None)
        number = cell.declaration.export
        written = script.for_case(cell.file, number, self.project.root, self.original, facts)
        return Draft(written, self.original, artifacts)

    def _whole_graph(self) -> Draft:
        return self._from_graph(self._shrinker.whole())

    def _shrunk(self, budget: float) -> Draft:
        shrunk = self._shrinker.shrink(budget)
        if not shrunk.is_minimal:
            self.tell(
                f"the budget of {budget:g} s ran out; a larger --budget may shrink it further"
            )
        draft = self._from_graph(shrunk.candidate)
        files = draft.script.files | {"shrunk_case.py": shrunk.candidate.file}
        return replace(draft, script=replace(draft.script, files=files), shrunk=shrunk)

    def _from_graph(self, candidate: Candidate) -> Draft:
        facts, artifacts = self._observe(candidate.file)
        # Its context is nothing but the switches, which the script can set in place.
        facts = msgspec.structs.replace(facts, has_context=False)
        file, outcome = CaseFile(candidate.file), candidate.outcome
        written = script.for_case(file, None, self.project.root, outcome, facts)
        data = {f"data/{name}": path for name, path in candidate.data.items()}
        return Draft(Script(written.code, data), outcome, artifacts)

    def _observe(self, file: Path | None) -> tuple[Facts, Path]:
        artifacts = self.bench.folder()
        facts = self.bench.observe(file, artifacts)
        if facts.recipe is None:
            raise Unwritable(facts.refusal)
        return facts, artifacts

    @cached_property
    def _shrinker(self) -> Shrinker:
        return Shrinker(self.bench, self.original, self.tell)

    def _lay_out(self, draft: Draft) -> Path:
        place, layer = self.bench.folder(), self.bench.planned.layer
        lock = None if self.pin.external else Stacks(self.project).locker.lock(self.pin.name)
        locked = {package.name: package for package in (lock.packages if lock else ())}
        extra = list(layer.packages) if layer else []
        files = dict(draft.script.files)
        for package in filter(pins.is_local, [*locked.values(), *extra]):
            assert package.wheel is not None
            files[package.wheel.filename] = Path(package.wheel.source)
        for name, source in files.items():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, place / name)
        header = pins.metadata(self.project, self.original.stack, locked, extra, draft.script.code)
        (place / _SCRIPT).write_text(header + draft.script.code, encoding="utf-8")
        return place

    def _finish(self, draft: Draft, place: Path, ran: Outcome | None, out: Path) -> folder.Summary:
        for file in draft.artifacts.iterdir() if draft.artifacts else ():
            self._copy_artifact(file, place / file.name)
        shrunk = draft.shrunk
        evidence = issue.Evidence(
            self.original,
            draft.outcome,
            ran,
            (place / _SCRIPT).read_text(encoding="utf-8"),
            [name for name in folder.files_in(place) if name not in (_SCRIPT, "shrunk_case.py")],
            _remarks(shrunk) if shrunk else [],
        )
        text = issue.write(evidence, self.history)
        (place / "issue.md").write_text(text.body, encoding="utf-8")
        summary = folder.Summary(
            case=self.original.case,
            flow=self.original.flow,
            stack=issue.anonymous(self.original.stack.name),
            fingerprint=fingerprint(self.original),
            script_fingerprint=fingerprint(draft.outcome) if ran else None,
            verified=ran is not None,
            repository=text.repository,
            title=text.title,
            operators=[node.operator for node in shrunk.operators] if shrunk else None,
            operators_before=shrunk.total if shrunk else None,
            first_diverging=shrunk.diverges.operator if shrunk and shrunk.diverges else None,
            files=folder.files_in(place),
        )
        (place / folder.SUMMARY).write_bytes(
            msgspec.json.format(msgspec.json.encode(summary)) + b"\n"
        )
        folder.hand_over(place, out, self.bench.planned.cell.file.path)
        return summary

    def _copy_artifact(self, source: Path, target: Path) -> None:
        if source.suffix == ".pte":
            shutil.copyfile(source, target)
            return
        # Graphs quote the source lines behind their nodes.
        text = source.read_text(encoding="utf-8")
        for path, short in sorted(self.bench.site.folders.items(), key=lambda item: -len(item[0])):
            text = text.replace(f"{path}/", short) if len(path) > 1 else text
        target.write_text(issue.anonymous(text), encoding="utf-8")


def _remarks(shrunk: Shrunk) -> list[str]:
    remarks = []
    if len(shrunk.operators) < shrunk.total:
        remarks.append(
            f"The model was cut down from {shrunk.total} operators to {len(shrunk.operators)} with "
            "the same failure. The affected versions are those of the whole graph."
        )
    if shrunk.diverges:
        remarks.append(f"The first operator to diverge from eager is `{shrunk.diverges.operator}`.")
    return remarks
