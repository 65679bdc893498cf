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
    "twice": """
        import torch
        x = torch.ones(2)
        torch.export.export(torch.nn.ReLU(), args=(x,))
        try:
            torch.export.export(mod=torch.nn.Tanh(), args=(x,), strict=True)
        except Exception:
            pass
        import no_such_part_of.anything
        """,
    "bad_export": """
        import torch
        class M(torch.nn.Module):
            def forward(self, x):
                return x + 1 if x.sum() > 0 else x
        torch.export.export(M(), (torch.ones(2),))
        """,
    "asserts": "import torch\ntorch.testing.assert_close(torch.ones(1), torch.zeros(1))",
    "exits": "raise SystemExit(7)",
    "exits_well": "import sys\nsys.exit(0)",
    "crashes": "import ctypes\nctypes.string_at(0)",
    "exits_late": "import atexit, os\natexit.register(os._exit, 7)",
    "sees_no_torch": "import sys\nassert 'torch' not in sys.modules",
    "needs_opencv": "import cv2",
    "inline": '# /// script\n# dependencies = ["torch==2.5", "cowsay"]\n# ///\nimport cowsay',
}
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
    return project.run(saved, "linear.pt2", *files, stack=OLDER)


def test_a_script_that_only_prints_gets_a_numeric_verdict(project, ran):
    assert ran.one("répro gelu", "script")["status"] == "passed"
    assert ran.verdict("répro gelu", "xnnpack") == ("failed", "compare")
    assert "harness's recipe" in ran.err
    assert not list(project.root.rglob("model.pte"))


def test_several_exports_give_several_cases_even_if_the_script_then_fails(ran):
    assert ran.verdict("twice", "portable") == ran.verdict("twice[2]") == ("passed", "compare")


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("bad_export", ("failed", "export")),
        ("asserts", ("failed", "compare")),
        ("exits", ("failed", "run")),
        ("exits_well", ("passed", "run")),
        ("crashes", ("crashed", "run")),
        ("exits_late", ("failed", "run")),
        ("sees_no_torch", ("passed", "run")),
        ("inline", ("passed", "run")),
    ],
)
def test_a_scripts_own_verdict(ran, script, verdict):
    assert ran.verdict(script, "script") == verdict


def test_a_script_and_its_case_fail_with_one_fingerprint(ran):
    script, case = ran.one("bad_export", "script"), ran.one("bad_export", "portable")
    assert script["fingerprint"] == case["fingerprint"]


def test_a_missing_import_says_how_to_add_it(ran):
    outcome = ran.one("needs_opencv")
    assert outcome["status"] == "error"
    assert 'dependencies = ["opencv-python"]' in outcome["message"]


def test_a_saved_program_is_a_case_with_its_dynamic_sizes(ran):
    outcome = ran.one("linear", "xnnpack")
    assert (outcome["status"], outcome["metrics"]["calls"]) == ("passed", 3), outcome


def test_a_script_is_never_answered_from_history(project, ran):
    keys = {o.reuse_key for o in project.stored() if o.case != "linear" and o.status != "error"}
    assert keys == {None}


def test_a_test_that_nothing_calls_does_not_pass(scratch):
    source = "import torch\ndef test_it():\n    assert torch.ones(1) == 0\n"
    idle = scratch.harness("run", "--stack", OLDER, scratch.write("idle.py", source))
    assert idle.code == 2
    assert "defines test_it but never runs it" in idle.err
    called = scratch.run(scratch.write("called.py", f"{source}test_it()"), stack=OLDER)
    assert called.verdict("called") == ("failed", "compare")
