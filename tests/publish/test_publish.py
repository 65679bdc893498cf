import json

import pytest
from markdown_it import MarkdownIt

from harness.analysis import Bisection, ChangeKind, fingerprint
from harness.analysis.bisections import Commit, CommitAnswer, CommitVerdict
from harness.cli import publish as cli
from harness.errors import UsageError
from harness.github import GitHubError
from harness.records import Failure, Lane, Status
from tests import factories
from tests.factories import failed, nightly, outcome
from tests.publish.issue_server import BOT, REPOSITORY, IssueServer
from tests.stacks.github_server import json_reply


class PublishingProject:
    def __init__(self, history, github):
        self.history, self.github = history, github
        self.issues = github.issues
        self.nights = 0

    def night(self, fresh=True, lane=Lane.NIGHTLY, **cases):
        """Each case passes (None) or fails with a message."""
        self.nights += 1
        on = nightly(self.nights, lane)
        for case, message in cases.items():
            run = outcome(case, on=on) if message is None else failed(case, on=on, message=message)
            self.history.add(*factories.confirmed(run) if fresh else [run])
        return on

    def publish(self, **options):
        """The issues' states afterwards."""
        cli.command(**options)
        return [issue["state"] for issue in self.issues]

    def opened(self):
        self.night(add=None)
        self.night(add="it broke")
        assert self.publish() == ["open"]

    def closed(self):
        self.opened()
        self.night(add=None)
        assert self.publish() == ["closed"]


@pytest.fixture
def project(history, tmp_path, monkeypatch):
    with IssueServer() as github:
        (tmp_path / "pyproject.toml").write_text("")
        monkeypatch.chdir(tmp_path)
        monkeypatch.delenv("GH_TOKEN", raising=False)
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("GITHUB_REPOSITORY", REPOSITORY)
        monkeypatch.setenv("GITHUB_TOKEN", "writer")
        yield PublishingProject(history, github)


def test_what_fails_from_the_first_night_on_is_the_baseline(project):
    project.night(add="it broke")
    assert project.publish() == []
    project.night(add="it broke", added_later="it never worked")
    assert project.publish() == []


def test_one_issue_tells_of_all_cells_and_lanes_and_is_not_repeated(project):
    good = project.night(add=None, mul=None)
    bad = project.night(add="it broke", mul="it broke")
    project.night(lane=Lane.NIGHTLY_EXECUTORCH, div=None)
    project.night(lane=Lane.NIGHTLY_EXECUTORCH, div="it broke")
    facts = {"kind": ChangeKind.REGRESSION, "before": good, "after": bad, "package": "torch"}
    found = Bisection(id="b", created=factories.now(), case="mul", flow="portable", **facts)
    project.history.add_bisection(found)
    assert project.publish() == ["open"]
    for expected in (
        f"Last good: `{good.name}`",
        f"First bad: `{bad.name}`",
        "Package: `torch`",
        f"harness run cases/models.py --flow portable -k mul --stack {good.name} "
        f"--stack {bad.name}",
        "Affected cells (3)",
        "div  portable  since nightly-executorch:",
    ):
        assert expected in project.issues[0]["body"]
    project.night(add="it broke", mul="it broke")
    project.publish()
    assert len(project.github.writes) == 1


def test_an_issue_waits_for_a_fresh_process(project):
    project.night(add=None)
    project.night(add="it broke", fresh=False)
    assert project.publish() == []
    project.night(add="it broke")
    assert project.publish() == ["open"]


def test_flakes_broken_stacks_and_what_is_over_open_nothing(project):
    project.night(flaky=None, brief=None)
    on = project.night(flaky="sometimes", brief="for one night")
    project.history.add(outcome("flaky", on=on, fresh=True))
    project.night(brief=None)
    project.history.add_run(
        factories.run(nightly(9), broken=Failure(kind="ImportError", message="no"))
    )
    assert project.publish() == []


