"""What every flow does: export a case, make a program of it, run that and compare with eager."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import Call, Case
from harness.probe import channel, graphs, intermediates, quantization, values
from harness.probe.comparison import Eager, Judge
from harness.probe.trial import Programs, Trial

# Takes a call, and gives its result and its flat inputs as the call left them.
Callee = Callable[[Call], tuple[Any, list[Any]]]


class BaseFlow:
    """One way from a model to a program that runs. A subclass gives at least `make` and `load`."""

    # The host reads these from the source, so no call may compute them.
    name: str
    # Packages to add to the stack; where they cannot be had, the flow is skipped. `{torch}` stands
    # for its torch's major.minor version, and " if executorch<1.6" limits one to such stacks.
    requires: Sequence[str] = ()
    # Packages that keep the stack's version, whatever those pin.
    keeps: Sequence[str] = ()
    # What the stack must have, such as "executorch>=1.2", and the programs that must be on PATH.
    # Without one of them, the flow is skipped.
    needs: Sequence[str] = ()
    needs_tools: Sequence[str] = ()
    # The system that its programs need, such as "macos". Elsewhere they are only lowered.
    runs_on: str | None = None

    # The package that is blamed for a wrong result or a crash, and its GitHub repository if the
    # harness does not know it.
    owner = "torch"
    tracker = ""
    # The keys of `Case.options` that this class reads, besides those of its bases.
    option_names: Sequence[str] = ()
    # A pattern for the message of a failure -> what usually helps.
    remedies: Mapping[str, str] = {}
    # The stage of the first call, for a flow that compiles only then.
    first_call_stage = "run"

    def environment(self) -> Mapping[str, str]:
        """Variables to set before any other hook is called."""
        return {}

    def missing(self) -> str | None:
        """Why this stack lacks the flow, if it does."""
        return None

    def cannot_run(self) -> str | None:
        """Why this machine can make the program but not run it, if so."""
        return None

    def why_not_run(self, made: Any) -> str | None:
        """The same, where it depends on the program."""
        return self.cannot_run()

    def precision(self, case: Case) -> str | None:
        """The dtype that the backend computes in, such as "float16", if not the model's own."""
        return None

    def quantizer(self, case: Case) -> Any:
        """A PT2E quantizer. With one, results are judged against the quantized model."""
        return None

    def module_to_quantize(self, captured: Any) -> Any:
        """From the exported program to what `prepare_pt2e` is given."""
        return captured.module()

    def calibration(self, case: Case) -> Iterable[Call | tuple[Any, ...]]:
        return case.calls

    def quantize_weights(self, model: Any, case: Case) -> None:
        """Quantize a copy of the model in place, before export, as torchao's `quantize_` does."""

    def make(self, programs: Programs, case: Case, folder: Path) -> Any:
        """From each method's exported program to whatever `load` takes. Files go in `folder`."""
        raise NotImplementedError(f"the flow {self.name} has no `make`")

    def load(self, made: Any, case: Case) -> Callee:
        raise NotImplementedError(f"the flow {self.name} has no `load`")

    def metrics(self, made: Any) -> Mapping[str, float]:
        """The program's costs, such as bytes of SRAM. One that grows is a regression."""
        return {}

    def repro_text(self, case: Case) -> Mapping[str, str] | None:
        """Stage -> plain code that goes from `model`, `programs` or `edge` to a function `run`."""
        return None

    @property
    def shares_export(self) -> bool:
        """Whether it starts from the case's plain export, which flows can then share."""
        return type(self).quantizer is BaseFlow.quantizer and not self.quantizes_weights

    @property
    def quantizes_weights(self) -> bool:
        return type(self).quantize_weights is not BaseFlow.quantize_weights

    def export(self, trial: Trial) -> Programs:
        if self.shares_export:
            return trial.programs()
        channel.enter("quantize")
        case = trial.case
        model, quantizer = case.model, self.quantizer(case)
        if self.quantizes_weights:
            model = values.copy_model(model)
            self.quantize_weights(model, case)
        if quantizer is not None:
            module = self.module_to_quantize(quantization.capture(trial, model))
            model = quantization.quantize(trial, module, quantizer, self.calibration(case))
        if model is case.model:
            return trial.programs()
        trial.reference = Eager.of(model, trial.eager.calls)
        programs = trial.export(model)
        if not graphs.is_quantized(graphs.operators_in(programs)):
            channel.note("nothing was quantized")
        return programs

    def execute(self, trial: Trial, programs: Programs, folder: Path) -> str:
        """Go through the stages after export, and give the status. A failure is an exception."""
        channel.enter("lower")
        made = self.make(programs, trial.case, folder)
        channel.tell(of_flow={name: float(cost) for name, cost in self.metrics(made).items()})
        if reason := self.why_not_run(made):
            channel.note(reason)
            return "lowered"
        self.compare(trial, programs, made, folder)
        return "passed"

    def compare(self, trial: Trial, programs: Programs, made: Any, folder: Path) -> Judge:
        channel.enter("load")
        program = self.load(made, trial.case)
        judge = trial.judge(self.precision(trial.case), programs)
        for index, call in enumerate(trial.reference.calls):
            channel.enter("run" if index else self.first_call_stage)
            channel.tell(last_call=index)
            result, inputs_after = program(values.copy_call(call))
            channel.enter("compare")
            judge.check(call, result, inputs_after)

        def build(tapped: Programs) -> Callee:
            elsewhere = Path(tempfile.mkdtemp(dir=folder))
            return self.load(self.make(tapped, trial.case, elsewhere), trial.case)

        intermediates.look_inside(judge, programs, build)
        judge.finish()
        return judge

    def warm_up(self) -> None:
        """Do the flow's lazy imports, once for all forks. It must start no thread."""
