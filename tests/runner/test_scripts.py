"""Plain scripts, as the authors of issues write them."""

import pytest

from harness.project import Project
from harness.stacks import Stacks
from tests.runner.cli import OLDER, Scratch

pytestmark = pytest.mark.stack

PRINTS_TWO_TENSORS = """\
import torch
from torch.export import export as ex
from executorch.exir import to_edge_transform_and_lower
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.runtime import Runtime
from modèle import Gelu

if __name__ == "__main__":
    x = torch.linspace(-3.5, -2, 32)
    program = to_edge_transform_and_lower(ex(Gelu(), (x,)), partitioner=[XnnpackPartitioner()])
    with open("model.pte", "wb") as file:
        file.write(program.to_executorch().buffer)
    print(Gelu()(x), Runtime.get().load_program("model.pte").load_method("forward").execute([x]))
"""
GELU = """\
import torch
class Gelu(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.gelu(x, approximate="tanh")
"""
SCRIPTS = {
    "bad_export": """
        import torch
        class M(torch.nn.Module):
            def forward(self, x):
                return x + 1 if x.sum() > 0 else x
        torch.export.export(M(), (torch.ones(2),))
        """,
    "idle_main": "def main():\n    pass",
    "misspelt": "prnit(1)",
    "too_new": "from executorch.version import no_such_name",
    "unit": """
        import unittest
        class Sums(unittest.TestCase):
            def test_sum(self):
                with self.subTest():
                    {}["lost"]
        unittest.main(exit=False)
        """,
    "bare_tests": """
        import pytest
        @pytest.mark.parametrize("n", [1, 0])
        def test_divides(n, tmp_path):
            assert 1 / n
        """,
    "skips_all": "import pytest\n@pytest.mark.skip\ndef test_it(): ...",
    "exits": "raise SystemExit(7)",
    "exits_well": "import sys\nsys.exit(0)",
    "crashes": "import ctypes\nctypes.string_at(0)",
    "exits_late": "import atexit, os\natexit.register(os._exit, 7)",
    "exits_slowly": """
        import atexit, os, time
        atexit.register(lambda: (os.closerange(3, 99), time.sleep(5.5), os._exit(0)))
        """,
    "sees_no_torch": "import sys\nassert 'torch' not in sys.modules",
    "needs_opencv": "!pip install cowsay\nimport cv2",
    "inline": '# /// script\n# dependencies = ["torch==2.5", "cowsay"]\n# ///\nimport cowsay',
}
TWICE = """
import torch
x = torch.ones(2)
torch.export.export(torch.nn.ReLU(), args=(x,))
torch.export.export(mod=torch.nn.Tanh(), args=(x,))
import no_such_part_of.anything
"""
ISSUE = (
    "It divides:\n```python\n>>> import math\n>>> math.log(0)\n-inf\n```\n```\nVersions: 1\n```\n"
)
SAVE = """
import sys, torch
rows = torch.export.Dim("rows", min=2, max=6)
model = torch.nn.Linear(3, 2)
program = torch.export.export(model, (torch.ones(4, 3),), dynamic_shapes=({0: rows},))
torch.export.save(program, sys.argv[1])
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Scratch(tmp_path_factory.mktemp("scripts"))


@pytest.fixture(scope="module")
def ran(project):
    saved = project.write("mon dossier é/répro gelu.py", "")
    saved.write_bytes(PRINTS_TWO_TENSORS.replace("\n", "\r\n").encode("utf-8-sig"))
    project.write("mon dossier é/modèle.py", GELU)
    stacks = Stacks(Project.find(project.root))
    with stacks.use(stacks.resolve(OLDER)[0]) as environment:
        assert project.call(environment.python, "-c", SAVE, "linear.pt2").code == 0
    files = [project.write(f"{name}.py", text) for name, text in SCRIPTS.items()]
    return project.run(saved, "linear.pt2", project.write("issue.md", ISSUE), *files, stack=OLDER)


def test_a_script_that_only_prints_gets_a_numeric_verdict(project, ran):
    assert ran.verdict("répro gelu") == ("failed", "compare")
    (stored,) = [outcome for outcome in project.stored() if outcome.case == "répro gelu"]
    assert ":13: print(Gelu()(x)" in stored.failure.user_line
    assert not list(project.root.rglob("model.pte"))


def test_a_flow_replays_each_export_even_if_the_script_then_fails(scratch):
    ran = scratch.run(scratch.write("twice.py", TWICE), "--flow", "portable", stack=OLDER)
    assert ran.verdict("twice", "portable") == ran.verdict("twice[2]") == ("passed", "compare")
    assert "harness's recipe" in ran.err


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("bad_export", ("failed", "export")),
        ("idle_main", ("error", "setup")),
        ("misspelt", ("error", "setup")),
        ("too_new", ("skipped", "setup")),
        ("skips_all", ("error", "setup")),
        ("exits", ("failed", "run")),
        ("exits_well", ("passed", "run")),
        ("crashes", ("crashed", "run")),
        ("exits_late", ("failed", "run")),
        ("exits_slowly", ("passed", "run")),
        ("sees_no_torch", ("passed", "run")),
        ("inline", ("passed", "run")),
    ],
)
def test_a_scripts_own_verdict(ran, script, verdict):
    assert ran.verdict(script, "script") == verdict


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("unit", "'lost'"),
        ("bare_tests", "division by zero"),
        ("issue", "math domain error"),
        ("idle_main", "defines main but never runs it"),
        ("too_new", "this stack has no executorch.version.no_such_name"),
    ],
)
def test_the_message_is_the_real_cause(ran, script, message):
    assert message in ran.one(script)["message"]


def test_a_missing_import_says_how_to_add_it(ran):
    outcome = ran.one("needs_opencv")
    assert outcome["status"] == "error"
    assert 'dependencies = ["opencv-python"]' in outcome["message"]


def test_a_saved_program_is_a_case_with_its_dynamic_sizes(ran):
    outcome = ran.one("linear", "xnnpack")
    assert (outcome["status"], outcome["metrics"]["calls"]) == ("passed", 4), outcome


def test_a_script_is_never_answered_from_history(project, ran):
    keys = {o.reuse_key for o in project.stored() if o.case != "linear" and o.status != "error"}
    assert keys == {None}
