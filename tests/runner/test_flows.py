"""Finding a team's flows, and what a flow can supply."""

import json

import pytest

from harness.analysis import explain
from harness.errors import UsageError
from harness.runner.collect.flows import FlowFinder
from tests.runner.cli import Scratch

COMMON = """
from harness.probe.flows import coreml

EXTRA = ["six"]

class Base(coreml.CoreML):
    requires = [*EXTRA, "tabulate"]
"""


def find(scratch, name):
    return FlowFinder(scratch.root).find(name, [scratch.root / "cases" / "any.py"])


@pytest.mark.parametrize(
    "source",
    [
        "from team.common import Base\nclass Own(Base):\n    name = 'own'",
        "from team.common import *\nNAME = 'own'\nclass Own(Base): name: str = NAME",
        "import team.common\nclass Mixin: ...\nclass Own(Mixin, team.common.Base):\n  name = 'own'",
        "from team import common as c\nclass Own(c.Base):\n name='own'\n requires=c.Base.requires",
    ],
)
def test_a_flow_inherits_as_in_python(scratch, source):
    scratch.write("src/team/common.py", COMMON)
    scratch.write("flows/own.py", source)
    scratch.write("cases/model.py", "import torch\nclass Net(torch.nn.Module):\n    name = 'own'")
    scratch.write("cases/pasted.py", "name = (")
    flow = find(scratch, "own")
    assert (flow.ref[1], flow.requires, flow.runs_on) == ("Own", ("six", "tabulate"), "macos")


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [("xnnpack", "", "and so has a built-in flow"), ("own", "requires = read()", "with no call")],
)
def test_a_flow_that_would_be_misread_is_refused(scratch, name, body, cause):
    source = f"from harness.probe.flows import Flow\nclass Own(Flow):\n name = {name!r}\n {body}"
    scratch.write("flows/own.py", source)
    with pytest.raises(UsageError, match=cause):
        find(scratch, name)


def test_an_edit_concerns_only_the_flows_that_import_it(scratch):
    def digests(extra):
        scratch.write("src/team/common.py", COMMON.replace("six", extra))
        return [find(scratch, name).code.digest for name in ("own", "coreml")]

    scratch.write("flows/own.py", "from team.common import Base\nclass Own(Base): name = 'own'")
    before, after = digests("six"), digests("idna")
    assert (before[0] != after[0], before[1] != after[1]) == (True, False)
    assert "coreml.py" not in [file.name for file in find(scratch, "xnnpack").code.files]


FLOWS = """
import os
import torch
from harness.probe.flows import BaseFlow, Flow

class Needy(BaseFlow):
    requires = ["termcolor"]
    owner, tracker = "acme-npu", "acme/npu"
    option_names = ["offset"]

class Acme(Needy):
    name = "acme"

    def environment(self):
        return {"ACME_SRAM": "512"}

    def make(self, programs, case, folder):
        import termcolor
        return programs["forward"].module()

    def metrics(self, made):
        return {"sram": int(os.environ["ACME_SRAM"])}

    def load(self, made, case):
        return lambda call: (made(*call.args) + case.options["offset"], list(call.args))

    def repro_text(self, case):
        offset = case.options["offset"]
        return {"load": f"run = lambda *args: programs['forward'].module()(*args) + {offset}"}

class Careless(Flow):
    name = "careless"

    def passes(self, case):
        return torch.load("no such file")
"""
CASES = """
@case(flows=["acme", "careless"])
def sound():
    return Case(torch.nn.ReLU(), (torch.randn(4),), options={"offset": 0})

@case(flows=["acme"])
def wrong():
    return Case(torch.nn.ReLU(), (torch.randn(4),), options={"offset": 1})
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("flows"))
    scratch.write("flows/own.py", FLOWS)
    scratch.cases("own", CASES)
    return scratch, scratch.run("-n", "1")


@pytest.mark.stack
def test_a_flow_brings_its_own_packages_loader_variables_and_metrics(team):
    _, ran = team
    sound = ran.one("sound", "acme")
    assert (sound["status"], sound["metrics"]["of_flow"]) == ("passed", {"sram": 512})
    assert "termcolor" in sound["versions"]
    assert ran.verdict("wrong") == ("failed", "compare")


@pytest.mark.stack
def test_a_failure_is_laid_to_the_flows_owner_or_to_its_own_hook(team):
    owners = {o.flow: explain(o).owner for o in team[0].stored() if o.failure}
    assert owners["acme"] == "acme-npu"
    assert "careless" in owners["careless"]


@pytest.mark.stack
def test_a_flows_own_repro_is_checked_in_a_new_interpreter(team):
    ran = team[0].harness("repro", "wrong", "--json")
    summary = json.loads(ran.out)
    assert (summary["verified"], summary["repository"]) == (True, "acme/npu")
