"""What a regeneration of the frozen operator samples must keep."""

import json
import re
from pathlib import Path

import pytest

FILE = Path(__file__).parents[2] / "cases" / "operators" / "samples.jsonl"
SAMPLES = [json.loads(line) for line in FILE.read_text("utf-8").splitlines()[1:]]
BY_NAME = {sample["name"]: sample for sample in SAMPLES}


def test_names_are_unique_and_can_be_typed_after_k():
    assert len(BY_NAME) == len(SAMPLES)
    assert [name for name in BY_NAME if not re.fullmatch(r"op_[\w-]+\[[\w-]+\]", name)] == []


def test_there_are_at_least_400_operators():
    assert len({sample["operator"] for sample in SAMPLES}) >= 400


@pytest.mark.parametrize(
    "variety",
    [
        *("[float16", "[bfloat16", "[int32", "[int64", "[bool"),
        *("-broadcast]", "-scalar]", "-negative]", "-channels-last]"),
    ],
)
def test_each_variety_covers_many_operators(variety):
    assert len({sample["operator"] for sample in SAMPLES if variety in sample["name"]}) >= 15


def test_the_kinds_of_call_that_broke_in_the_past_are_there():
    assert BY_NAME["op_add[float32-alpha]"]["kwargs"]["alpha"] != 1
    assert BY_NAME["op_nn_gelu[float32-approximate-tanh]"]["kwargs"] == {"approximate": "tanh"}
    assert list(BY_NAME["op_nn_max_pool2d[float32]"]["kwargs"]) == ["kernel_size"]
    assert BY_NAME["op_nn_prelu[float32]"]["args"][1]["weight"]
    assert min(BY_NAME["op_getitem[float32-negative-index]"]["args"][1]["values"]) < 0
    left, right = BY_NAME["op_le[float32-broadcast]"]["args"]
    assert left["shape"] != right["shape"]
    downscale = BY_NAME["op_aten_upsample_bilinear2d_aa[float32]"]
    assert 4 * downscale["kwargs"]["output_size"]["tuple"][1] < downscale["args"][0]["shape"][3]


def test_every_sample_that_is_replaced_by_name_is_there():
    named = re.findall(
        r'(?<!f)"(op_[^"]+)"', FILE.with_name("mended_samples.py").read_text("utf-8")
    )
    assert named
    assert set(named) <= BY_NAME.keys()
