"""Quantizes a case's model with PT2E."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from harness import Call
from harness.probe import compat, values
from harness.probe.failures import CaseError
from harness.probe.trial import Trial


def capture(trial: Trial, model: torch.nn.Module) -> torch.export.ExportedProgram:
    calls = trial.case.calls
    if any(call.method != "forward" for call in calls):
        raise CaseError("a quantized flow takes only `forward`")
    return trial.export_call(model, calls[0], compat.export_for_quantization)


def quantize(
    trial: Trial, module: torch.nn.Module, quantizer: Any, samples: Iterable[Call | tuple[Any, ...]]
) -> torch.nn.Module:
    state = {name: buffer.clone() for name, buffer in trial.case.model.named_buffers()}
    prepared = compat.pt2e().prepare_pt2e(module, quantizer)
    with torch.no_grad():
        for sample in samples:
            call = values.copy_call(sample if isinstance(sample, Call) else Call(sample))
            prepared(*call.args, **call.kwargs)
    quantized = compat.pt2e().convert_pt2e(prepared)
    _rewind_state(quantized, state, trial.eager.mutated_buffers())
    return quantized


def _rewind_state(model: torch.nn.Module, initial: dict[str, Any], mutated: set[str]) -> None:
    """Calibration advanced the model's state, and a `.pte` starts from the beginning."""
    for name, buffer in model.named_buffers():
        if name in mutated:
            buffer.copy_(initial[name])
