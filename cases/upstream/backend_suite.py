# /// script
# dependencies = ["pytest"]
#
# [tool.harness]
# self-contained = true
# tags = ["upstream", "extended"]
# needs = ["executorch>=1.0"]
# ///
"""The operator tests that the stack's executorch wheel ships, with the harness as their runner."""

import functools
import hashlib
import importlib
import inspect
import itertools
import pkgutil
import types
import unittest

import pytest
import torch
from executorch.backends.test.suite import operators
from torch.utils import _pytree as pytree

from harness import Case, case


class Recorder:
    """Stands in for the `test_runner` fixture, and keeps what it is asked to run."""

    _flow = types.SimpleNamespace(name="harness", backend="harness", quantize=False)

    def __init__(self):
        self.cases = []

    def lower_and_run_model(
        self, model, inputs, generate_random_test_inputs=True, dynamic_shapes=None
    ):
        self.cases.append(Case(model, tuple(inputs), dynamic_shapes=dynamic_shapes))


def parameter_sets(test):
    """The keyword arguments of each call that pytest would make."""
    axes = []
    for mark in getattr(test, "pytestmark", []):
        if mark.name == "parametrize":
            names, rows = mark.args
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            rows = rows if len(names) > 1 else [[row] for row in rows]
            axes.append([list(zip(names, row, strict=True)) for row in rows])
    return [dict(itertools.chain(*choice)) for choice in itertools.product(*axes)]


def record(test):
    """The models that the test would run; none, if upstream skips it."""
    recorder = Recorder()
    torch.default_generator.manual_seed(0)
    for parameters in parameter_sets(test):
        try:
            test(recorder, **parameters)
        except (unittest.SkipTest, pytest.skip.Exception):
            continue
    return recorder.cases


@functools.cache
def forward_source(module_class):
    """torch's own layers are under test, so an edit to one is not an edit to the case."""
    is_torch = module_class.__module__.startswith("torch.")
    return module_class.__name__ if is_torch else inspect.getsource(module_class.forward)


def identity(recorded):
    """Follows the operators, their arguments, the weights and the inputs."""
    parts = [recorded.args, list(recorded.model.state_dict().values())]
    for module in recorded.model.modules():
        parts += [forward_source(type(module)), module.extra_repr()]
        if not type(module).__module__.startswith("torch."):
            parts += [item for item in vars(module).items() if not item[0].startswith("_")]
    digest = hashlib.sha256()
    for leaf in pytree.tree_leaves(parts):
        if isinstance(leaf, torch.Tensor):
            digest.update(f"{leaf.dtype}{list(leaf.shape)}{leaf.stride()}".encode())
            digest.update(leaf.detach().flatten().contiguous().view(torch.uint8).numpy())
        else:
            digest.update(repr(leaf).encode())
    return digest.hexdigest()


def runs_in_eager(recorded):
    """Some of upstream's tests are faulty, and its own runner skips them too."""
    try:
        with torch.no_grad():
            recorded.model.eval()(*recorded.args)
    except Exception:
        return False
    return True


def tests():
    for found in pkgutil.iter_modules(operators.__path__):
        module = importlib.import_module(f"{operators.__name__}.{found.name}")
        topic = found.name.removeprefix("test_")
        for name, test in vars(module).items():
            if name.startswith("test_") and inspect.isfunction(test):
                yield f"{topic}_{name.removeprefix('test_').removeprefix(f'{topic}_')}", test


def build(test, index) -> Case:
    return record(test)[index]


for name, test in tests():
    for index, recorded in enumerate(record(test)):
        declare = case(name=f"upstream_{name}[{index + 1}]", identity=identity(recorded))
        if runs_in_eager(recorded):
            declare(functools.partial(build, test, index))
