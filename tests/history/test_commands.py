import json
import sys
import tomllib

import pytest

from harness.analysis import KnownFailures
from harness.cli import show
from harness.cli.main import main
from harness.project import BUILTIN
from harness.records import Metrics, Stage, Status
from tests import factories as make

OLD, NEW = make.stack("1.5.1", "2.14.0"), make.stack("1.6.0")


@pytest.fixture
def history(history, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    return history


@pytest.fixture
def harness(monkeypatch, capsys):
    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["harness", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.err if status else printed.out

    return call


def test_diff_groups_by_cause_and_accounts_for_every_cell(history, harness):
    history.add(*(make.outcome(case, on=OLD) for case in "abcde"), make.failed("f", on=OLD))
    history.add(*(make.failed(case, on=NEW, message="`` @all \x1b]0;x") for case in "ab"))
    history.add(make.outcome("c", on=NEW), *make.confirmed(make.outcome("f", on=NEW)))
    history.add(make.failed("d", on=NEW, info=make.info(revision="second")))
    text = harness("diff", "1.5.1", "release")
    assert "6 cells: regressions 2, fixes 1, unchanged 1, edited 1, only before 1" in text
    assert "pytorch/executorch/compare/v1.5.1...v1.6.0" in text
    assert "\x1b" not in text
    assert "``` RuntimeError: `` @all" in harness("diff", "1.5.1", "1.6.0", "--format", "markdown")
    groups = json.loads(harness("diff", "executorch==1.5.1", "1.6.0", "--json"))["groups"]
    summary = [(g["kind"], len(g["changes"]), g["confirmed"]) for g in groups]
    assert summary == [("regression", 2, False), ("fix", 1, True)]


def test_diff_tells_of_a_timing_step_only_if_it_holds(history, harness):
    for case, times in {"held": [1, 1, 1, 5, 5, 5], "spike": [1, 1, 1, 5, 5, 1]}.items():
        for night, time in enumerate(times, 1):
            metrics = Metrics(seconds={"run": time})
            history.add(make.outcome(case, on=make.nightly(night), metrics=metrics))
    document = json.loads(harness("diff", "nightly:2026-08-03", "nightly:2026-08-04", "--json"))
    assert [step["case"] for step in document["slower"]] == ["held"]


def test_diff_takes_the_shortest_of_several_runs(history, harness):
    for night in range(1, 7):
        for digit, time in enumerate([1, 9] if night > 3 else [1]):
            fields = {"id": str(digit) * 32, "metrics": Metrics(seconds={"run": time})}
            history.add(make.outcome(on=make.nightly(night), **fields))
    document = json.loads(harness("diff", "nightly:2026-08-03", "nightly:2026-08-04", "--json"))
    assert document["slower"] == []


def test_show_folds_equal_stacks_and_prints_the_failure(history, harness):
    history.add(*(make.outcome("net[a]", on=make.stack(v)) for v in ("1.4.0", "1.5.0")))
    history.add(make.failed("net[a]", on=NEW, traceback="the frames", log="the log"))
    text = harness("show", "net")
    for part in ("1.4.0 to 1.5.0 (2 stacks)  passed", "failed at lower", "the frames", "the log"):
        assert part in text
    assert len(json.loads(harness("show", "net[a]", "--stack", "1.6.0", "--json"))["outcomes"]) == 1


@pytest.mark.parametrize("note", ["vacuous: all zero", "unjudged: line 3 has no reference"])
def test_show_marks_a_vacuous_pass_whatever_its_note(history, harness, note):
    history.add(make.outcome(vacuous=True, notes=("another", note)))
    text = harness("show", "add")
    assert (text.count("vacuous"), note in text) == (1, True)
    assert json.loads(harness("show", "add", "--json"))["outcomes"][0]["vacuous"] is True


def test_show_begins_with_a_heading_and_lists_a_mix_only_on_request(history, harness):
    mix = make.stack("1.5.1", name="1.5.1:with:torch:from:1.6.0", lane=None)
    history.add(make.outcome(on=NEW), make.failed(on=mix))
    assert harness("show", "add") == "add portable (release, linux-x86_64)\n  1.6.0  passed\n"
    assert "failed at lower" in harness("show", "add", "--stack", mix.name)


@pytest.mark.parametrize("edit", [{"revision": "second"}, {"files": {"model.py": "new"}}])
def test_show_marks_results_from_before_an_edit(history, harness, edit):
    before = make.info(files={"model.py": "old"})
    history.add(*(make.outcome(on=on, info=before) for on in (OLD, NEW, make.canary())))
    history.add(make.failed(flow="xnnpack", on=NEW, info=before))
    history.add(make.outcome(flow="own", on=NEW, info=make.info(revision="with its flow")))
    assert "outdated" not in harness("show", "add")
    history.add(make.outcome(on=NEW, info=make.info(**edit)))
    shown = json.loads(harness("show", "add", "--json"))["outcomes"]
    current = [(one["flow"], one["stack"]) for one in shown if not one["outdated"]]
    assert current == [("own", "1.6.0"), ("portable", "1.6.0")]
    assert "1.6.0  passed  (case edited)" in harness("show", "add")
    assert "passed  (outdated" in harness("show", "add", "--stack", "canary")
    assert "failed at lower  (outdated" in harness("show", "add", "--flow", "xnnpack")


def test_accept_names_the_cells_and_a_suite_hides_no_script(history, harness):
    history.add(*(make.failed(f"a{n}") for n in range(30)))
    history.add(make.failed("try", "script", info=make.info(path="try.py")))
    _, script, suite = harness("accept").splitlines()
    assert script == "  try.py: try script"
    assert suite.startswith("  cases/models.py: a0 portable, a1 portable, ")
    assert suite.endswith(" and 25 more")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("show ad", "did you mean add"),
        ("show add --flow xnpack", "it has portable"),
        ("diff 1.6.0 9.9", "no stack '9.9'"),
        ("diff 1.0..2.0 1.6.0", "several stacks"),
        ("accept -k nothing", "matches"),
        ("diff 1.5.1 1.6.0 --platform mac", "it has linux-x86_64"),
        ("export results/results.db", "not an exported history"),
        ("import results", "no *.jsonl"),
    ],
)
def test_mistakes_are_named(history, harness, arguments, complaint):
    history.add(make.outcome(on=OLD), make.outcome(on=NEW))
    assert complaint in harness(*arguments.split(), status=2)


