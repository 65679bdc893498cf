"""Runs a `.pte` file with ExecuTorch's Python runtime."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch.utils import _pytree as pytree

from harness import Call
from harness.probe import compat, values
from harness.probe.failures import CaseError, Mismatch


class MethodLayout(NamedTuple):
    """How a method's flat inputs and outputs map to the model's."""

    inputs: pytree.TreeSpec
    outputs: pytree.TreeSpec
    # The runtime returns mutated inputs first; these are their positions among the inputs.
    mutated: list[int]

    @classmethod
    def of(cls, program: Any) -> MethodLayout:
        graph = program.graph_signature
        names = [spec.arg.name for spec in graph.input_specs if spec.kind.name == "USER_INPUT"]
        mutated = [
            names.index(spec.target)
            for spec in graph.output_specs
            if spec.kind.name == "USER_INPUT_MUTATION"
        ]
        return cls(program.call_spec.in_spec, program.call_spec.out_spec, mutated)

    def flat_inputs(self, call: Call) -> list[Any]:
        try:
            return list(self.inputs.flatten_up_to((call.args, dict(call.kwargs))))
        except ValueError as error:
            raise CaseError(f"a call is not laid out like the example: {error}") from None


def register_quantized_kernels() -> None:
    """As any script with a quantized model must, before it serializes or loads one."""
    importlib.import_module("executorch.extension.pybindings.portable_lib")
    importlib.import_module("executorch.kernels.quantized")


def check_constants(file: Path, constants: Mapping[str, Any]) -> None:
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(file)
    for name, value in constants.items():
        if name not in program.method_names:
            raise Mismatch(f"wrong structure: the program lacks the constant method {name}")
        actual = list(program.load_method(name).execute([]))
        if values.digest(actual) != values.digest(pytree.tree_leaves(value)):
            raise Mismatch(f"wrong constant: {name} gives {actual}, expected {value}")


class LoadedProgram:
    def __init__(self, file: Path, signatures: dict[str, MethodLayout]) -> None:
        self._signatures = signatures
        self._methods = compat.load_methods(file, signatures, None)

    def execute(self, method: str, inputs: list[Any]) -> list[Any]:
        return list(self._methods[method](inputs))

    def __call__(self, call: Call) -> tuple[Any, list[Any]]:
        """The result, and the flat inputs as the call left them."""
        signature = self._signatures[call.method]
        inputs = signature.flat_inputs(call)
        outputs = self.execute(call.method, inputs)
        wanted = len(signature.mutated) + signature.outputs.num_leaves
        if len(outputs) != wanted:
            raise Mismatch(f"wrong structure: {len(outputs)} outputs, expected {wanted}")
        after = {id(inputs[position]): outputs.pop(0) for position in signature.mutated}
        left = [after.get(id(leaf), leaf) for leaf in values.inputs_of(call)]
        return pytree.tree_unflatten(outputs, signature.outputs), left
