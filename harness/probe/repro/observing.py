"""Runs a flow, keeps what it makes on the way, and tells what a script needs in order to repeat it.

Each fact is told as soon as it is known, since the flow may well crash.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness import Call, Case
from harness.probe import channel, compat, graphs, loading
from harness.probe.comparison import Difference, Judge
from harness.probe.comparison.judge import FAILED_CHECK, RUINED
from harness.probe.failures import Mismatch
from harness.probe.flows import BaseFlow, Flow
from harness.probe.repro import artifacts
from harness.probe.repro.recipe import RecipeWriter
from harness.probe.repro.spelling import Spelled, Unspellable, export_switches, spell, try_spell
from harness.probe.runtime import MethodLayout
from harness.probe.trial import Programs, Trial

_MOST_POSITIONS = 16


def tell_builder(file: Path, case: str) -> None:
    """Which function builds the case, if source can name it and its arguments."""
    builder: Any = loading.load_cases(file)[1][case]
    args: list[Any] = []
    keywords: dict[str, Any] = {}
    while isinstance(builder, functools.partial):
        args, keywords = [*builder.args, *args], builder.keywords | keywords
        builder = builder.func
    if getattr(builder, "__qualname__", "").isidentifier():
        with contextlib.suppress(Unspellable):
            channel.tell(
                builder={
                    "file": builder.__code__.co_filename,
                    "name": builder.__name__,
                    "args": [spell(value) for value in args],
                    "keywords": {name: spell(value) for name, value in keywords.items()},
                }
            )


def observe(flow: BaseFlow, trial: Trial, folder: Path) -> None:
    _tell_case(trial)
    try:
        channel.tell(recipe=_recipe(flow, trial.case))
    except Unspellable as error:
        channel.tell(refusal=f"the flow {flow.name} cannot be written as a script: {error}")
    judges: list[Judge] = []

    def watched_lower(programs: Programs, case: Case) -> Any:
        assert isinstance(flow, Flow)
        # A later program has taps, and is not the user's.
        del vars(flow)["lower"]
        with artifacts.partitioners_reasons() as reasons:
            edge = type(flow).lower(flow, programs, case)
        lowered = {name: edge.exported_program(name) for name in programs}
        artifacts.write_graphs(folder / "edge.txt", lowered)
        artifacts.write_delegation(folder / "delegation.md", lowered, reasons)
        channel.tell(mutated={name: MethodLayout.of(p).mutated for name, p in lowered.items()})
        return edge

    def watched_judge(precision: str | None, programs: Programs) -> Judge:
        judges.append(Trial.judge(trial, precision, programs))
        # The cell's own run has already found where the result goes wrong.
        judges[0].locates = False
        return judges[0]

    vars(flow)["lower"], vars(trial)["judge"] = watched_lower, watched_judge
    programs = flow.export(trial)
    _tell_calls(trial)
    channel.tell(
        quantized_kernels=graphs.is_quantized(graphs.operators_in(programs)),
        single_valued=[name for name, p in programs.items() if p.call_spec.out_spec.is_leaf()],
    )
    if programs:
        artifacts.write_graphs(folder / "exported.txt", programs)
    try:
        flow.execute(trial, programs, folder)
    except Mismatch:
        if judges and judges[0].differences:
            _tell_comparison(judges[0].differences[0])
        raise


def _recipe(flow: BaseFlow, case: Case) -> dict[str, Any]:
    recipe, kind = RecipeWriter(flow, case), type(flow)
    steps: dict[str, str] = {}
    if (text := flow.repro_text(case)) is None:
        if (kind.execute, kind.make, kind.load) != (Flow.execute, Flow.make, Flow.load):
            raise Unspellable("it has its own `make` or `load`, and no `repro_text`")
        steps = {"lower": "self.lower(programs, case)", "serialize": "self.serialize(edge, case)"}
        if kind.__init__ is not object.__init__:
            steps = {"start": "self.__init__()", **steps}
        if kind.export is not Flow.export:
            steps["export"] = "self.export(programs)"
    elif isinstance(flow, Flow) and any("edge" in code for code in text.values()):
        steps = {"lower": "self.lower(programs, case)", "serialize": "self.serialize(edge, case)"}
    if flow.quantizes_weights:
        steps["weights"] = "self.quantize_weights(model, case)"
    if not flow.shares_export and flow.quantizer(case) is not None:
        steps |= {"quantizer": "self.quantizer(case)", "pt2e": "compat.pt2e()"}
        steps["module"] = "self.module_to_quantize(captured)"
        steps["capture"] = f"torch.export.{compat.quantization_export_name()}"
        if kind.calibration is not Flow.calibration:
            steps["calibration"] = "self.calibration(case)"
    return {
        "steps": {name: recipe.expression(text) for name, text in steps.items()},
        "text": dict(text or {}),
        "environment": dict(flow.environment()),
        "imports": recipe.imports,
        "functions": list(recipe.functions.values()),
        "globals": recipe.globals,
    }


def _tell_case(trial: Trial) -> None:
    case = trial.case
    parameters = inspect.signature(case.model.forward).parameters.values()
    _tell_calls(trial)
    channel.tell(
        strict=case.strict,
        dynamic=case.dynamic_shapes is not None,
        is_variadic=any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters),
        dynamic_methods=list(case.method_dynamic_shapes),
        has_context=case.export_context is not contextlib.nullcontext,
        switches=export_switches(case),
        is_traced=isinstance(case.model, torch.fx.GraphModule),
        has_buffers=any(True for _ in case.model.buffers()),
        mutated_buffers=sorted(trial.eager.mutated_buffers()),
        has_attention=any(isinstance(m, torch.nn.MultiheadAttention) for m in case.model.modules()),
    )


def _tell_calls(trial: Trial) -> None:
    own, reference = len(trial.case.calls), trial.reference
    written_as_call = [False, *(isinstance(call, Call) for call in trial.case.then)]
    channel.tell(
        made_calls=[
            {
                "method": call.method,
                "has_kwargs": bool(call.kwargs),
                "is_flat": all(pytree.tree_structure(arg).is_leaf() for arg in call.args),
                "is_object": index < own and written_as_call[index],
                "derived": _derivation(call, reference.calls) if index >= own else None,
                "outputs": list(answer),
            }
            for index, (call, answer) in enumerate(
                zip(reference.calls, reference.answers, strict=True)
            )
        ]
    )


def _derivation(call: Call, calls: list[Call]) -> list[str | None]:
    """Source for the args and kwargs of a call that the harness made from its method's example."""
    index, example = next((i, c) for i, c in enumerate(calls) if c.method == call.method)
    owner, sources = f"then[{index - 1}]." if index else "", []
    for root, tree, original in (
        ("args", call.args, example.args),
        ("kwargs", dict(call.kwargs), dict(example.kwargs)),
    ):
        leaves, structure = pytree.tree_flatten_with_path(original)
        parts = []
        for (path, was), leaf in zip(leaves, pytree.tree_leaves(tree), strict=True):
            text = owner + root + pytree.keystr(path)
            resized = isinstance(leaf, torch.Tensor) and leaf.shape != was.shape
            parts.append(Spelled(f"_resize({text}, {list(leaf.shape)})" if resized else text))
        sources.append(try_spell(pytree.tree_unflatten(parts, structure)))
    return sources


def _tell_comparison(difference: Difference) -> None:
    """A script has one tolerance, so it takes the widest, or only elements that miss theirs."""
    channel.tell(last_call=difference.call, taps=difference.taps)
    if difference.problem in (RUINED, FAILED_CHECK):
        refusal = "the program computes what its model does; only the case's standard is missed"
        channel.tell(recipe=None, refusal=refusal)
    if (compared := difference.elements) is None:
        return
    allowed, error = compared.allowed.flatten(), compared.error.flatten()
    in_any_order = compared.selection is not None and not compared.selection.ordered
    atol, positions = float(allowed.max()), []
    if not in_any_order and (compared.reasons or float(error.max()) < 2 * atol):
        wrong = compared.wrong.flatten()
        atol = float(allowed[(error / allowed).where(wrong, 0).argmax()])
        positions = (wrong & (allowed <= atol)).nonzero().flatten()[:_MOST_POSITIONS].tolist()
    channel.tell(comparison={"atol": atol, "positions": positions, "in_any_order": in_any_order})
