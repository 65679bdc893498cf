"""Carries a case's inputs and weights from one stack to another, whose seeds or decoders differ."""

from __future__ import annotations

import hashlib
from pathlib import Path

import torch

from harness import Case
from harness.probe import values
from harness.probe.failures import CaseError


def save(case: Case, name: str, folder: str) -> Case:
    torch.save([tensor.detach() for tensor in _tensors(case)], _file(name, folder))
    return case


def take(case: Case, name: str, folder: str) -> Case:
    own, given = _tensors(case), torch.load(_file(name, folder), weights_only=True)
    if len(own) != len(given):
        raise CaseError("the case has other tensors on this stack")
    for tensor, replacement in zip(own, given, strict=True):
        tensor.data = replacement
    return case


def _tensors(case: Case) -> list[torch.Tensor]:
    inputs = values.tensors_in([values.inputs_of(call) for call in case.calls])
    return [*inputs, *case.model.parameters(), *case.model.buffers()]


def _file(name: str, folder: str) -> Path:
    return Path(folder, hashlib.sha256(name.encode()).hexdigest())
