# /// script
# [tool.harness]
# self-contained = true
# tags = ["generated", "extended"]
# ///
"""One case for each line of programs.jsonl, which tools/freeze_generated.py writes.

They are data, so that a run without them does not have to parse them.
"""

import functools
import json
from pathlib import Path

from harness import Case, case

FORMAT = 1


def build(name, source) -> Case:
    names = {"__name__": __name__}
    exec(compile(source, f"<{name}>", "exec"), names)
    return names[name]()


header, *programs = map(
    json.loads, Path(__file__).with_name("programs.jsonl").read_bytes().splitlines()
)
if header["format"] != FORMAT:
    raise ValueError(f"programs.jsonl is not in format {FORMAT}")
for program in programs:
    name, source = program["name"], header["prelude"] + program["source"]
    case(name=name, flows=program["flows"], identity=source)(functools.partial(build, name, source))