def test_a_bad_file_does_not_keep_the_others_out(history, harness, tmp_path):
    history.add(make.outcome())
    harness("export", "data/good.jsonl")
    (tmp_path / "data" / "bad.jsonl").write_text("{")
    assert "bad.jsonl" in harness("import", "data", "--db", "new.db", status=2)
    assert "passed" in harness("show", "add", "--db", "new.db")


def test_accepting_a_flow_takes_the_old_files_that_it_made(history, harness, tmp_path):
    (tmp_path / "cases").mkdir()
    flows = ("xnnpack-from-1.5.1", "portable")
    history.add(*(make.failed(flow=flow, on=NEW) for flow in flows))
    harness("accept", "--flow", "xnnpack")
    written = (tmp_path / "cases" / "known.toml").read_text()
    assert [flow in written for flow in flows] == [True, False]


def test_accept_covers_failures_until_their_fix_and_never_errors(history, harness, tmp_path):
    (tmp_path / "cases").mkdir()
    lasting = [make.failed("lasting", on=stack) for stack in (OLD, NEW)]
    error = make.failed("faulty", on=NEW, status=Status.ERROR, stage=Stage.EAGER)
    history.add(*lasting, make.wrong("mended", on=OLD), make.outcome("mended", on=NEW), error)
    assert "Left out 1 error" in harness("accept", "--issue", "a/b#1")
    file = tmp_path / "cases" / "known.toml"
    written = file.read_text()
    assert {entry["error"]: entry["versions"] for entry in tomllib.loads(written)["failure"]} == {
        "Mismatch": "executorch>=1.5.1,<1.6.0, torch>=2.14.0",
        "RuntimeError": "executorch>=1.5.1, torch>=2.14.0",
    }
    assert all(KnownFailures.load(file).accepting(outcome) for outcome in lasting)
    assert "Nothing new" in harness("accept")
    assert file.read_text() == written


