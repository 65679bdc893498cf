"""Every difference between upstream versions, from executorch 0.4.0 and torch 2.5 on."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch


def executorch_before(*release: int) -> bool:
    from executorch.version import __version__

    return tuple(int(part) for part in __version__.split(".")[:2]) < release


def export(*args: Any, **options: Any) -> torch.export.ExportedProgram:
    return torch.export.export(*args, **options)


def quantization_export_name() -> str:
    # Quantizers match the training IR, which `export` itself gives from torch 2.6.
    return "export_for_training" if torch.__version__ < "2.6" else "export"


def export_for_quantization(*args: Any, **options: Any) -> torch.export.ExportedProgram:
    return getattr(torch.export, quantization_export_name())(*args, **options)


def run_on_one_thread() -> None:
    """Old runtimes offer no choice, and use a thread for each core."""
    binding = importlib.import_module("executorch.extension.pybindings.portable_lib")
    if hasattr(binding, "_unsafe_reset_threadpool"):
        binding._unsafe_reset_threadpool(1)


def why_no_data_files(count: int) -> str | None:
    if executorch_before(1, 0):
        return "the Python runtime takes no .ptd file before executorch 1.0"
    if count > 1 and executorch_before(1, 1):
        return "several .ptd files cannot be merged for the Python runtime before executorch 1.1"
    return None


def load_methods(file: Path, names: Iterable[str], data: Path | None) -> dict[str, Any]:
    """Name -> a function from flat inputs to flat outputs. `data` is a `.ptd` file."""
    from executorch.extension.pybindings import portable_lib
    from executorch.runtime import Runtime

    if data and "data_path" not in inspect.signature(Runtime.load_program).parameters:
        module = portable_lib._load_for_executorch(str(file), str(data))
        return {name: functools.partial(module.run_method, name) for name in names}
    # From the file: some faults, such as a use after free, do not show from a buffer.
    program = Runtime.get().load_program(file, **{"data_path": data} if data else {})

    def execute(method: Any, inputs: list[Any], _alive: Any = program) -> Any:
        return method.execute(inputs)

    return {name: functools.partial(execute, program.load_method(name)) for name in names}


def without_dynamo() -> contextlib.AbstractContextManager[Any]:
    """On an older torch, a `torch.cond` that Dynamo meets under a dispatch mode fails for good."""
    if torch.__version__ >= "2.6":
        return torch.compiler.set_stance("force_eager")  # type: ignore[no-any-return]
    forgetting = contextlib.ExitStack()
    forgetting.push(lambda error, *_: error and torch.compiler.reset())
    return forgetting


def set_eval(model: torch.nn.Module) -> None:
    # A module made from an exported program refuses, as its mode was fixed by that export.
    with contextlib.suppress(NotImplementedError):
        model.eval()


def pt2e() -> ModuleType:
    """The home of `prepare_pt2e` and `convert_pt2e`, which must match the quantizer's."""
    if executorch_before(0, 7):
        return importlib.import_module("torch.ao.quantization.quantize_pt2e")
    return importlib.import_module("torchao.quantization.pt2e.quantize_pt2e")


def xnnpack_quantizer() -> ModuleType:
    if executorch_before(0, 6):
        return importlib.import_module("torch.ao.quantization.quantizer.xnnpack_quantizer")
    return importlib.import_module("executorch.backends.xnnpack.quantizer.xnnpack_quantizer")


# torchao's own was `quant` up to its 0.10.
QUANTIZED_NAMESPACES = ("quantized_decomposed.", "torchao.", "quant.")


def config_8da4w(group_size: int) -> Any:
    from torchao import quantization

    if not hasattr(quantization, "Int8DynamicActivationIntxWeightConfig"):
        return quantization.int8_dynamic_activation_int4_weight(group_size=group_size)
    groups = quantization.PerGroup(group_size)
    return quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, groups)


# `torch.export.export` and its relatives, by module. No torch has them all.
EXPORT_FUNCTIONS = {
    "torch.export": ("export", "export_for_training", "export_for_inference", "draft_export"),
    "torch._export": ("capture_pre_autograd_graph",),
    "torch.export._trace": ("_export",),
}


def export_functions() -> list[Any]:
    found = (
        getattr(importlib.import_module(home), name, None)
        for home, names in EXPORT_FUNCTIONS.items()
        for name in names
    )
    return [function for function in found if function]


def without_compiling() -> contextlib.AbstractContextManager[Any]:
    """Makes compiled functions run as eager, from torch 2.6."""
    has_stance = hasattr(torch.compiler, "set_stance") and "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if has_stance else contextlib.nullcontext()


def why_no_backend(backends: set[str]) -> str | None:
    """Names those that this platform's runtime lacks by design. Every wheel should have XNNPACK."""
    if not (others := backends - {"XnnpackBackend"}):
        return None
    from executorch.extension.pybindings import portable_lib

    registered = getattr(portable_lib, "_get_registered_backend_names", list)
    absent = sorted(others - set(registered()))
    return f"this machine's runtime has no {' or '.join(absent)}" if absent else None


def export_settings() -> dict[Any, dict[str, Any]]:
    """The current values of the switches that scripts patch around an export."""
    configs = map(importlib.import_module, ("torch._dynamo.config", "torch._functorch.config"))
    return {
        config: {
            name: value
            for name in config._config
            if isinstance(value := getattr(config, name), (bool, int, str))
        }
        for config in configs
    }
