import re
import tomllib
from datetime import date

import pytest

from harness.errors import UsageError
from harness.project import Project
from harness.records import Stage
from harness.repro import folder, issue, pins
from harness.repro.sameness import alike, is_reproduced
from harness.repro.target import default_stack
from harness.stacks.model import Package, Wheel
from tests import factories as make
from tests.runner.cli import Scratch


def issue_for(outcome, history):
    history.add(outcome)
    return issue.write(issue.Evidence(outcome, outcome, outcome, "pass", [], []), history)


def test_the_range_is_in_stretches_of_the_unedited_case(history):
    def on(minor):
        return make.stack(f"1.{minor}.0")

    failing = [make.failed(on=on(minor)) for minor in (1, 2, 3)]
    edited = make.outcome(on=on(6), info=make.info(revision="other"))
    other = make.failed(on=on(4), message="something else")
    history.add(make.outcome(on=on(0)), *failing, other, make.outcome(on=on(5)), edited)
    rows = issue.affected(failing[0], history).splitlines()[4:]
    assert [(re.findall(r"executorch (\S+)", row), row.split(" | ")[-1]) for row in rows] == [
        (["1.0.0"], "passes |"),
        (["1.1.0", "1.3.0"], "**this failure** |"),
        (["1.4.0"], "another failure, at lower |"),
        (["1.5.0"], "passes |"),
    ]


def test_the_range_has_no_mix_but_the_one_reported(history):
    mix = make.stack("1.5.1", name="1.5.1:with:torch:from:1.6.0", lane=None)
    history.add(real := make.failed(), mixed := make.failed(on=mix))
    assert "1.5.1" not in issue.affected(real, history)
    assert "1.5.1" in issue.affected(mixed, history)


def test_the_default_stack_is_the_newest_that_a_user_can_have():
    release = make.stack(day=date(2026, 9, 1))
    mix = make.stack(name="1.5.1:with:torch:from:1.6.0", lane=None, day=release.day)
    own = make.stack(name="/work/bin/python", lane=None, day=date(2026, 10, 1))
    assert default_stack([release, make.nightly(), mix, own]) == "1.6.0"
    assert default_stack([mix, own]) == mix.name
    assert default_stack([own]) is None


def test_the_issue_names_nobody_and_error_text_stays_text(history, monkeypatch):
    monkeypatch.setenv("HOME", "/home/mkowalski")
    monkeypatch.setenv("LOGNAME", "mkowalski")
    message = "no /home/mkowalski/a or /tmp/cache_mkowalski/b\n````\n@everyone <img src=x>"
    text = issue_for(make.failed(message=message), history)
    assert "mkowalski" not in text.body + text.title
    assert (
        "`````text\nno ~/a or /tmp/cache_<user>/b\n````\n@everyone <img src=x>\n`````" in text.body
    )


@pytest.mark.parametrize(
    ("package", "stage", "repository", "heading"),
    [
        ("executorch", Stage.LOWER, "pytorch/executorch", "### Versions"),
        ("torch", Stage.EXPORT, "pytorch/pytorch", "### Error logs"),
        ("coremltools", Stage.LOWER, "apple/coremltools", "## Stack Trace"),
    ],
)
def test_the_owner_gets_its_template_and_a_trimmed_traceback(
    history, package, stage, repository, heading
):
    frames = [
        f'  File "site-packages/{package}/a.py", line {n}, in f\n    f()\n' for n in range(40)
    ]
    own = '  File "harness/probe/steps.py", line 1, in perform\n    step()\n'
    traceback = f"Traceback (most recent call last):\n{own}{''.join(frames)}RuntimeError: it broke"
    text = issue_for(make.failed(stage=stage, traceback=traceback), history)
    assert text.repository == repository
    assert heading in text.body
    assert "line 39," in text.body
    assert "[... 29 frames ...]" in text.body
    assert "harness/" not in text.body


def metadata(root, stack, locked=()):
    packages = pins.required(stack, {p.name: p for p in locked}, [], "")
    text = pins.metadata(Project.find(root), stack, packages)
    return tomllib.loads(re.sub(r"(?m)^# ?(///.*)?", "", text))