def test_accepting_a_builtin_case_writes_into_the_project(history, harness, tmp_path):
    case_file = next((BUILTIN / "cases").rglob("*.py")).relative_to(BUILTIN)
    history.add(make.failed(info=make.info(path=str(case_file))))
    harness("accept")
    assert len(KnownFailures.load(tmp_path / "known.toml").entries) == 1
    assert not (tmp_path / "cases").exists()


def test_accept_leaves_out_the_mix_that_a_bisect_ran_last(history, harness):
    mix = make.stack("1.5.1", name="1.5.1:with:torch:from:1.6.0", lane=None)
    history.add(make.outcome(on=NEW), make.failed(on=mix))
    assert "Nothing new" in harness("accept")
    assert "accepted 1 failure" in harness("accept", "--stack", mix.name)


@pytest.mark.parametrize(
    ("spec", "meant"),
    [
        ("executorch==1.6.0", ["1.6.0"]),
        ("executorch==1.6.0+cpu,torch==2.16", [make.canary().name]),
        ("nightly:2026-08-02..2026-08-09", ["nightly:2026-08-02", "nightly:2026-08-03"]),
        ("nightly:2026-07-01..nightly:2026-08-01", ["nightly:2026-08-01"]),
        ("1.5..release", ["1.6.0"]),
        ("rc", ["rc:1.10.0"]),
        ("rc:1.7", ["rc:1.7.0"]),
        ("1.5.1:with:torch,numpy:from:release", ["1.5.1:with:numpy,torch:from:1.6.0"]),
    ],
)
def test_stored_stacks_are_named_as_for_a_run(history, harness, spec, meant):
    history.add(
        *(make.outcome(on=on) for on in (NEW, make.canary(), *map(make.nightly, (1, 2, 3))))
    )
    for name in ("rc:1.10.0", "rc:1.7.0", "1.5.1:with:numpy,torch:from:1.6.0", "/env/bin/python"):
        history.add(make.outcome(on=make.stack(name=name, key=name, lane=None)))
    shown = json.loads(harness("show", "add", "--stack", spec, "--json"))["outcomes"]
    assert [one["stack"] for one in shown] == meant


@pytest.mark.parametrize("name", ["model.py", "model.tar.gz"])
def test_export_replaces_only_an_export(history, harness, tmp_path, name):
    (tmp_path / name).write_text("import torch")
    assert "left as it is" in harness("export", name, status=2)
    assert (tmp_path / name).read_text() == "import torch"
    (tmp_path / name).unlink()
    harness("export", name)
    history.add(make.outcome())
    harness("export", name)
    assert "1 new" in harness("import", name, "--db", "new.db")


def test_export_of_a_name_holds_each_of_its_locks(history, harness):
    history.add(*(make.outcome(on=on) for on in (OLD, NEW, make.stack("1.6.0", "2.15.0+cpu"))))
    harness("export", "some.jsonl", "--stack", "1.6.0")
    assert "2 new" in harness("import", "some.jsonl", "--db", "new.db")


def test_a_bug_in_the_harness_is_no_verdict_and_shows_no_secret(history, harness, monkeypatch):
    def trip(*_):
        raise ValueError("https://user:hunter2@localhost/simple")

    monkeypatch.setattr(show, "open_history", trip)
    assert "ValueError: https://localhost/simple" in harness("show", "add", status=3)


def test_the_report_knows_what_is_accepted_of_the_builtin_cases(history, harness, tmp_path):
    entry = next(e for e in KnownFailures.load(BUILTIN / "cases/known.toml").entries if e.cases)
    source = next((BUILTIN / "cases").rglob("*.py")).relative_to(BUILTIN)
    facts = {"kind": entry.error, "message": entry.message, "stage": entry.stage}
    on, info = make.stack("0.4.0", "2.5.0"), make.info(path=str(source))
    history.add(make.failed(entry.cases[0], entry.flows[0], on, info=info, **facts))
    harness("report", "--summary", "summary.md")
    assert "1 failing (all accepted)" in (tmp_path / "summary.md").read_text()
