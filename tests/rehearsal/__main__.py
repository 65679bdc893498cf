"""Plays nightly.yml through six nights: `nox -s rehearsal [-- FOLDER]`.

With FOLDER, the remote, the jobs' folders and the sites are left there.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

from harness.analysis import ChangeKind, settle_cells
from harness.digests import digest
from harness.history import History
from harness.project import Project
from harness.stacks import Stacks
from tests.publish.issue_server import REPOSITORY, IssueServer
from tests.rehearsal.actions import Player
from tests.rehearsal.nightlies import UNIMPORTABLE, WRONG_SIGMOID, NightlyBuilder, stack_name
from tests.rehearsal.remote import make_remote
from tests.report.histories import Page
from tests.stacks.git_repository import git
from tests.stacks.index_server import IndexServer

FIRST, TWIN, LOST, BROKEN, BUGGY, FIXED = (date(2026, 11, day) for day in range(9, 15))
UPSTREAM = "https://github.com/pytorch/executorch"
GATE, SUM = ("gate", "xnnpack"), ("total", "xnnpack")
CASES = """\
import torch

from harness import Case, case


class Total(torch.nn.Module):
    def forward(self, x):
        return x + x


@case(flows=["xnnpack"])
def gate() -> Case:
    return Case(torch.nn.Sigmoid(), (torch.randn(8),))


@case(flows=["xnnpack"])
def total() -> Case:
    return Case(Total(), (torch.randn(8),))


