"""Explore on real stacks, with planted bugs."""

import json
from dataclasses import replace

import pytest

from harness.analysis import KnownFailures, Thresholds, timelines
from harness.analysis.baselines import project_accepting
from harness.explore import exploration
from harness.generator.program import Leaf, Program, Statement
from harness.generator.values import Variable
from harness.history import History
from harness.nightly import layout, loading
from harness.nightly.exploring import explore_night
from harness.project import Project
from harness.publish.causes import causes
from harness.runner.collect.selection import Selection
from harness.stacks import Stacks
from tests.factories import outcome
from tests.runner.cli import NEWEST, OLDER, Scratch

BROKEN_FLOW = """
from harness.probe.flows.portable import Portable

class Broken(Portable):
    name = "broken"

    def passes(self, case):
        raise ZeroDivisionError("planted")
"""
# Each makes the exported graph differ from eager.
NEWLY_WRONG = "v0 * (2 if torch.compiler.is_exporting() and torch.__version__ >= '2.15' else 3)"
ALWAYS_WRONG = "v0 + (2 if torch.compiler.is_exporting() else 3)"


def chain(name, *expressions):
    x = Variable("x0", "float32", (8,), (1, 2))
    statements = tuple(
        Statement(replace(x, name=f"v{i}"), f"v{i} = {code}", code)
        for i, code in enumerate(expressions)
    )
    return Program(
        name, (Leaf(x, "input", 0),), statements, (str(statements[-1].result),), "portable"
    )


@pytest.mark.stack
def test_one_cause_in_a_flow_of_the_project_gives_one_small_verified_finding(tmp_path):
    project = Scratch(tmp_path)
    project.write("flows/broken.py", BROKEN_FLOW)

    options = ["--minutes", "0.001", "--seed", "0", "--flow", "broken", "-n", "1", "--json"]
    ran = project.harness("explore", "--stack", NEWEST, *options)

    report = json.loads(ran.out)
    (found,) = report["findings"]
    assert (ran.code, report["cells"], report["unverified"]) == (1, {"new": 2}, [])
    assert (found["flow"], found["harm"]) == ("broken", "error")
    assert "planted" in found["message"]
    assert len(found["code"]) == 1
    for file in ("script", "case_file"):
        assert found["code"][0] in (tmp_path / found[file]).read_text()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--flow", "xnnpak"], "Did you mean xnnpack?"),
        (["--flow", "pte"], "lowers no model"),
        (["--baseline", NEWEST], "its own baseline"),
        (["--out", "."], "not an empty folder"),
    ],
)
def test_bad_usage(tmp_path, options, complaint):
    ran = Scratch(tmp_path).harness("explore", "--stack", NEWEST, *options)

    assert ran.code == 2
    assert complaint in ran.err


@pytest.mark.stack
@pytest.mark.slow
def test_a_night_keeps_and_files_only_what_its_baseline_gets_right(tmp_path, monkeypatch):
    programs = [
        chain("program_1_0", "x0.exp()", ALWAYS_WRONG),
        chain("program_1_1", "x0.exp()", NEWLY_WRONG),
    ]
    monkeypatch.setattr(exploration, "generate", lambda seed, number: programs[number])
    monkeypatch.setattr(exploration, "_OWN_FLOWS", ["portable"])
    monkeypatch.setattr(exploration, "all_known", lambda project: KnownFailures())
    project = Project.find(Scratch(tmp_path).root)
    stacks = Stacks(project)

    with History.open(project.database) as history:
        history.add(outcome(on=stacks.identify(stacks.one(OLDER, "the test"))))
        (kept,) = explore_night(project, history, NEWEST, 0.001, 1, 1, print)
        filed = causes(timelines(history, Thresholds()), project_accepting(project))

    assert kept.code == [f"v1 = {NEWLY_WRONG}"]
    assert [name for name, cause in filed.items() if cause.open_changes] == [kept.fingerprint]
    (path,) = loading.unsaved(project.results)
    file = project.results / path
    layout.check(path, file.read_bytes())
    files, has_every_case = Selection(everything=True, added=(file,)).scan(project)
    assert (files[-1].path, has_every_case) == (file, True)
