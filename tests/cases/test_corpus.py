"""The built-in cases, through the real command on a real stack."""

import shutil
from pathlib import Path

import pytest

from tests.runner.cli import Scratch

CASES = Path(__file__).parents[2] / "cases"

WRONG_AXIS = """
import torch
from llama_model import CONTEXT, Llama, NarrowCache, generation

from harness import Case, case


class WrongAxisCache(NarrowCache):
    position_axis = 1


@case(flows=["portable"])
def wrong_axis():
    prefill, *steps = generation(prompt=2)
    tokens = torch.export.Dim("tokens", min=1, max=CONTEXT - 1)
    return Case(
        Llama(cache=WrongAxisCache), prefill, dynamic_shapes=({1: tokens}, None), then=steps
    )
"""


def run(folder, *arguments):
    ran = Scratch(folder).run(*arguments, "-n", "1")
    return ran.code, ran.outcomes


@pytest.mark.stack
def test_a_cache_narrowed_along_the_wrong_axis_is_the_fault_of_the_case(tmp_path):
    shutil.copy(CASES / "core" / "llama_model.py", tmp_path)
    (tmp_path / "wrong_axis.py").write_text(WRONG_AXIS)

    status, [outcome] = run(tmp_path, "wrong_axis.py")

    assert (outcome["status"], outcome["stage"]) == ("error", "eager")
    assert "must match the size" in outcome["message"]
    assert status == 2


@pytest.mark.stack
def test_frozen_samples_replay(tmp_path):
    selection = "op_getitem[float32-negative-index] or op_nn_conv2d[float32-stride]"

    status, outcomes = run(
        tmp_path, CASES / "operators" / "opinfo.py", "-k", selection, "--flow", "xnnpack"
    )

    assert [outcome["status"] for outcome in outcomes] == ["passed", "passed"]
    assert status == 0


@pytest.mark.stack
def test_samples_that_could_not_fail_are_mended(tmp_path):
    names = ["op_isnan[float16]", "op_eq[float32-zero-dim]", "op_prod[int64]", "op_log[bool]"]

    _, outcomes = run(
        tmp_path, CASES / "operators" / "opinfo.py", "-k", " or ".join(names), "--flow", "portable"
    )

    assert [(o["status"], o["vacuous"]) for o in outcomes] == [("passed", False)] * len(names)
