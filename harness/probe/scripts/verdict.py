"""Judges what the watcher kept, once the script is over."""

from __future__ import annotations

import ast
import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from harness.probe import channel, compat, graphs, values
from harness.probe.comparison import Difference, Eager, Judge
from harness.probe.comparison.eager import Answer, invoke
from harness.probe.failures import Mismatch
from harness.probe.runtime import register_quantized_kernels
from harness.probe.scripts.caught import reporting_handler
from harness.probe.scripts.executorch_hooks import PteArtifact
from harness.probe.scripts.references import Methods
from harness.probe.scripts.sessions import Artifact, Invocation, Session, same_call, same_leaves
from harness.probe.scripts.watcher import Use, Watcher, describe

FROZEN = "frozen random values"
# An output that eager never repeats in this many draws does not repeat by chance.
_DRAWS = 32


@dataclass
class Conclusion:
    """Comes to a script's verdict, and keeps what a failure was found in."""

    watcher: Watcher
    # The program at hand, and the method if the call on it is the harness's own.
    artifact: Artifact | None = None
    added_method: str | None = None
    wrong: tuple[list[Invocation], Difference, Answer] | None = None
    # The `except` that reported the failure.
    handler: ast.ExceptHandler | None = None

    def draw(self, ending: BaseException | None) -> str:
        """The status, of a script that `ending` ended if given. A failure is an exception."""
        watcher = self.watcher
        # An exit status names no cause, so the calls are judged first.
        if ending and not isinstance(ending, SystemExit):
            use = next((tried for error, tried in watcher.errors if error is ending), None)
            self.artifact = use.artifact if use else None
            if not _cannot_run(self.artifact):
                raise ending
        errors, called = list(watcher.errors), list(watcher.sessions)
        judges = self._judge(called)
        for error, use in errors:
            self._weigh(error, use)
        if isinstance(ending, SystemExit):
            channel.enter("setup")
            raise ending
        unrun = [reason for pte in self._uncalled(called) if (reason := self._run(pte, judges))]
        for site in filter(None, watcher.quantized_calls.values()):
            reason = "the quantized module is not exported, and the float one is no measure of it"
            watcher.leave_unjudged(f"the call at {site}", reason)
        for note in [*unrun, *watcher.unjudged]:
            channel.note(note)
        errors_seen = [judge.max_error for judge in judges if judge.max_error is not None]
        is_powerless = bool(judges) and not any(judge.could_fail for judge in judges)
        channel.tell(
            calls=sum(len(judge.eager.calls) for judge in judges) or None,
            max_error=max(errors_seen, default=None),
            vacuous=bool(watcher.unjudged) or is_powerless,
        )
        if unrun:
            channel.enter("serialize")
            return "lowered"
        channel.enter("compare" if judges else watcher.stage)
        if not (judges or watcher.unjudged) and watcher.stage != "run":
            channel.note(f"the script calls no program, so it is judged as far as {watcher.stage}")
        return "lowered" if not judges and watcher.stage == "lower" else "passed"

    def _weigh(self, error: Exception, use: Use | None) -> None:
        """An error that the script only prints is what its author is reporting."""
        if _cannot_run(use.artifact if use else None):
            return
        if (handler := reporting_handler(error)) and not (use and self._is_bad_call(use)):
            self.artifact, self.handler = use.artifact if use else None, handler
            channel.note("the script catches this error, reports it and goes on")
            # The host reads its stage from the traceback.
            channel.enter("setup")
            raise error
        channel.note(f"the script caught {describe(error)}")

    def _is_bad_call(self, use: Use) -> bool:
        """Whether eager or export's own guards refuse the call as well."""
        if use.call is None:
            return False
        references = use.artifact.references
        try:
            with self._unwatched():
                invoke(Methods(references, is_flat=False), use.call)
                if program := references[use.call.method].program:
                    program.module()(*use.call.args, **use.call.kwargs)
        except Exception:
            return True
        return False

    def _uncalled(self, called: list[Session]) -> list[PteArtifact]:
        used = {
            session.artifact
            for session in called
            for made in session.invocations
            if session.artifact.references[made.call.method].example
        }
        artifacts = self.watcher.artifacts.values()
        return [one for one in artifacts if isinstance(one, PteArtifact) and one not in used]

    def _run(self, pte: PteArtifact, judges: list[Judge]) -> str | None:
        """Call each method on its example, or say why this machine cannot."""
        if graphs.is_quantized([name.replace("::", ".") for name in pte.operators]):
            register_quantized_kernels()
        if reason := _cannot_run(pte) or _needs_more(pte):
            return reason
        channel.note(f"the program made at {pte.made_at} is never called, so it ran on its example")
        for name in pte.lowered:
            if name not in pte.references:
                what = f"{name} of the program made at {pte.made_at}"
                self.watcher.leave_unjudged(what, pte.untied)
                continue
            self.artifact, self.added_method, known = pte, name, len(self.watcher.sessions)
            self.call_on_example(pte, name)
            judges += self._judge(self.watcher.sessions[known:])
        return None

    def call_on_example(self, pte: PteArtifact, method: str) -> None:
        """From a load of its own: the script gave no order for state to be carried in."""
        from executorch.runtime import Runtime

        example = pte.references[method].example
        assert example is not None
        channel.enter("load")
        program = Runtime.get().load_program(pte.file)
        loaded = program.load_method(method)
        channel.enter("run")
        loaded.execute(values.inputs_of(values.copy_call(example)))

    def _judge(self, sessions: list[Session]) -> list[Judge]:
        judges = []
        for session in sessions:
            channel.enter("compare")
            with self._unwatched():
                judge, judged = self._replay(session)
                try:
                    if judged:
                        judge.finish()
                        judges.append(judge)
                except Mismatch:
                    first = judge.differences[0]
                    self.artifact = session.artifact
                    self.wrong = judged, first, judge.eager.answers[first.call]
                    self._tell_place(session.artifact, judged[first.call])
                    raise
        return judges

    def _tell_place(self, artifact: Artifact, made: Invocation) -> None:
        channel.note(f"the wrong result is from {made.call.method} of {artifact.noun}")
        channel.tell(flow_owner=artifact.owner)
        if site := made.site or getattr(artifact, "made_at", None):
            channel.tell(call_site=[site.code.co_filename, site.line])

    def _replay(self, session: Session) -> tuple[Judge, list[Invocation]]:
        artifact, judged = session.artifact, list[Invocation]()
        eager = Eager(lambda: Methods(artifact.references, artifact.is_flat))
        programs = {name: one.program for name, one in artifact.references.items() if one.program}
        quantized = graphs.is_quantized(graphs.operators_in(programs))
        judge = Judge(eager, precision=artifact.precision, quantized=quantized)
        is_stateless = None
        for made in session.invocations:
            if judged and made is judged[-1]:
                if is_stateless is None:
                    is_stateless = not eager.mutated_buffers()
                if is_stateless:
                    continue
            try:
                expected = eager.answer(len(judged), made.call)
            except Exception as error:
                what = f"the call at {made.site} and later ones on {artifact.noun}"
                self.watcher.leave_unjudged(what, f"eager raises {describe(error)}")
                break
            judged.append(made)
            result, after = made.result, made.inputs_after
            if artifact.is_flat:
                result = [_like(leaf, expected.get(str(i))) for i, leaf in enumerate(result)]
            if not artifact.can_write_inputs:
                after = [expected.get(f"<input{i}>", leaf) for i, leaf in enumerate(after)]
            if judge.check(made.call, result, after) or _check_draws(judge, judged):
                break
        return judge, judged

    @contextlib.contextmanager
    def _unwatched(self) -> Iterator[None]:
        self.watcher.is_over = True
        try:
            with contextlib.redirect_stdout(io.StringIO()), compat.without_compiling():
                yield
        finally:
            self.watcher.is_over = False