def test_an_accepted_failure_and_a_lane_left_out_open_nothing(project, tmp_path):
    project.night(add=None)
    project.night(add="it broke")
    known, settings = tmp_path / "known.toml", tmp_path / "pyproject.toml"
    known.write_text(
        '[[failure]]\nstage = "lower"\nerror = "RuntimeError"\n'
        'message = "it broke"\ncases = ["add"]'
    )
    assert project.publish() == []
    known.unlink()
    settings.write_text('[tool.harness.publish]\nlanes = ["release"]')
    assert project.publish() == []
    settings.write_text("")
    assert project.publish() == ["open"]


@pytest.mark.parametrize(
    ("versions", "issues"), [(">=1.7.0.dev20260805", []), ("<1.7.0.dev20260805", ["open"])]
)
def test_the_last_night_that_failed_decides_what_is_accepted(project, tmp_path, versions, issues):
    for message in (None, *["it broke"] * 4):
        project.night(add=message)
    (tmp_path / "known.toml").write_text(
        f'[[failure]]\nversions = "{versions}"\nstage = "lower"\nerror = "RuntimeError"\n'
        'message = "it broke"\ncases = ["add"]'
    )
    assert project.publish() == issues


def test_a_case_that_is_edited_to_pass_closes_nothing(project):
    project.opened()
    project.history.add(
        *factories.confirmed(outcome(on=project.night(), info=factories.info(revision="bent")))
    )
    assert project.publish() == ["open"]


def test_it_is_closed_only_after_confirmed_passes_wherever_it_failed(project):
    other = Lane.NIGHTLY_EXECUTORCH
    project.night(add=None, mul=None)
    project.night(add="it broke", mul="it broke")
    project.night(lane=other, add="it broke")
    assert project.publish() == ["open"]
    project.night(add=None)  # The shard with `mul` is lost.
    project.night(lane=other, add=None)
    assert project.publish() == ["open"]
    project.history.add(outcome("mul", on=project.night(), status=Status.SKIPPED, fresh=True))
    project.night(mul="hidden by another failure")
    passed = project.night(mul=None, fresh=False)
    assert project.publish(max_new=0) == ["open"]
    project.night(mul=None)
    assert project.publish() == project.publish() == ["closed"]
    (comment,) = project.issues[0]["comments"]
    assert f"all passed by {passed.name}" in comment


def test_another_lane_that_still_fails_keeps_it_open(project):
    project.night(lane=Lane.NIGHTLY_EXECUTORCH, add="it broke")
    project.opened()
    project.night(add=None)
    assert project.publish() == ["open"]


def test_it_is_reopened_when_it_returns_and_keeps_what_people_wrote(project):
    project.closed()
    project.issues[0]["body"] = f"A note.\r\n{project.issues[0]['body']}"
    again = project.night(add="it broke")
    assert project.publish() == ["open"]
    assert f"First bad: `{again.name}`" in project.issues[0]["comments"][-1]
    project.night(add=None)
    assert project.publish() == ["closed"]
    assert project.issues[0]["body"].startswith("A note.")


@pytest.mark.parametrize("person", ["someone", BOT], ids=["another", "the token's owner"])
def test_what_a_person_closed_stays_closed(project, person):
    project.opened()
    project.github.set_state(1, "closed", person)
    for message in ("it broke", None, "it broke"):
        project.night(add=message)
        assert project.publish() == ["closed"]
    assert len(project.github.writes) == 1


def test_what_a_person_reopened_is_theirs(project):
    project.closed()
    project.github.set_state(1, "open")
    assert project.publish() == ["open"]
    project.github.set_state(1, "closed")
    project.night(add="it broke")
    assert project.publish() == ["closed"]


def test_the_cap_takes_the_widest_and_leaves_the_rest_for_later(project, capsys):
    project.night(a=None, b=None, c=None)
    project.night(a="narrow", b="wide", c="wide")
    assert project.publish(max_new=1) == ["open"]
    assert "wide" in project.issues[0]["title"]
    assert "Over the cap" in capsys.readouterr().out
    assert project.publish(max_new=1) == ["open", "open"]


