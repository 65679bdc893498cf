"""Loads a `.pte`, makes its calls, and judges them by the best reference that there is."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from harness import Call, PteCase
from harness.probe import channel, compat, mistakes, timing, values
from harness.probe.comparison.recorded import RecordedJudge, Results, leeway_of
from harness.probe.failures import CaseError
from harness.probe.forking import NoResult, in_fork
from harness.probe.runtime import register_quantized_kernels
from harness.probe.shipped import calls as making
from harness.probe.shipped import data
from harness.probe.shipped.contents import MethodPlan, methods_of

# The C library's FE_UPWARD, FE_DOWNWARD and FE_TONEAREST.
_ROUNDING = (0x800, 0x400, 0) if platform.machine() == "x86_64" else (0x400000, 0x800000, 0)
_REMEDIES = {
    "^(wrong|misplaced) ": "`harness bisect` finds the build whose runtime changed.",
    "made up": "The inputs were made up from the file's metadata. Give real calls in a PteCase.",
}

LoadedMethods = Mapping[str, Callable[[list[Any]], Any]]


@dataclass(frozen=True)
class ShippedProgram:
    """A program's files, and the calls that it gets."""

    file: Path
    weights: Path | None
    calls: list[Call]

    def load(self) -> LoadedMethods:
        return compat.load_methods(self.file, {call.method for call in self.calls}, self.weights)

    def results(self, methods: LoadedMethods) -> Iterator[list[Any]]:
        for call in self.calls:
            yield values.cloned(methods[call.method](list(values.copy_call(call).args)))

    def rounded_otherwise(self) -> list[Results]:
        """With the processor rounding up, then down, then as usual. Empty if a kernel objects.

        That shows how far rounding can move this program's results, whatever it is made of.
        """

        def runs() -> Iterator[Results]:
            # The mode is a thread's own.
            compat.run_on_one_thread()
            for mode in _ROUNDING:
                methods = self.load()
                ctypes.CDLL(None).fesetround(mode)
                yield list(self.results(methods))
                ctypes.CDLL(None).fesetround(0)

        with contextlib.suppress(NoResult):
            return in_fork(lambda: list(runs()))
        return []


def run(
    case: PteCase,
    folder: Path,
    reference: list[str] | None,
    record_as: str | None,
    save_as: str | None,
) -> Any:
    """The status. `reference` is a stack's name, and the file that it left as `record_as`."""
    mistakes.check_tolerance(case.tolerance)
    file = folder / case.file
    plans = methods_of(file)
    calls = making.given(case, plans) or making.seeded(plans)
    given = making.given_outputs(case, calls, plans)
    recorded = torch.load(reference[1], weights_only=True) if reference and not given else None
    if recorded:
        # A builder's random numbers may differ between two versions of torch.
        calls = [Call(tuple(inputs), method=name) for name, inputs in recorded["calls"]]
    channel.tell(
        pte_size=file.stat().st_size,
        inputs_digest=values.digest(leaf for call in calls for leaf in call.args),
        flow_owner="executorch",
        remedies=_REMEDIES,
    )

    channel.enter("load")
    if reason := _prepare_runtime([plans[call.method] for call in calls]):
        return {"missing": reason}
    parts = [folder / name for name in case.data] or _needed_beside(file, calls)
    if not parts and any(plan.needs_data for plan in plans.values()):
        raise CaseError(f"{file.name} keeps its weights in a .ptd file, and none is beside it")
    if parts and (reason := compat.why_no_data_files(len(parts))):
        return {"missing": reason}
    program = ShippedProgram(file, data.as_one_file(parts) if parts else None, calls)
    # First, since a fork cannot inherit the threads that a run starts.
    others = program.rounded_otherwise() if given or record_as else []
    methods, results = program.load(), Results()

    channel.enter("run")
    try:
        for result in program.results(methods):
            results.append(result)
    except RuntimeError as error:
        method = calls[len(results)].method
        if case.calls or recorded or not making.may_be_invalid(plans[method]):
            raise
        raise CaseError(f"{method} refuses inputs that were made up: {error}") from None

    flat = [(call.method, list(call.args)) for call in calls]
    if record_as:
        partial = Path(f"{record_as}.{os.getpid()}")
        leeway = _leeway(results, others, is_trusted=True)
        torch.save({"calls": flat, "results": results, "leeway": leeway}, partial)
        partial.replace(record_as)
    if given:
        _judge(case, calls, results, given, _leeway(results, others, is_trusted=False))
    elif recorded and reference:
        channel.note(f"compared with the runtime of {reference[0]}")
        _judge(case, calls, results, recorded["results"], recorded["leeway"])
    else:
        channel.note("only loading and running were checked, as there is nothing to compare with")
        channel.tell(vacuous=True)
    if save_as:
        timing.save(file, flat, Path(save_as), program.weights)
    return "passed"


def _prepare_runtime(plans: list[MethodPlan]) -> str | None:
    """Load the kernels that come with executorch. Gives a reason if that cannot be enough."""
    libraries = {name.partition("::")[0] for plan in plans for name in plan.operators}
    if "quantized_decomposed" in libraries:
        register_quantized_kernels()
    if "llama" in libraries:
        importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
    return compat.why_no_backend({name for plan in plans for name in plan.backends})


def _needed_beside(file: Path, calls: list[Call]) -> list[Path]:
    """A program does not list the weights that its delegates keep elsewhere, so loading tells."""
    found, alone = data.beside(file), ShippedProgram(file, None, calls)
    with contextlib.suppress(NoResult):
        loads_alone: bool = bool(found) and in_fork(lambda: bool(alone.load()))
        if loads_alone:
            return []
    return found


def _leeway(results: Results, others: list[Results], is_trusted: bool) -> Results:
    """A runtime that is itself being judged gets none for an output that it cannot repeat."""

    def of_output(call: int, position: int, output: Any) -> Any:
        same = [other[call][position] for other in others]
        repeats = values.digest(same[-1:]) == values.digest([output])
        return leeway_of(output, same if repeats or is_trusted else [])

    return [
        [of_output(call, position, output) for position, output in enumerate(result)]
        for call, result in enumerate(results)
    ]


def _judge(
    case: PteCase, calls: list[Call], results: Results, expected: Results, leeway: Results
) -> None:
    channel.enter("compare")
    judge = RecordedJudge(calls, expected, leeway, case.tolerance)
    for call, result in zip(calls, results, strict=True):
        judge.check(call, result)
    judge.finish()
