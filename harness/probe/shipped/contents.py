"""Reads what a `.pte` says of its methods, without the runtime that is under test.

The slots are those of executorch's schema/program.fbs, which only ever gains fields.
"""

from __future__ import annotations

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from flatbuffers import number_types as kinds
from flatbuffers.table import Table

from harness.probe.failures import CaseError

_DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32"}
_DTYPES |= {7: "float64", 11: "bool", 15: "bfloat16", 27: "uint16", 28: "uint32", 29: "uint64"}
_NUMBERS = {2: kinds.Int64Flags, 3: kinds.BoolFlags, 4: kinds.Float64Flags}
_TENSOR, _STRING = 5, 6


@dataclass(frozen=True)
class TensorInput:
    """The form that an input must have."""

    # None for a type that this module does not know.
    dtype: torch.dtype | None
    # The largest, if it is dynamic.
    sizes: list[int]
    # From the outermost dimension in memory to the innermost.
    order: list[int]
    is_dynamic: bool


@dataclass(frozen=True)
class MethodPlan:
    """One method. An input that is no tensor stands as the value that it was exported with."""

    inputs: list[Any]
    outputs: int
    operators: set[str]
    backends: set[str]
    # Whether it names weights in a `.ptd` file. Its delegates may need one all the same.
    needs_data: bool


def methods_of(file: Path) -> dict[str, MethodPlan]:
    with file.open("rb") as stream:
        if stream.read(8)[4:6] != b"ET":
            raise CaseError(f"{file} is no ExecuTorch program; is it a Git LFS pointer?")
        data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        program = _Fields(data, int.from_bytes(data[:4], "little"))
        methods = {plan.text(0): _method(plan) for plan in program.tables(1)}
        ends = [
            s.number(0, kinds.Uint64Flags) + s.number(1, kinds.Uint64Flags)
            for s in program.tables(4)
        ]
        # An extended header says where the segments start.
        start = int.from_bytes(data[24:32], "little") if data[8:10] == b"eh" else 0
    except (struct.error, ValueError, TypeError, IndexError) as error:
        raise CaseError(f"{file} is damaged: {error}") from None
    if len(data) < (size := start + max(ends, default=0)):
        raise CaseError(f"{file} is cut short: it has {len(data)} of {size} bytes")
    return methods


def _method(plan: _Fields) -> MethodPlan:
    values = plan.tables(2)
    return MethodPlan(
        inputs=[_input(values[index]) for index in plan.numbers(3, kinds.Int32Flags)],
        outputs=len(plan.numbers(4, kinds.Int32Flags)),
        operators={operator.text(0) for operator in plan.tables(6)},
        backends={delegate.text(0) for delegate in plan.tables(7)},
        needs_data=any(map(_is_kept_elsewhere, values)),
    )


def _is_kept_elsewhere(value: _Fields) -> bool:
    is_tensor = value.number(0, kinds.Uint8Flags) == _TENSOR
    if not (is_tensor and (tensor := value.table(1)).offset(9)):
        return False
    return bool(tensor.table(9).number(2, kinds.Int8Flags))


def _input(value: _Fields) -> Any:
    kind, fields = value.number(0, kinds.Uint8Flags), value.table(1)
    if kind == _TENSOR:
        return TensorInput(
            dtype=getattr(torch, _DTYPES.get(fields.number(0, kinds.Int8Flags), ""), None),
            sizes=fields.numbers(2, kinds.Int32Flags),
            order=fields.numbers(3, kinds.Uint8Flags),
            is_dynamic=fields.number(8, kinds.Int8Flags) != 0,
        )
    if kind in _NUMBERS:
        return fields.number(0, _NUMBERS[kind])
    return fields.text(0) if kind == _STRING else None


class _Fields:
    """A flatbuffer table, whose fields are asked for by their place in the schema."""

    def __init__(self, data: mmap.mmap, position: int) -> None:
        self._table = Table(data, position)

    def number(self, slot: int, kind: Any) -> Any:
        return self._table.GetSlot(4 + 2 * slot, kind.py_type(0), kind)

    def numbers(self, slot: int, kind: Any) -> list[int]:
        offset = self.offset(slot)
        return self._table.GetVectorAsNumpy(kind, offset).tolist() if offset else []

    def text(self, slot: int) -> str:
        offset = self.offset(slot)
        return self._table.String(self._table.Pos + offset).decode() if offset else ""

    def table(self, slot: int) -> _Fields:
        return self._at(self._table.Pos + self.offset(slot))

    def tables(self, slot: int) -> list[_Fields]:
        if not (offset := self.offset(slot)):
            return []
        start = self._table.Vector(offset)
        return [self._at(start + 4 * index) for index in range(self._table.VectorLen(offset))]

    def _at(self, pointer: int) -> _Fields:
        return _Fields(self._table.Bytes, self._table.Indirect(pointer))

    def offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))
