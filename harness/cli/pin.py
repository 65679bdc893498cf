"""`harness pin`: lock stacks, so that every machine and every later night gets the same ones."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import tomlkit
import typer

from harness.cli.options import Json
from harness.cli.text import show_json
from harness.errors import HarnessError, UsageError
from harness.files import write_atomically
from harness.packages import BUILT_FOR_TORCH
from harness.project import Project
from harness.records import Lane, Stack
from harness.redaction import redact
from harness.stacks import Pin, Stacks


def command(
    specs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[S]...",
            help="Stacks, lanes or ranges. Default: the newest of every lane, new releases, "
            "and a release candidate if there is one.",
        ),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Resolve anew what is locked already.")
    ] = False,
    matrix: Annotated[
        bool,
        typer.Option(
            "--matrix",
            help="Set the matrix to the two newest releases and the canary, and lock it.",
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Lock releases in locks/ and nightlies in results/pins/. Installs nothing."""
    project = Project.find()
    pinning = _Pinning(Stacks(project), again, echo=not json)
    for spec in specs or ():
        pinning.attempt(partial(pinning.named, spec))
    if matrix:
        pinning.attempt(partial(pinning.matrix, project))
    elif not specs:
        pinning.attempt(pinning.releases)
        for lane in (Lane.NIGHTLY_EXECUTORCH, Lane.NIGHTLY):
            pinning.attempt(partial(pinning.named, lane))
        pinning.attempt(pinning.candidate)
    if json:
        errors = [redact(str(error)) for error in pinning.errors]
        show_json({"stacks": list(pinning.pinned.values()), "errors": errors})
    raise typer.Exit(max((error.status for error in pinning.errors), default=0))


class _Pinning:
    """One stack that cannot be pinned does not keep the others from it."""

    def __init__(self, stacks: Stacks, again: bool, echo: bool) -> None:
        self._stacks = stacks
        self._again = again
        self._output = sys.stdout if echo else sys.stderr
        self.pinned: dict[Pin, Stack] = {}
        self.errors: list[HarnessError] = []

    def attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except HarnessError as error:
            if str(error) not in map(str, self.errors):
                print(f"error: {redact(str(error))}", file=sys.stderr)
                self.errors.append(error)

    def named(self, spec: str) -> None:
        if spec.rpartition("..")[2].strip() in (Lane.RELEASE, Lane.CANARY):
            self._stacks.releases.refresh()
        for pin in self._stacks.resolve(spec):
            self.attempt(partial(self._keep, pin))

    def releases(self) -> None:
        self._stacks.releases.refresh()
        new = map(str, self._stacks.releases.uncommitted())
        for name in [*new, *self._stacks.lanes.newest_releases(1)]:
            self.named(name)

    def candidate(self) -> None:
        if self._stacks.locker.pairing.candidates():
            self.named("rc")

    def matrix(self, project: Project) -> None:
        file = project.root / "pyproject.toml"
        if not file.is_file():
            raise UsageError(f"--matrix edits pyproject.toml, and {project.root} has none")
        self._stacks.releases.refresh()
        names = self._stacks.lanes.newest_releases(2)
        for name in names:
            self._keep(self._stacks.resolve(name)[0])
        document = tomlkit.parse(file.read_bytes().decode("utf-8-sig"))
        tool = document.setdefault("tool", tomlkit.table(is_super_table=True))
        harness = tool.setdefault("harness", tomlkit.table(is_super_table=True))
        harness.setdefault("stacks", tomlkit.table())["matrix"] = names
        write_atomically(file, tomlkit.dumps(document).encode())

    def _keep(self, pin: Pin) -> None:
        if pin in self.pinned:
            return
        self._stacks.locker.keep(pin.name, self._again)
        if pin.lane in (Lane.RELEASE, Lane.CANARY):
            self._stacks.releases.commit()
        stack = self.pinned[pin] = self._stacks.identify(pin)
        builds = ", ".join(f"{n} {v}" for n in BUILT_FOR_TORCH if (v := stack.versions.get(n)))
        print(f"{pin.name}  ({builds})", file=self._output, flush=True)