def test_only_an_undeclared_pair_needs_overrides(tmp_path):
    release, canary = metadata(tmp_path, make.stack()), metadata(tmp_path, make.canary())
    assert release["dependencies"] == ["executorch==1.6.0", "torch==2.15.0"]
    assert release["tool"]["uv"] == {"exclude-newer": "2026-08-15T23:59:59Z"}
    assert canary["tool"]["uv"]["override-dependencies"] == ["torch==2.16.0"]


def test_a_nightly_is_pinned_by_url_and_a_local_wheel_by_name(tmp_path):
    def package(name, source):
        file = f"{name}-1.0-py3-none-any.whl"
        wheel = Wheel(filename=file, source=source, size=1, contents="", python_files="")
        return Package(name=name, version="1.0", wheel=wheel)

    url = "https://wheels.invalid/torch-1.0-py3-none-any.whl"
    Scratch(tmp_path).write("results/pins/urls/nightly/torch/seen.txt", url)
    locked = [package("torch", "nightly"), package("executorch", "/home/someone/built.whl")]
    found = metadata(tmp_path, make.nightly(), locked)
    assert found["dependencies"] == ["executorch", f"torch @ {url}"]
    assert found["tool"]["uv"]["override-dependencies"] == [f"torch @ {url}"]
    assert found["tool"]["uv"]["sources"] == {"executorch": {"path": locked[1].wheel.filename}}


def test_a_smaller_graph_may_change_only_what_comes_from_the_graph():
    assert alike(make.wrong(operator=""), make.wrong(operator="aten.gelu"))
    assert not alike(make.wrong(), make.wrong(message="wrong shape in output 0 of call 1: [2]"))
    assert not alike(make.failed(message="no aten.sin"), make.failed(message="no aten.cos"))
    assert not alike(make.failed(), make.failed(stage=Stage.SERIALIZE))
    assert not alike(make.failed(), make.outcome())


@pytest.mark.parametrize(
    ("complaint", "same"),
    [
        ("Tensor-likes are not close!\nGreatest absolute difference: 0.4 at", True),
        ("Tensor-likes are not close!\nGreatest absolute difference: 40.0 at", False),
        ("Tensor-likes are not close!\nGreatest absolute difference: nan at", False),
        ("The values for attribute 'shape' do not match", False),
    ],
)
def test_a_script_must_be_wrong_in_the_same_way(complaint, same):
    original = make.wrong(message="wrong values in output 0 of call 1: got 1.5, expected 1, more")
    assert is_reproduced(original, make.wrong(message=complaint, operator="")) is same


def test_only_the_files_of_an_earlier_repro_are_replaced(tmp_path):
    scratch, out = Scratch(tmp_path), tmp_path / "out"
    draft = scratch.write("draft/repro.py", "new").parent
    scratch.write("out/repro.py", "mine")
    with pytest.raises(UsageError, match="neither an empty folder"):
        folder.hand_over(draft, out, tmp_path / "case.py")
    scratch.write(
        "out/summary.json",
        """{"case": "", "flow": "", "stack": "", "fingerprint": "", "script_fingerprint": "",
        "verified": true, "repository": "", "title": "",
        "files": ["repro.py", "edge.txt", "../pyproject.toml"]}""",
    )
    stale, notes = scratch.write("out/edge.txt", ""), scratch.write("out/notes.txt", "")
    with pytest.raises(UsageError, match="would be overwritten"):
        folder.hand_over(draft, out, out / "repro.py")
    folder.hand_over(draft, out, tmp_path / "case.py")
    assert (out / "repro.py").read_text() == "new"
    assert (stale.exists(), notes.exists()) == (False, True)
    assert (tmp_path / "pyproject.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["first"], "name a stack with --stack"),
        (["firts", "--stack", "1.5.1"], "Did you mean first?"),
        (["first", "--stack", "1.5.0..1.5.1"], "takes one stack"),
        (["first", "--out", "cases"], "neither an empty folder"),
    ],
)
def test_bad_usage_is_named(tmp_path, arguments, message):
    scratch = Scratch(tmp_path)
    scratch.cases("one", "@case\ndef first(): ...")
    ran = scratch.harness("repro", *arguments)
    assert (ran.code, message in ran.err) == (2, True), ran.err
