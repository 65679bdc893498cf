"""A lane of nightlies whose cells do as a test says. The history is real."""

import functools

import msgspec

from harness.analysis import Thresholds, settle
from harness.bisect.driver import Bisector, SearchRange
from harness.bisect.observations import Observations
from harness.errors import IncompleteError
from harness.records import Failure, Lane, Metrics, Stage, Status
from harness.runner.engine import Engine
from harness.runner.results import Result, StackResult
from harness.stacks import Pin, Unresolvable
from tests import factories as make

PACKAGES = ("executorch", "numpy", "pillow", "torch")


def name(night):
    return make.nightly(night).name


class Build:
    """What a cell sees: the night that each package is from, and the kind of process."""

    def __init__(self, nights, fresh, held=()):
        self.nights, self.fresh, self.held = nights, fresh, dict(held)
        self.night = nights["executorch"]


def letters(text, package="executorch"):
    """By night from 1: `.` passes, a letter fails its own way, `s` is skipped, `-` is absent."""

    def behave(build):
        match text[build.nights[package] - 1]:
            case ".":
                return make.outcome
            case "-":
                return None
            case "s":
                return functools.partial(make.outcome, status=Status.SKIPPED, stage=Stage.SETUP)
            case letter:
                return failing(f"bug {letter}")

    return behave


def failing(message, **fields):
    return functools.partial(make.failed, message=message, **fields)


def sized(*sizes):
    return lambda build: functools.partial(
        make.outcome, metrics=Metrics(pte_size=sizes[build.night - 1])
    )


class FakeEngine:
    """It is its own `stacks`."""

    def __init__(self, history, nights, **cases):
        self.history, self.stacks = history, self
        self.cases = cases
        self.pins = [Pin(name(night), Lane.NIGHTLY) for night in range(1, nights + 1)]
        self._nights = {pin: dict.fromkeys(PACKAGES, n) for n, pin in enumerate(self.pins, 1)}
        self.importable = lambda nights: True
        self.missing, self.unreachable, self.built = set(), set(), set()
        self.contents = {}
        self.reusable = True
        # (stack name, case, fresh) of each cell that ran; stack names in order of first use.
        self.ran, self.installed, self.guessed = [], [], []

    def bisect(self, open_ended=False, **options):
        self.ran, self.installed, self.said = [], [], []
        search_range = SearchRange(self.pins, open_ended)
        return Bisector(Observations(self), search_range, Thresholds(), self.said.append).bisect(
            **options
        )

    def resolve(self, spec):
        return [pin for pin in self.pins if pin.name == spec]

    def one(self, spec, option):
        return self.resolve(spec)[0]

    def earlier(self, pin):
        return self.pins[: self.pins.index(pin)]

    def identify(self, pin):
        if pin.name in self.missing:
            raise Unresolvable(f"{pin.name} has no wheel")
        night = self._nights[pin]["executorch"]
        if pin.lane:
            return make.nightly(night, content_key=self.contents.get(night))
        return make.stack(name=pin.name, key=pin.name, lane=None)

    def is_built(self, pin):
        return pin.name in self.built

    def differing(self, one, other):
        return list(PACKAGES)

    def mix(self, base, donor, packages):
        pin = Pin(f"{base.name}:with:{','.join(sorted(packages))}:from:{donor.name}")
        self._nights[pin] = self._nights[base] | {p: self._nights[donor][p] for p in packages}
        return pin

    def known(self, pin, cells):
        run = StackResult(self.identify(pin))
        for cell in self._cells(cells) if self.reusable else ():
            if stored := self.history.outcomes(run.stack, cells=[cell]):
                run.results[cell] = _result(stored, cached=True)
        return run

    def run(self, pin, cells, following=(), repeat_failures=False, fresh=False):
        run = StackResult(self.identify(pin)) if fresh else self.known(pin, cells)
        self.guessed += [pin.name for pin, _ in following]
        if pending := [cell for cell in self._cells(cells) if cell not in run.results]:
            self._install(pin, run)
        for cell in [] if run.broken else pending:
            self.ran.append((pin.name, cell[0], fresh))
            if build := self.cases[cell[0]](Build(self._nights[pin], fresh)):
                outcome = msgspec.structs.replace(build(*cell, run.stack), fresh=fresh)
                self.history.add(outcome)
                stored = self.history.outcomes(run.stack, cells=[cell])
                run.results[cell] = _result(stored, cached=False)
        return run

    def experiment(self, pin, cells, held):
        stack, build = self.identify(pin), Build(self._nights[pin], False, held)
        outcomes = {cell: self.cases[cell[0]](build)(*cell, stack) for cell in cells}
        return StackResult(stack, {c: _result([o], cached=False) for c, o in outcomes.items()})

    confirm = Engine.confirm

    def _run_fresh(self, wanted):
        runs = {}
        for pin in filter(wanted.get, wanted):
            try:
                runs[pin] = self.run(pin, wanted[pin], fresh=True)
            except IncompleteError as error:
                runs[pin] = StackResult(self.identify(pin), unavailable=error)
        return runs

    def _install(self, pin, run):
        if pin.name in self.unreachable:
            raise IncompleteError(f"cannot build {pin.name}: no route to the index")
        if pin.name not in self.installed:
            self.installed.append(pin.name)
        if not self.importable(self._nights[pin]):
            run.broken = Failure(kind="ImportError", message="undefined symbol")
            self.history.add_run(make.run(run.stack, broken=run.broken))

    def _cells(self, cells):
        return [(case, "portable") for case in self.cases] if cells is None else cells


def _result(outcomes, cached):
    return Result.of(settle(outcomes), None, cached=cached)
