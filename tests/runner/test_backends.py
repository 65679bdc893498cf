"""The flows of the other backends, on real stacks."""

import json

import pytest

from harness.project import Project
from harness.runner.collect.catalog import Catalog
from harness.runner.collect.selection import Selection
from harness.stacks import Pin, Stacks
from tests.runner.cli import NEWEST, OLDER, ROOT, Scratch

RUNNING = {
    "tosa": "tosa.Tosa",
    "tosa-int8": "tosa.TosaInt8",
    "xnnpack-8da4w": "xnnpack_8da4w.Xnnpack8da4w",
    "onnx": "onnx.Onnx",
    "aoti": "aoti.Aoti",
    "openvino": "openvino.Openvino",
}
PLANTED = """
import copy
import torch
from harness.probe.flows import aoti, onnx, openvino, tosa, xnnpack_8da4w

class Planted:
    def make(self, programs, case, folder):
        program = copy.deepcopy(programs["forward"])
        for node in program.graph.nodes:
            if node.target is torch.ops.aten.sigmoid.default:
                node.target = torch.ops.aten.tanh.default
        program.graph_module.recompile()
        return super().make({"forward": program}, case, folder)
""" + "".join(
    f"\nclass Planted{number}(Planted, {flow}):\n    name = 'planted-{name}'\n"
    for number, (name, flow) in enumerate(RUNNING.items())
)
CASES = """
@case()
def layer():
    model = torch.nn.Sequential(torch.nn.Linear(64, 16), torch.nn.Sigmoid())
    return Case(model, (torch.randn(4, 64),))

@case(flows=["aoti", "planted-aoti"])
def single():
    return Case(torch.nn.Sigmoid(), (torch.randn(4, 64),))

@case(flows=["tosa"])
def branch():
    def model(x):
        return torch.cond(x.sum() > 0, torch.sigmoid, torch.tanh, (x.relu(),))

    return Case(Apply(model), (torch.randn(4),))

@case(flows=["tosa-int8"])
def retraced():
    return Case(Apply(lambda x, y: torch.add(x, y, alpha=2)), (torch.randn(8), torch.randn(8)))

@case(flows=["onnx"])
def saturated():
    both = Apply(lambda x: (x.sigmoid(), torch.nn.functional.silu(x)))
    return Case(both, (torch.linspace(-12, 12, 400),))

@case(flows=["onnx"])
def writes():
    return Case(Apply(lambda x: x.add_(1) * 2), (torch.randn(4),))

@case(flows=["openvino"])
def unreported():
    import sys

    def refuse(event, _arguments):
        assert event not in ("socket.connect", "socket.getaddrinfo", "urllib.Request"), event

    sys.addaudithook(refuse)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    import nncf, openvino, openvino_telemetry

    assert openvino_telemetry.Telemetry().consent is False
    return Case(torch.nn.ReLU(), (torch.randn(4),))
"""


def flow_options(*names):
    return [word for name in names for word in ("--flow", name)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("backends"))
    scratch.write("flows/planted.py", PLANTED)
    scratch.cases("models", CASES)
    return scratch


@pytest.fixture(scope="module")
def ran(project):
    names = [form for name in RUNNING if name != "openvino" for form in (name, f"planted-{name}")]
    options = flow_options(*names, "ethos-u", "vulkan")
    return project.run("-n", "1", "-k", "not (layer and aoti)", *options)


@pytest.fixture(scope="module")
def on_openvino(project):
    """Before 1.6.0, a processor with bfloat16 would compute in it."""
    return project.run("-n", "1", *flow_options("openvino", "planted-openvino"), stack=OLDER)


@pytest.mark.stack
@pytest.mark.parametrize("flow", RUNNING)
def test_a_sound_program_passes_and_a_planted_wrong_result_is_caught(request, flow):
    ran = request.getfixturevalue("on_openvino" if flow == "openvino" else "ran")
    case = "single" if flow == "aoti" else "layer"
    assert ran.verdict(case, flow) == ("passed", "compare")
    assert ran.verdict(case, f"planted-{flow}") == ("failed", "compare")
    if flow not in ("onnx", "aoti"):
        assert "aten.sigmoid" in ran.one(case, flow)["metrics"]["delegated"]


@pytest.mark.stack
def test_four_bit_weights_reach_the_delegate(ran):
    metrics = ran.one("layer", "xnnpack-8da4w")["metrics"]
    assert "torchao.dequantize_affine" in metrics["delegated"]
    assert 12 < metrics["float_sqnr"] < 60


