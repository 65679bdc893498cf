# /// script
# [tool.harness]
# self-contained = true
# tags = ["operators", "extended"]
# nightly-flows = ["openvino", "tosa", "tosa-int8", "ethos-u", "vulkan", "onnx", "aoti"]
# ///
"""One case for each line of the two files of samples, which the scripts in tools/ write."""

import functools
import json
from pathlib import Path

from frozen_sample import model_and_inputs
from mended_samples import mended

from harness import Case, case

FORMAT = 1


def build(sample) -> Case:
    return Case(*model_and_inputs(sample))


header, *lines = Path(__file__).with_name("samples.jsonl").read_text("utf-8").splitlines()
if json.loads(header)["format"] != FORMAT:
    raise ValueError(f"samples.jsonl is not in format {FORMAT}")
for line in lines:
    frozen = json.loads(line)
    sample = mended(frozen)
    identity = line if sample is frozen else json.dumps(sample)
    case(name=sample["name"], identity=identity)(functools.partial(build, sample))
for line in Path(__file__).with_name("wider_samples.jsonl").read_text("utf-8").splitlines():
    sample = json.loads(line)
    # XNNPACK takes none of their other dtypes.
    flows = ["portable", "xnnpack"] if "[float16" in sample["name"] else ["portable"]
    case(name=sample["name"], identity=line, flows=flows)(functools.partial(build, sample))
