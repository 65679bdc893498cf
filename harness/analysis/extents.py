"""How far a failure reaches, so that one with a known cause can still be told to be new."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Self

from harness.analysis.fingerprints import WRONG_VALUES, same_cause, signature_of, stage_family
from harness.records import Failure, Outcome, Stage, WrongOutput
from harness.tracebacks import frames_of

# An output's error may grow by this factor, since machines and releases round differently.
_WORSE = 2
# The same for `max_error`, which also counts the rounding of outputs that are right.
_MUCH_WORSE = 10


@dataclass(frozen=True)
class Extent:
    """The outputs, calls, size and place of a failure that was seen or accepted."""

    outputs: tuple[WrongOutput, ...] = ()
    # Older outcomes and entries list no outputs. They have the error up to the first wrong one.
    max_error: float | None = None
    # For a program that stops while it runs: the call in which it does.
    call: int = 1
    raised_at: str = ""

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        failure = outcome.failure
        assert failure is not None
        is_measured = failure.kind == "Mismatch" and failure.message.startswith(WRONG_VALUES)
        # The call in which time runs out depends on the machine.
        is_running = stage_family(outcome.stage) == Stage.RUN and failure.kind != "Timeout"
        return cls(
            failure.wrong_outputs,
            outcome.metrics.max_error if is_measured else None,
            (outcome.metrics.calls or 0) + 1 if is_running else 1,
            _place(failure, outcome.stage),
        )

    def excess(self, outcome: Outcome) -> Iterator[str]:
        """In words, what a failure with the same cause has beyond this extent."""
        assert outcome.failure is not None
        now = self.of(outcome)
        if self.raised_at and now.raised_at not in ("", self.raised_at):
            yield f"it is raised at {now.raised_at}, and was at {self.raised_at}"
        if now.call < self.call:
            yield f"it fails in call {now.call}, and did in call {self.call}"
        if outcome.failure.kind != "Mismatch" or (self.outputs and now.outputs):
            yield from self._worse_outputs(now)
        elif much_worse(was := self.max_error or self._first_error, now._first_error):
            yield f"the largest error grew from {was:.2g} to {now._first_error:.2g}"

    @property
    def _first_error(self) -> float | None:
        return self.outputs[0].max_error if self.outputs else self.max_error

    def _worse_outputs(self, now: Self) -> Iterator[str]:
        errors = {(o.call, o.output, o.problem): o.max_error or 0 for o in self.outputs}
        for wrong in now.outputs:
            where = f"output {wrong.output} of call {wrong.call}"
            was = errors.get((wrong.call, wrong.output, wrong.problem))
            if was is None:
                yield f"{wrong.problem} in {where} as well"
            elif (wrong.max_error or 0) > _WORSE * was:
                yield f"the error in {where} grew from {was:.2g} to {wrong.max_error:.2g}"


def same_failure(before: Outcome, after: Outcome) -> bool:
    """They have one cause, and `after` reaches no further."""
    return same_cause(before, after) and not any(Extent.of(before).excess(after))


def much_worse(was: float | None, now: float | None) -> bool:
    return bool(was and now and now > _MUCH_WORSE * was)


@lru_cache(maxsize=4096)
def _place(failure: Failure, stage: Stage) -> str:
    """The line that raised, without the folder and line number, which change between releases."""
    if not signature_of(failure, stage).is_only_text:
        return ""
    frames = frames_of(failure.traceback, failure.kind, failure.message)
    # Our own lines change with the harness, and generated code has no lasting name.
    if not frames or frames[-1].file.startswith(("harness/", "<")):
        return ""
    frame = frames[-1]
    return f"{PurePosixPath(frame.file).name}, in {frame.function}: {frame.source}"