@pytest.mark.stack
def test_a_program_that_cannot_run_here_is_lowered_with_its_costs(ran):
    for flow in ("ethos-u", "vulkan"):
        assert ran.one("layer", flow)["status"] == "lowered"
        assert "aten.sigmoid" in ran.one("layer", flow)["metrics"]["delegated"]
    costs = ran.one("layer", "ethos-u")["metrics"]["of_flow"]
    assert costs["off_npu_percent"] == 0
    # At least the input, and about a byte for each weight.
    assert 4 * 64 <= costs["sram_bytes"] < 4096
    assert 16 * 64 <= costs["flash_bytes"] < 4096


@pytest.mark.stack
def test_what_a_backend_would_leave_out_is_neither_a_pass_nor_a_bug(ran):
    assert ran.one("writes", "onnx")["status"] == "lowered"
    assert ran.one("branch", "tosa")["status"] == "lowered"


@pytest.mark.stack
def test_onnx_runtimes_sigmoid_is_sound_far_from_zero(ran):
    assert ran.verdict("saturated", "onnx") == ("passed", "compare")


@pytest.mark.stack
def test_arms_quantizer_gets_a_module_that_it_can_retrace(ran):
    assert ran.verdict("retraced", "tosa-int8") == ("passed", "compare")


@pytest.mark.stack
def test_no_package_reports_to_its_maker(on_openvino):
    assert on_openvino.verdict("unreported", "openvino") == ("passed", "compare")


@pytest.mark.stack
def test_the_flows_command_says_how_far_each_goes(scratch):
    scratch.cases("models", "@case()\ndef model(): ...")
    scratch.write(
        "flows/own.py",
        """
        from harness.probe.flows import Flow

        class Toolless(Flow):
            name = "toolless"
            needs_tools = ["no-such-compiler"]

        class Future(Flow):
            name = "future"
            needs = ["executorch>=99"]

        class Faulty(Flow):
            name = "faulty"

            def missing(self):
                raise OSError("no driver")
        """,
    )
    ran = scratch.harness("flows", "--stack", "1.6.0", "--json")
    found = {
        f["name"]: (f["reach"], f["reason"]) for f in json.loads(ran.out)["stacks"][0]["flows"]
    }
    assert ran.code == 3
    assert {found[name] for name in RUNNING} == {("runs", "")}
    assert {found[name][0] for name in ("vulkan", "ethos-u", "coreml-int8")} == {"lowers"}
    assert found["toolless"] == ("skipped", "needs no-such-compiler on PATH")
    assert found["future"] == ("skipped", "needs executorch>=99, and this stack has 1.6.0")
    assert found["faulty"] == ("broken", "OSError: no driver")


HALF_IMPORTED = """
from harness.probe import loading, steps
from harness.probe.flows import BaseFlow

class Broken(BaseFlow):
    def warm_up(self):
        from backend.partitioner import partition

loading.load_flow = lambda: Broken()
steps.warm_up([[]])
Broken().warm_up()
"""


@pytest.mark.stack
def test_a_backend_that_fails_to_import_in_the_warm_up_fails_in_the_cell(scratch):
    scratch.write("backend/__init__.py", "from . import partitioner, quantizer")
    scratch.write("backend/partitioner.py", "partition = None")
    scratch.write("backend/quantizer.py", "raise AttributeError('a tool is too new')")
    with Stacks(Project.find(scratch.root)).use(Pin(NEWEST)) as stack:
        ended = scratch.call(stack.python, "-c", HALF_IMPORTED, PYTHONPATH=str(ROOT))
    assert "a tool is too new" in ended.err


@pytest.mark.parametrize(
    ("selection", "flows"),
    [
        (Selection(everything=True), ["xnnpack"]),
        (Selection(nightly=True), ["xnnpack", "onnx"]),
        (Selection(flows=("onnx", "aoti")), ["onnx"]),
    ],
)
def test_nightly_flows_run_at_night_or_when_named(scratch, selection, flows):
    header = '# /// script\n# [tool.harness]\n# nightly-flows = ["onnx"]\n# ///\n'
    cases = 'from harness import case\n@case(flows=["xnnpack"])\ndef model(): ...'
    scratch.write("cases/models.py", header + cases)
    catalog = Catalog(Project.find(scratch.root), selection)
    assert [flow.name for flow in catalog.likely_flows()] == flows
