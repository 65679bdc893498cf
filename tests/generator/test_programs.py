"""What the generator promises of its programs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.digests import digest
from harness.generator import generate
from harness.generator.source import case_source
from harness.project import Project
from harness.redaction import stack_environment
from harness.stacks import Stacks

ROOT = Path(__file__).parents[2]
PROGRAMS = [generate(0, number) for number in range(400)]
SOURCE = "case_source((generate(7, n), ['portable']) for n in range(100))"


def test_a_seed_gives_the_same_programs_in_another_process():
    imports = "from tests.generator.test_programs import *"
    command = [sys.executable, "-c", f"{imports}; print(digest({SOURCE}))"]
    env = os.environ | {"PYTHONHASHSEED": "123"}

    printed = subprocess.check_output(command, cwd=ROOT, env=env, text=True)

    assert printed.strip() == digest(
        case_source((generate(7, n), ["portable"]) for n in range(100))
    )
    assert generate(7, 0).statements != generate(8, 0).statements


def test_programs_are_small_and_every_statement_counts():
    for program in PROGRAMS:
        assert 2 <= len(program.statements) <= 14
        needed = {*program.outputs, *(name for s in program.statements for name in s.operands)}
        assert {statement.result.name for statement in program.statements} <= needed


@pytest.mark.parametrize(
    "fact",
    [
        *("uint8", "int8", "int16", "bfloat16", "float64", "large float16", "rank 0", "size 0"),
        *("size -1", "shared", "after channels-last", "after buffer", "alpha=", "xnnpack-int8"),
    ],
)
def test_programs_vary(fact):
    assert any(trait[1] == fact for program in PROGRAMS for trait in program.traits())


@pytest.mark.stack
@pytest.mark.parametrize("release", ["1.1.0", "1.6.0"])
def test_eager_runs_programs_and_their_parts_within_the_stated_shapes_and_bounds(release):
    stacks = Stacks(Project.find(ROOT))
    with stacks.use(stacks.one(release, "the test")) as stack:
        command = [stack.python, Path(__file__).with_name("in_eager.py"), "500"]
        env = stack_environment(stack.python) | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, ""), done.stderr
