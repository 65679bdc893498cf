"""Keeps a program with its calls and their results, and makes a case of them again."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

from harness import Call, Case, Tolerance
from harness.probe import values
from harness.probe.comparison import Judge
from harness.probe.comparison.recorded import Playback
from harness.probe.runtime import LoadedProgram, MethodLayout

_FORMAT = 1


def keep(file: Path, signatures: dict[str, MethodLayout], judge: Judge, destination: Path) -> None:
    """`file` has just passed `judge`, so its own results are the expected ones."""
    program = LoadedProgram(file, signatures)
    recorded = []
    for call in judge.eager.calls:
        inputs = signatures[call.method].flat_inputs(values.copy_call(call))
        outputs = program.execute(
            call.method, signatures[call.method].flat_inputs(values.copy_call(call))
        )
        recorded.append(
            {"method": call.method, "inputs": inputs, "outputs": values.cloned(outputs)}
        )
    # A later runtime may be as far from eager as any sound one, and on the other side.
    allowed, quantized = judge.widest_allowance() + (judge.max_error or 0.0), judge.quantized
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_suffix(f".{os.getpid()}")
    shutil.copyfile(file, partial)
    partial.replace(destination)
    # Written last, since it marks the pair as whole. Plain tensors load in any later torch.
    torch.save(
        {"format": _FORMAT, "calls": recorded, "atol": allowed, "quantized": quantized}, partial
    )
    partial.replace(destination.with_suffix(".calls"))


def as_case(file: Path) -> Case:
    kept = torch.load(file.with_suffix(".calls"), weights_only=True)
    first, *rest = (Call(tuple(c["inputs"]), method=c["method"]) for c in kept["calls"])
    signatures = {
        c["method"]: MethodLayout(
            pytree.tree_flatten((tuple(c["inputs"]), {}))[1],
            pytree.tree_flatten(c["outputs"])[1],
            [],
        )
        for c in kept["calls"]
    }
    return Case(
        Playback([call["outputs"] for call in kept["calls"]], signatures),
        first.args,
        then=rest,
        tolerance=Tolerance(atol=kept["atol"]),
        options={"file": file, "signatures": signatures, "quantized": kept["quantized"]},
    )
