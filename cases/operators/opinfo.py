# /// script
# [tool.harness]
# tags = ["operators", "extended"]
# ///
"""One case for each line of samples.jsonl, which tools/freeze_opinfo.py writes."""

import functools
import json
from pathlib import Path

from frozen_sample import model_and_inputs

from harness import Case, case

FORMAT = 1


def build(sample) -> Case:
    return Case(*model_and_inputs(sample))


header, *lines = Path(__file__).with_name("samples.jsonl").read_text("utf-8").splitlines()
if json.loads(header)["format"] != FORMAT:
    raise ValueError(f"samples.jsonl is not in format {FORMAT}")
for line in lines:
    sample = json.loads(line)
    case(name=sample["name"], identity=line)(functools.partial(build, sample))