def earlier_twin(judged: list[Invocation]) -> int | None:
    """The call before the last that has the same inputs, and was not seeded alike."""
    last = judged[-1]
    for index in reversed(range(max(len(judged) - _DRAWS, 0), len(judged) - 1)):
        other = judged[index]
        is_reseeded = last.drew_from is not None and same_leaves(
            [last.drew_from], [other.drew_from]
        )
        if same_call(last.call, other.call) and not is_reseeded:
            return index
    return None


def _check_draws(judge: Judge, judged: list[Invocation]) -> bool:
    """Any draw is a right one, so a frozen one shows only by coming twice. True if one does."""
    if (twin := earlier_twin(judged)) is None:
        return False
    last, eager = len(judged) - 1, judge.eager
    if torch.equal(eager.random_states[twin], eager.random_states[last]):
        return False
    first, second = (values.named_leaves(judged[index].result) for index in (twin, last))
    for path in first.keys() & second.keys() & eager.answers[last].keys():
        if same_leaves([eager.answers[twin].get(path)], [eager.answers[last][path]]):
            continue
        judge.could_fail = True
        if same_leaves([first[path]], [second[path]]):
            model = eager.new_model()
            draws = [invoke(model, judged[last].call)[path] for _ in range(_DRAWS)]
            if len({values.digest([draw]) for draw in draws}) == _DRAWS:
                details = f"it is exactly that of call {twin + 1}, and eager's never repeats"
                judge.differences.append(Difference(last, path, FROZEN, details))
                return True
    return False


def _like(actual: Any, expected: Any) -> Any:
    """Some runtimes have only real tensors, for numbers and complex values too."""
    if not isinstance(actual, torch.Tensor):
        return actual
    if isinstance(expected, (int, float)) and actual.numel() == 1:
        return actual.item()
    is_pairs = actual.is_floating_point() and actual.shape[-1:] == (2,)
    if is_pairs and isinstance(expected, torch.Tensor) and expected.is_complex():
        return torch.view_as_complex(actual)
    return actual


def _cannot_run(artifact: Artifact | None) -> str | None:
    return compat.why_no_backend(artifact.backends) if isinstance(artifact, PteArtifact) else None


def _needs_more(pte: PteArtifact) -> str | None:
    """What a `.pte` may need that only its author has."""
    from executorch.runtime import Runtime

    if pte.has_weights_elsewhere:
        return "the program's weights are in another file"
    known = {name.partition(".")[0] for name in Runtime.get().operator_registry.operator_names}
    custom = sorted(name for name in pte.operators - known if not name.startswith("aten::"))
    return f"this machine's runtime has no kernel for {', '.join(custom)}" if custom else None