def test_a_dry_run_needs_no_token_and_writes_nothing(project, capsys, monkeypatch):
    project.night(add=None)
    project.night(add="it broke")
    monkeypatch.delenv("GITHUB_TOKEN")
    project.publish(dry_run=True, json=True)
    (action,) = json.loads(capsys.readouterr().out)["actions"]
    assert (action["action"], action["issue"], project.github.writes) == ("open", None, [])
    with pytest.raises(UsageError, match="GITHUB_TOKEN"):
        project.publish()
    with pytest.raises(UsageError, match="OWNER/NAME"):
        project.publish(repository="example/..", dry_run=True)


def test_its_issue_is_found_on_a_later_page_and_without_the_label(project):
    project.github.keeps_labels = False
    project.opened()
    for _ in range(120):
        project.github.add(None, BOT)
    assert len(project.publish()) == 121


def test_a_pasted_mark_does_not_pass_for_its_issue(project):
    project.opened()
    body = project.issues.pop()["body"]
    project.github.add(body)
    project.github.add(body, BOT, ["export-regression"], pull_request={})
    assert len(project.publish()) == 3


def test_an_issue_outlasts_a_new_way_of_making_fingerprints(project):
    project.opened()
    issue = project.issues[0]
    issue["body"] = issue["body"].replace(fingerprint(failed()), "0" * 12)
    assert project.publish() == ["open"]
    project.night(add=None)
    assert project.publish() == ["closed"]


def test_it_waits_when_throttled_and_opens_nothing_without_the_listing(project):
    project.night(add=None)
    project.night(add="it broke")
    project.github.fail("/issues", json_reply({"message": "Issues are disabled"}, 410), times=1)
    with pytest.raises(GitHubError, match="Issues are disabled"):
        project.publish()
    assert project.issues == []
    project.github.fail("/issues", json_reply({}, 429, {"retry-after": "0"}), times=2)
    assert project.publish() == ["open"]


@pytest.mark.parametrize("padding", ["", "`" * 40_000, "\n    line" * 20_000], ids=len)
def test_text_from_a_stack_stays_text_and_fits(project, padding):
    nasty = "@PING ``` #1 <PING>\n```\n# PING\n~~~\n[PING](x) | `"
    info = factories.info(path=nasty)
    frames = f'Traceback:\n  File "x.py", line 1\n    {nasty}\n    ```{padding}'
    stacks = [nightly(n, name=f"{n}{nasty}", versions={"torch": f"{n}{nasty}"}) for n in (1, 2, 3)]
    cases = [f"{nasty}{number}" for number in range(300)]
    trouble = {"message": nasty + padding[:500], "traceback": frames, "operator": "aten.add"}
    project.history.add(*(outcome(case, nasty, stacks[0], info=info) for case in cases))
    project.history.add(
        *factories.confirmed(*(failed(c, nasty, stacks[1], info=info, **trouble) for c in cases))
    )
    facts = {"kind": ChangeKind.REGRESSION, "before": stacks[0], "after": stacks[1]}
    ends = {"first": nasty, "last": nasty, "count": 1, "carrier": nasty}
    commit = Commit(nasty, f"Titled {nasty} (#5)", (nasty,))
    facts["commits"] = CommitAnswer(
        package="torch", verdict=CommitVerdict.COMMIT, commit=commit, suspects=(commit,), **ends
    )
    project.history.add_bisection(
        Bisection(
            id="b", created=factories.now(), case=cases[0], flow=nasty, package="torch", **facts
        )
    )
    assert project.publish() == ["open"]
    project.history.add(
        *factories.confirmed(*(outcome(case, nasty, stacks[2], info=info) for case in cases))
    )
    assert project.publish() == ["closed"]
    (issue,) = project.issues
    assert "Titled" in issue["body"]
    assert not set("@#\n") & set(issue["title"])
    for text in (issue["body"], *issue["comments"]):
        tokens = [t for block in MarkdownIt().parse(text) for t in block.children or [block]]
        live = [token.content for token in tokens if token.type not in ("fence", "code_inline")]
        assert "PING" in text
        assert "PING" not in "".join(live)
    assert issue["body"].endswith("it stays closed.\n")
