"""From a failing cell to a folder: shrink, write a script, run it, and write the issue."""

import shutil
import time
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
from harness.repro import folder, issue, needs, pins, script
from harness.repro.data import with_data
from harness.repro.facts import Facts, ScriptEdit, Unwritable
from harness.repro.sameness import agree, is_reproduced
from harness.repro.script import Script
from harness.repro.shrink import Candidate, Shrinker, Shrunk
from harness.repro.target import FailingCell
from harness.repro.workspace import Workspace
from harness.runner.collect.casefile import CaseFile
from harness.runner.collect.cell import CellPlan
from harness.stacks import Stacks
from harness.stacks.model import Package

_SCRIPT = "repro.py"


@dataclass(frozen=True)
class Draft:
    """One way to write the script, with the failure that it has to show."""

    script: Script
    outcome: Outcome
    artifacts: Path | None = None
    shrunk: Shrunk | None = None
    # Whether it is written from the graph, and so holds none of the user's source.
    is_graph: bool = False


@dataclass(frozen=True)
class Attempt:
    """A draft in a folder, with some of the case's extra packages, and how it ran there."""

    draft: Draft
    extra: list[Package]
    place: Path
    wheels: list[str]
    ran: Outcome

    @property
    def is_verified(self) -> bool:
        return is_reproduced(self.draft.outcome, self.ran)


