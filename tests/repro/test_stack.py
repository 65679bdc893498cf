"""Against executorch 1.5.1, whose XNNPACK backend computes tanh-GELU as the exact one."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.errors import UsageError
from harness.records import Stage, Status
from harness.repro import script, shrink
from tests.repro.shared_probe import reproductions
from tests.runner.cli import Scratch

pytestmark = pytest.mark.stack
STACK = "1.5.1"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    shutil.copytree(Path(__file__).with_name("project"), root, dirs_exist_ok=True)
    with reproductions(root, STACK) as made:
        yield made


@pytest.fixture
def reproduce(shared, tmp_path):
    def reproduce(case, flow, budget=None):
        summary = shared[0](case, flow).write(tmp_path, budget)
        return summary, (tmp_path / "repro.py").read_text(), "\n".join(shared[1])

    return reproduce


@pytest.mark.parametrize(
    ("case", "flow", "expected"),
    [
        ("stateful[2]", "xnnpack", "class Accumulator"),
        ("wrong_when_long", "xnnpack", "_resize(args[0], [3, 8])"),
        ("hidden_by_its_output", "xnnpack", "with_taps("),
        ("writes_its_input", "portable", "_Method(model, 'bump')"),
        ("other_method_is_wrong_when_long", "portable", "_resize(then[0].args[0], [9])"),
        ("differs_when_compiled", "compile", "backend='aot_eager'"),
        ("waves", "aborts", "os.abort()"),
    ],
)
def test_the_cases_own_code_is_verified_at_the_first_try(reproduce, case, flow, expected):
    summary, code, told = reproduce(case, flow)
    assert (summary.verified, told) == (True, "running the script")
    assert summary.script_fingerprint == summary.fingerprint
    assert expected in code
    assert "harness" not in code
    assert "never_used" not in code


@pytest.mark.parametrize(
    ("case", "flow"),
    [
        *(("dense", flow) for flow in ("remembers", "xnnpack-to-backend", "xnnpack-int8", "saved")),
        ("variadic", "xnnpack-int8"),
    ],
)
def test_a_script_makes_the_very_program_that_the_flow_makes(shared, tmp_path, case, flow):
    found = shared[0](case, flow)
    facts = found.workspace.observe(None, tmp_path)
    outcome = replace(found.original, stage=Stage.RUN)
    written = script.for_case(found.workspace.variations.cell.file, None, tmp_path, outcome, facts)
    check = f"assert Path('program.pte').read_bytes() == Path({str(tmp_path)!r}, 'program.pte').read_bytes()"  # noqa: E501
    (file := found.workspace.folder() / "repro.py").write_text(written.code + check)
    assert found.workspace.run_script(file, is_staged=True).failure is None


def test_a_wrong_result_shrinks_to_the_operator_that_diverges(reproduce, tmp_path):
    summary, code, told = reproduce("residual", "xnnpack", budget=600)
    assert summary.verified
    assert (summary.operators, summary.first_diverging) == (["aten.gelu"], "aten.gelu")
    assert "aten.gelu.default(sub, approximate='tanh')" in code
    assert not (tmp_path / "data").exists()
    assert "flows=['xnnpack']" in (tmp_path / "shrunk_case.py").read_text()
    assert "it still fails with a size of" in told


def test_shrinking_outlives_candidates_that_crash_or_hang(reproduce, monkeypatch):
    monkeypatch.setattr(shrink, "_SLACK", 4)
    summary, _, _ = reproduce("waves", "aborts", budget=600)
    assert summary.verified
    assert summary.operators == ["aten.sin", "aten.cos"]


@pytest.mark.parametrize(
    ("case", "flow", "budget", "reason"),
    [
        ("branches_on_data", "portable", 600, "fails in export itself"),
        ("waves", "aborts", 1e-9, "budget"),
    ],
)
def test_what_cannot_be_shrunk_is_written_whole(reproduce, case, flow, budget, reason):
    summary, _, told = reproduce(case, flow, budget)
    assert (summary.verified, summary.operators) == (True, None)
    assert reason in told


def test_a_script_that_does_not_fail_is_not_verified(reproduce, tmp_path):
    summary, _, _ = reproduce("waves", "only-in-harness")
    assert not summary.verified
    assert "did not show the same failure" in (tmp_path / "issue.md").read_text()


def test_a_replay_is_not_verified_if_the_script_itself_works(shared, tmp_path):
    found = shared[0]("wrong_when_long", "xnnpack")
    works = replace(found.original, status=Status.PASSED, failure=None)
    found.failing = dataclasses.replace(found.failing, own_run=works)
    assert not found.write(tmp_path, None).verified
    assert "with its own options, passes" in (tmp_path / "issue.md").read_text()


def test_a_flow_that_replaces_the_stages_is_refused(reproduce):
    with pytest.raises(UsageError, match="has its own `make`"):
        reproduce("waves", "opaque")


def test_an_error_that_a_test_file_only_prints_is_raised_by_its_repro(tmp_path):
    scratch = Scratch(tmp_path)
    scratch.write(
        "issue.md",
        """
        ```python
        import torch
        def test_it():
            try:
                torch.export.export("no module", ())
            except Exception as error:
                print(error)
        ```
        """,
    )
    ran = scratch.harness("repro", "issue.md", "--stack", STACK, "--out", "out")
    assert (ran.code, ran.err.count("running the script")) == (0, 1), ran.err
    assert "        raise\n" in (tmp_path / "out" / "repro.py").read_text()


def test_the_command_takes_a_script_and_writes_the_whole_folder(tmp_path):
    scratch = Scratch(tmp_path)
    scratch.write(
        "my bug.py",
        """
        import torch
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
        from executorch.exir import to_edge_transform_and_lower

        class Net(torch.nn.Module):
            def forward(self, x):
                return torch.nn.functional.gelu(x, approximate="tanh").mean(0)

        def main():
            with torch.no_grad():
                program = torch.export.export(Net(), (torch.randn(2, 8),))
            own = XnnpackPartitioner(per_op_mode=True)
            to_edge_transform_and_lower(program, partitioner=[own]).to_executorch()

        main()
        """,
    )
    ran = scratch.harness("repro", "my bug.py", "--stack", STACK, "--json")
    assert ran.code == 0, ran.err
    summary = json.loads(ran.out)
    folder = Path(summary["folder"])
    assert (summary["flow"], summary["repository"]) == ("script", "pytorch/executorch")
    names = ["delegation.md", "edge.txt", "exported.txt", "issue.md", "program.pte", "repro.py"]
    assert summary["files"] == names
    code = (folder / "repro.py").read_text()
    assert "per_op_mode=True" in code
    assert "run_on_example(to_edge_transform_and_lower(" in code
    assert '"executorch==1.5.1"' in (folder / "issue.md").read_text()
    (mean,) = [r for r in (folder / "delegation.md").read_text().splitlines() if "aten.mean" in r]
    assert "| 0 | 1 |" in mean
    assert "none given" not in mean
    for name in ("issue.md", "edge.txt", "exported.txt"):
        text = (folder / name).read_text()
        assert f"{Path.home()}/" not in text
        assert str(tmp_path) not in text
