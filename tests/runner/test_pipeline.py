"""Real bugs on two real stacks, through both interfaces, with what is known reused."""

import shutil
import sys

import pytest

from harness.project import Project
from harness.stacks import Stacks
from tests.runner.cli import NEWEST, OLDER, ROOT, Scratch

pytestmark = pytest.mark.stack

BOTH = f"{OLDER}..{NEWEST}"
# The table that upstream's own calls gave: (case, flow) -> on 1.5.1, on 1.6.0.
EXCEPTIONS = {
    ("buffer_copy_from_input", "coreml"): ("failed at lower", "lowered"),
    ("channels_last_call", "portable"): ("failed at compare", "passed"),
    ("channels_last_call", "xnnpack"): ("failed at compare", "passed"),
    ("coreml_pixel_unshuffle", "coreml"): ("failed at lower",) * 2,
    ("lstm_dynamic_length", "portable"): ("failed at export",) * 2,
    ("lstm_dynamic_length", "xnnpack"): ("failed at export",) * 2,
    ("lstm_dynamic_length", "coreml"): ("failed at export",) * 2,
    ("xnn_gelu_tanh", "xnnpack"): ("failed at compare", "passed"),
    ("xnn_max_pool_default_stride", "coreml"): ("failed at lower",) * 2,
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("pipeline"))
    scratch.copy_cases(ROOT / "cases" / "past_bugs")
    scratch.cases(
        "kept",
        """
        @case(flows=["xnnpack"], tags=["old-files"], budget={"partitions": 1})
        def kept():
            return Case(torch.nn.Linear(3, 2), (torch.randn(1, 3),))
        """,
    )
    return scratch


@pytest.fixture(scope="module")
def first(project):
    return project.run(stack=BOTH)


@pytest.mark.skipif(sys.platform != "linux", reason="the table was measured on Linux")
def test_the_past_bugs_have_their_true_history(first):
    outcomes = [o for o in first.outcomes if o["case"] != "kept"]
    assert len(outcomes) == 12 * 3 * 2
    for o in outcomes:
        usual = "lowered" if o["flow"] == "coreml" else "passed"
        expected = EXCEPTIONS.get((o["case"], o["flow"]), (usual, usual))[o["stack"] == NEWEST]
        found = f"{o['status']} at {o['stage']}" if o["fingerprint"] else o["status"]
        assert found == expected, o
    assert first.code == 1


def test_an_old_file_is_not_held_to_its_case_s_budget(first):
    assert first.one("kept", f"xnnpack-from-{OLDER}", NEWEST)["regressions"] == []


def test_an_outcome_holds_versions_and_metrics(first):
    outcome = first.one("xnn_add_alpha", "xnnpack", NEWEST)
    assert outcome["versions"]["torch"] == "2.15.0"
    metrics = outcome["metrics"]
    assert (metrics["undelegated"], metrics["calls"]) == ({"aten.add": 1}, 1)
    assert min(metrics["pte_size"], metrics["planned_memory"], metrics["peak_memory"]) > 0
    assert {"export", "lower", "run"} <= metrics["seconds"].keys()


def test_each_fix_is_confirmed_in_a_fresh_process(project, first):
    fresh = {(o.case, o.stack.name) for o in project.stored() if o.fresh}
    fixed = ("buffer_copy_from_input", "channels_last_call", "xnn_gelu_tanh")
    assert fresh == {(case, NEWEST) for case in fixed}


def test_an_old_file_runs_on_the_next_release(first):
    assert first.verdict("kept", f"xnnpack-from-{OLDER}") == ("passed", "compare")


def test_only_a_break_within_the_promise_fails_the_run(project, first, tmp_path):
    copy = Scratch(shutil.copytree(project.root, tmp_path / "copy"))
    programs = copy.root / "results" / "programs"
    (file,) = (programs / OLDER).glob("*.pte")
    # The file ends with the layer's constants.
    file.write_bytes(file.read_bytes()[:-4] + b"BBBB")
    shutil.copytree(programs / OLDER, programs / "1.0.0")

    ran = copy.run("-k", "kept")

    for producer, accepted in ((OLDER, False), ("1.0.0", True)):
        outcome = ran.one("kept", f"xnnpack-from-{producer}")
        assert (outcome["stage"], outcome["status"]) == ("compare", "failed")
        assert outcome["accepted"] == accepted
    assert ran.code == 1


def test_a_second_run_installs_and_runs_nothing(project, first, tmp_path):
    cache = tmp_path / "empty-cache"
    # Offline, so that a fault here cannot fill the disk with second copies of the stacks.
    again = project.run(stack=BOTH, HARNESS_CACHE=str(cache), UV_OFFLINE="1")
    assert again.code == 1, again.err
    assert all(outcome["cached"] for outcome in again.outcomes)
    assert [o["fingerprint"] for o in again.outcomes] == [o["fingerprint"] for o in first.outcomes]
    assert not list(cache.glob("envs/*"))