@dataclass
class Reproduction:
    """Tries one way after another to write a script, until one shows the failure."""

    project: Project
    history: History
    failing: FailingCell
    tell: Callable[[str], None]
    # Why each way that was given up did not work.
    _obstacles: list[str] = field(default_factory=list)

    @property
    def workspace(self) -> Workspace:
        return self.failing.workspace

    @property
    def original(self) -> Outcome:
        return self.failing.outcome

    def write(self, out: Path, budget: float | None) -> folder.ReproSummary:
        """With a `budget`, in seconds, the graph is shrunk first."""
        first: Attempt | None = None
        for draft in self._drafts(budget):
            attempt = self._leanest(draft)
            if attempt.is_verified:
                return self._finish(attempt, out)
            self.tell(
                f"{'the shrunk' if draft.shrunk else 'this'} script {_told(attempt.ran)} instead"
            )
            first = first or attempt
        if first is None:
            reasons = "; and ".join(dict.fromkeys(self._obstacles))
            raise UsageError(f"no standalone script can be written: {reasons}")
        return self._finish(first, out)

    def _leanest(self, draft: Draft) -> Attempt:
        """With the fewest packages that show the failure; failing that, with those it imports."""
        layer, attempts = self._cell.layer, list[Attempt]()

        def suffices(extra: list[Package]) -> bool:
            self.tell("running it with other packages" if attempts else "running the script")
            attempts.append(self._attempt(draft, extra))
            return attempts[-1].is_verified

        modules = [file for name, file in draft.script.files.items() if name.endswith(".py")]
        sources: list[str | bytes] = [draft.script.code, *map(Path.read_bytes, modules)]
        certain = needs.imported(sources, self.workspace.variations.layer_folder)
        certain |= needs.of_flow(self._cell.flow)
        kept = needs.fewest(certain, layer.packages if layer else (), suffices)
        return next((one for one in attempts if one.extra == kept), attempts[0])

    def _drafts(self, budget: float | None) -> Iterator[Draft]:
        """The best for a reader first."""
        cell = self._cell
        if (
            self.original.stage in (Stage.SETUP, Stage.BUILD, Stage.EAGER)
            and cell.file.kind != "script"
        ):
            raise UsageError(f"{cell.case} fails at {self.original.stage}, before its flow starts")
        if budget:
            try:
                yield self._shrunk(time.monotonic() + budget)
            except Unwritable as error:
                self.tell(f"cannot shrink: {error}")
        if cell.flow.ref is None:
            yield from self._the_script_itself()
            return
        ways = [self._own_code, self._whole_graph]
        if cell.declaration.identity:
            # A generator's code says less than the few operators that it makes.
            ways.reverse()
        for way in ways:
            try:
                yield (draft := way())
            except Unwritable as error:
                self._obstacles.append(str(error))
                continue
            if way == self._own_code:
                written, layer = draft.script, self.workspace.variations.layer_folder
                for code in needs.with_registrations(written.code, cell.file.tree, layer):
                    yield replace(draft, script=replace(written, code=code))

    def _the_script_itself(self) -> Iterator[Draft]:
        """With a check added if it needs one; failing that, for the watcher to judge."""
        file, artifacts = self._cell.file, self.workspace.folder()
        edit = self.workspace.explain_script(artifacts)
        written = script.verbatim(file, self.original, edit)
        inputs = {path.name: path for path in artifacts.glob("*.pt")}
        yield Draft(replace(written, files=written.files | inputs), self.original, artifacts)
        unedited = script.verbatim(file, self.original, ScriptEdit())
        yield Draft(replace(unedited, needs_watching=True), self.original, artifacts)

    def _own_code(self) -> Draft:
        cell = self._cell
        facts, artifacts = self._observe(None)
        number = cell.declaration.export
        written = script.for_case(cell.file, number, self.project.root, self.original, facts)
        written = with_data(written, cell.file, self.project.root, self.original)
        return Draft(written, self.original, artifacts)

    def _whole_graph(self) -> Draft:
        return self._from_graph(Shrinker(self.workspace, self.original, self.tell).whole())

    def _shrunk(self, deadline: float) -> Draft:
        if self._cell.flow.ref is None:
            if not (replay := self.failing.find_replay(deadline)):
                raise Unwritable("no recipe of the harness's was seen to fail as the script does")
            self.tell(f"its model fails in the same way on {replay.outcome.flow}")
            return replace(self, failing=replay)._shrunk(deadline)
        shrunk = Shrinker(self.workspace, self.original, self.tell, deadline).shrink()
        if not shrunk.is_minimal:
            self.tell("the time ran out; a larger --budget may shrink it further")
        draft = self._from_graph(shrunk.candidate)
        files = draft.script.files | {"shrunk_case.py": shrunk.candidate.file}
        return replace(draft, script=replace(draft.script, files=files), shrunk=shrunk)

    def _from_graph(self, candidate: Candidate) -> Draft:
        facts, artifacts = self._observe(candidate.file)
        # Its context is nothing but the switches, which the script can set in place.
        facts = msgspec.structs.replace(facts, has_context=False)
        file, outcome = CaseFile(candidate.file, self.project.root), candidate.outcome
        written = script.for_case(file, None, self.project.root, outcome, facts)
        data = {f"data/{name}": path for name, path in candidate.data.items()}
        return Draft(Script(written.code, data), outcome, artifacts, is_graph=True)

    def _observe(self, file: Path | None) -> tuple[Facts, Path]:
        artifacts = self.workspace.folder()
        facts = self.workspace.observe(file, artifacts)
        if facts.recipe is None:
            raise Unwritable(facts.refusal)
        return facts, artifacts

    @property
    def _cell(self) -> CellPlan:
        return self.workspace.variations.cell

    @cached_property
    def _locked(self) -> dict[str, Package]:
        lock = (
            None
            if self.failing.pin.external
            else Stacks(self.project).locker.lock(self.failing.pin.name)
        )
        return {package.name: package for package in (lock.packages if lock else ())}

    def _attempt(self, draft: Draft, extra: list[Package]) -> Attempt:
        place, stack = self.workspace.folder(), self.original.stack
        packages = pins.required(stack, self._locked, extra, draft.script.code)
        local = [package.wheel for package in packages if package.wheel and package.is_local]
        wheels = {wheel.filename: Path(wheel.source) for wheel in local}
        files = draft.script.files | wheels
        for name, source in files.items():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, place / name)
        header = pins.metadata(self.project, stack, packages, self._cell.flow.keeps)
        (place / _SCRIPT).write_text(header + draft.script.code, encoding="utf-8")
        is_staged, watched = draft.script.is_staged, draft.script.needs_watching
        ran = self.workspace.run_script(place / _SCRIPT, is_staged, extra, watched)
        return Attempt(draft, extra, place, list(wheels), ran)

    def _finish(self, attempt: Attempt, out: Path) -> folder.ReproSummary:
        draft, place = attempt.draft, attempt.place
        ran = attempt.ran if attempt.is_verified else None
        remarks = _remarks(draft.shrunk) if draft.shrunk else []
        if draft.script.needs_watching:
            remarks.append("The script ends normally: the failure was seen by watching its calls.")
        if (own_run := self.failing.own_run) and not agree(own_run, self.original):
            ran = None
            remarks.append(f"The original script, with its own options, {_told(own_run)}.")
            self.tell(f"the original script {_told(own_run)}")
        for file in filter(Path.is_file, draft.artifacts.iterdir()) if draft.artifacts else ():
            self._copy_artifact(file, place / file.name)
        shrunk = draft.shrunk
        versions = {package.name: package.version for package in attempt.extra}
        own = [] if draft.is_graph else [_SCRIPT, *draft.script.files]
        evidence = issue.Evidence(
            msgspec.structs.replace(self.original, extra_versions=versions),
            draft.outcome,
            ran,
            (place / _SCRIPT).read_text(encoding="utf-8"),
            [name for name in folder.files_in(place) if name not in (_SCRIPT, "shrunk_case.py")],
            remarks,
        )
        text = issue.write(evidence, self.history)
        (place / "issue.md").write_text(text.body, encoding="utf-8")
        summary = folder.ReproSummary(
            case=self.original.case,
            flow=self.original.flow,
            stack=issue.anonymous(self.original.stack.name),
            fingerprint=fingerprint(self.original),
            script_fingerprint=fingerprint(draft.outcome) if ran else None,
            verified=ran is not None,
            owner=text.owner,
            repository=text.repository,
            title=text.title,
            operators=[node.operator for node in shrunk.operators] if shrunk else None,
            operators_before=shrunk.total if shrunk else None,
            first_diverging=shrunk.diverges.operator if shrunk and shrunk.diverges else None,
            files=folder.files_in(place),
            private=(*attempt.wheels, *own),
        )
        (place / folder.SUMMARY).write_bytes(
            msgspec.json.format(msgspec.json.encode(summary)) + b"\n"
        )
        folder.hand_over(place, out, self._cell.file.path)
        return summary

    def _copy_artifact(self, source: Path, target: Path) -> None:
        if source.suffix in (".pte", ".pt"):
            shutil.copyfile(source, target)
            return
        # Graphs quote the source lines behind their nodes.
        text = self.workspace.variations.shorten_paths(source.read_text(encoding="utf-8"))
        target.write_text(issue.anonymous(text, self._cell.declaration.env), encoding="utf-8")


def _told(outcome: Outcome) -> str:
    return (
        f"fails at {outcome.stage} with {explain(outcome).cause}" if outcome.failure else "passes"
    )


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