class Branch(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@case(flows=["xnnpack"])
def never() -> Case:
    return Case(Branch(), (torch.randn(8),))
"""


class Rehearsal:
    def __init__(self, folder, index, github):
        self.folder, self.github = folder, github
        self.project = folder / "project"
        (self.project / "cases").mkdir(parents=True)
        (self.project / "cases" / "models.py").write_text(CASES)
        self.builder = NightlyBuilder(folder / "wheels", index, github)
        self.variables = {
            "HARNESS_NIGHTLY_INDEX": index.nightly,
            "GITHUB_API_URL": github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            # The loopback index has no torch, so it is the release's, from the package index.
            "HARNESS_CPU_WHEELS": "0",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{self.builder.repository.folder.as_uri()}.insteadOf",
            "GIT_CONFIG_VALUE_0": UPSTREAM,
        }
        self.harness(self.project, "init")
        self.remote = make_remote(folder / "remote.git", self.project)

    def play(self, workflow, name, inputs, **options):
        caller, folder = self.project / ".github" / "workflows" / workflow, self.folder / name
        return Player(
            caller, self.remote, folder, self.github, self.variables, inputs, **options
        ).play()

    def night(self, day, shards=1, lost=(), public=True):
        print(f"\n===== {day} =====", flush=True)
        inputs = {"stacks": "nightly-executorch", "shards": str(shards)}
        played = self.play("nightly.yml", str(day), inputs, lost=lost, public=public)
        print(played.summary)
        assert (bool(played.site), bool(played.kept_site)) == (public, not public)
        site = played.site or played.kept_site
        played.front, played.badge = (
            Page(site / "index.html").text,
            (site / "badge.svg").read_text(),
        )
        played.feed = (site / "feed.xml").read_text()
        return played

    def harness(self, project, *arguments):
        command = [sys.executable, "-m", "harness", *arguments]
        subprocess.run(command, cwd=project, env=os.environ | self.variables, check=True)

    def remove_environments(self):
        """A stack is found by its lock, which is in the folder of the job that planned it."""
        for day in (FIRST, TWIN, LOST, BROKEN, BUGGY, FIXED):
            for project in self.folder.glob(f"{day}/plan-*/work"):
                self.harness(project, "stacks", "remove", stack_name(day))
        store = Stacks(Project.find()).store
        at_commits = f"{stack_name(FIRST)[:-2]}*:at:*"
        store.remove([e for e in store.entries() if fnmatch(e.manifest().name, at_commits)])
        shutil.rmtree(store.root / "sources" / digest(UPSTREAM), ignore_errors=True)


def play(stage):
    publish, issues = stage.builder.publish, stage.github.issues

    publish(FIRST, "first")
    played = stage.night(FIRST, shards=2, public=False)
    assert (played.faults, issues) == ([], [])
    assert len(json.loads(played.jobs["plan"]["outputs"]["jobs"])) == 2
    assert "1 failing (all accepted)" in played.front
    assert "no new failures" in played.badge

    publish(TWIN, "first")
    assert (stage.night(TWIN).faults, issues) == ([], [])

    publish(LOST, "first")
    played = stage.night(LOST, lost=["run-*"])
    assert (played.faults, issues) == ([("save", 3)], [])
    assert f"No results: `{stack_name(LOST)}, shard 1/1" in played.summary
    for text in (played.front, played.feed, played.summary):
        assert "No results for that night: its job was lost." in text
    assert "no results" in played.badge

    publish(BROKEN, "broken", UNIMPORTABLE)
    assert (stage.night(BROKEN).faults, issues) == ([("run", 3)], [])

    publish(BUGGY, "buggy", WRONG_SIGMOID)
    assert stage.night(BUGGY).faults == [("run", 1)]
    assert [issue["state"] for issue in issues] == ["open"]
    for expected in (
        # The bisect runs the cell on the night that was lost.
        f"Last good: `{stack_name(LOST)}`",
        f"First bad: `{stack_name(BUGGY)}`",
        "Package: `executorch`",
        "executorch/compare/{first}...{buggy}".format_map(stage.builder.commits),
        f"Commit: `{stage.builder.planted[WRONG_SIGMOID][:10]}` `Tidy up for @someone (#101)`",
        "harness run cases/models.py --flow xnnpack -k gate",
    ):
        assert expected in issues[0]["body"], f"{expected} is not in:\n{issues[0]['body']}"

    publish(FIXED, "fixed")
    played = stage.night(FIXED)
    assert played.faults == []
    assert [(issue["state"], len(issue["comments"])) for issue in issues] == [("closed", 1)]
    pages = "".join(page.read_text() for page in played.site.rglob("*.html"))
    assert all(str(day) in pages for day in (FIRST, TWIN, LOST, BROKEN, BUGGY, FIXED))


def bisect_by_hand(stage):
    inputs = {"cases": "gate", "from": stack_name(BUGGY), "to": stack_name(FIXED)}
    played = stage.play("bisect.yml", "by-hand", inputs)
    assert played.faults == []
    assert f"First good: `{stack_name(FIXED)}`" in played.summary


def check_history(stage):
    """As anyone gets it from the data branch."""
    stage.harness(stage.project, "nightly", "load")
    with History.open(stage.project / "results" / "results.db") as history:
        stacks = {stack.day: stack for stack in history.stacks() if stack.lane}
        verdicts = {day: settle_cells(history.outcomes(stack)) for day, stack in stacks.items()}
        assert {
            day: {
                cell: verdict.outcome.status
                for cell, verdict in cells.items()
                if cell in (GATE, SUM)
            }
            for day, cells in verdicts.items()
        } == {
            FIRST: {GATE: "passed", SUM: "passed"},
            TWIN: {GATE: "passed", SUM: "passed"},
            LOST: {GATE: "passed"},
            BROKEN: {},
            BUGGY: {GATE: "failed", SUM: "passed"},
            FIXED: {GATE: "passed", SUM: "passed"},
        }
        assert {run.shard for run in history.runs(stacks[FIRST])} == {(1, 2), (2, 2)}
        assert verdicts[TWIN][SUM].outcome.reused_from == stack_name(FIRST)
        assert all(run.broken for run in history.runs(stacks[BROKEN]))
        assert all(verdicts[day][GATE].confirmed for day in (BUGGY, FIXED))
        assert [
            (b.case, b.kind, b.before.day, b.after.day, b.untested, b.package)
            for b in history.bisections()
        ] == [
            ("gate", ChangeKind.REGRESSION, LOST, BUGGY, (stack_name(BROKEN),), "executorch"),
            ("gate", ChangeKind.FIX, BUGGY, FIXED, (), "executorch"),
        ]
    assert git(stage.remote, "log", "--diff-filter=a", "--oneline", "harness-data") == ""


def main():
    with (
        tempfile.TemporaryDirectory(prefix="rehearsal-") as scratch,
        IndexServer() as index,
        IssueServer() as github,
    ):
        stage = Rehearsal(Path([*sys.argv[1:], scratch][0]).resolve(), index, github)
        try:
            play(stage)
            bisect_by_hand(stage)
            check_history(stage)
        finally:
            stage.remove_environments()
        print(f"\n{github.issues[0]['title']}\n\n{github.issues[0]['body']}")
        print(*github.issues[0]["comments"])
    print("The rehearsal ended as it should.")


if __name__ == "__main__":
    main()