def test_shards_cover_every_cell_once(project, first):
    parts = [project.run("--shard", f"{i}/3").outcomes for i in (1, 2, 3)]
    cells = sorted((o["case"], o["flow"]) for part in parts for o in part)
    assert cells == sorted((o["case"], o["flow"]) for o in first.outcomes if o["stack"] == NEWEST)
    assert all(parts)


def test_a_baseline_accepts_what_fails_there_too(project, first):
    assert project.run("--baseline", OLDER, "-k", "lstm").code == 0
    for shard in ("1/2", "2/2"):
        assert project.run("--baseline", OLDER, "--shard", shard).code == 0
    assert project.run("--baseline", NEWEST, "-k", "gelu", stack=OLDER).code == 1


def test_accepted_failures_are_xfails_under_pytest(project, first, tmp_path):
    copy = Scratch(shutil.copytree(project.root, tmp_path / "copy"))
    arguments = ("cases/", "--stack", NEWEST, "-n", "2", "-k", "lstm or alpha or no_such_case")
    before = copy.call(sys.executable, "-m", "pytest", *arguments)
    assert before.code == 1
    assert "3 failed, 2 passed" in before.out

    assert copy.harness("accept", "--stack", NEWEST, "-k", "lstm").code == 0
    after = copy.call(sys.executable, "-m", "pytest", *arguments, "--rerun")
    assert after.code == 0, after.out
    assert "2 passed, 3 xfailed" in after.out
    assert len(copy.stored()) == len(project.stored()) + 6


def test_an_existing_environment_is_always_run_and_git_sees_known_failures(scratch):
    scratch.copy_cases(ROOT / "cases" / "past_bugs")
    shutil.copy(ROOT / "cases" / "known.toml", scratch.root / "cases")
    stacks = Stacks(Project.find(scratch.root))
    with stacks.use(stacks.resolve(OLDER)[0]) as environment:
        command = ("run", "-k", "gelu and xnnpack", "--python", environment.python, "--json")
        plain, for_git = scratch.harness(*command), scratch.harness(*command, "--git-bisect")
    assert (plain.code, for_git.code) == (0, 1)
    assert not for_git.one("xnn_gelu_tanh")["cached"]


def test_a_stack_whose_runtime_alone_does_not_import_is_broken(scratch):
    scratch.copy_cases(ROOT / "cases" / "past_bugs")
    stacks = Stacks(Project.find(scratch.root))
    with stacks.use(stacks.resolve(NEWEST)[0]) as environment:
        own = scratch.root / "venv"
        assert scratch.call(environment.python, "-m", "venv", "--without-pip", own).code == 0
        (theirs,) = environment.python.parents[1].glob("lib/*/site-packages")
        runtime = "executorch.extension.pybindings.portable_lib"
        next(own.glob("lib/*/site-packages")).joinpath("stack.pth").write_text(
            f"{theirs}\nimport sys; sys.modules[{runtime!r}] = None\n"
        )
        ran = scratch.harness("run", "-k", "gelu and xnnpack", "--python", own, "--json")
    assert (ran.code, ran.verdict("xnn_gelu_tanh")) == (3, ("error", "setup"))
    assert "cannot be imported" in ran.err


def test_a_quantized_flow_takes_dynamic_shapes_in_each_spelling(tmp_path):
    scratch = Scratch(tmp_path)
    scratch.cases(
        "spellings",
        """
        class Named(torch.nn.Linear):
            def forward(self, x, *, y, z):
                return super().forward(x) + y.sum(0) + z

        class Variadic(Named):
            def forward(self, *inputs, **more):
                return super().forward(*inputs, **more)

        @case(flows=["xnnpack-int8"], variants=["named", "variadic"])
        def spelt(how):
            rows = {0: torch.export.Dim("rows", min=2, max=6)}
            terms = {0: torch.export.Dim("terms", min=2, max=6)}
            model, shapes = Named(8, 8), {"x": rows, "y": terms, "z": None}
            if how == "variadic":
                model, shapes = Variadic(8, 8), ((rows,), {"z": None, "y": terms})
            more = {"z": torch.randn(8), "y": torch.randn(4, 8)}
            return Case(model, (torch.randn(4, 8),), kwargs=more, dynamic_shapes=shapes)
        """,
    )
    outcomes = scratch.run("-n", "1").outcomes
    assert [o["status"] for o in outcomes] == ["passed"] * 2
    assert all(o["metrics"]["calls"] > 1 for o in outcomes)
