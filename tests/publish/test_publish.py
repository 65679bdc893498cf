import json

import pytest
from markdown_it import MarkdownIt

from harness.analysis import Bisection, ChangeKind, fingerprint
from harness.analysis.bisections import Commit, CommitAnswer, CommitVerdict
from harness.cli import publish as cli
from harness.errors import UsageError
from harness.github import GitHubError
from harness.history import History
from harness.records import Failure, Lane, Status
from tests import factories
from tests.factories import failed, nightly, outcome
from tests.publish.issue_server import BOT, REPOSITORY, IssueServer
from tests.stacks.github_server import json_reply


class Lab:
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
def lab(tmp_path, monkeypatch):
    with IssueServer() as github, History.open(tmp_path / "results/results.db") as history:
        (tmp_path / "pyproject.toml").write_text("")
        monkeypatch.chdir(tmp_path)
        monkeypatch.delenv("GH_TOKEN", raising=False)
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("GITHUB_REPOSITORY", REPOSITORY)
        monkeypatch.setenv("GITHUB_TOKEN", "writer")
        yield Lab(history, github)


def test_what_fails_from_the_first_night_on_is_the_baseline(lab):
    lab.night(add="it broke")
    assert lab.publish() == []
    lab.night(add="it broke", added_later="it never worked")
    assert lab.publish() == []


def test_one_issue_tells_of_all_cells_and_lanes_and_is_not_repeated(lab):
    good = lab.night(add=None, mul=None)
    bad = lab.night(add="it broke", mul="it broke")
    lab.night(lane=Lane.NIGHTLY_EXECUTORCH, div=None)
    lab.night(lane=Lane.NIGHTLY_EXECUTORCH, div="it broke")
    facts = {"kind": ChangeKind.REGRESSION, "before": good, "after": bad, "package": "torch"}
    found = Bisection(id="b", created=factories.now(), case="mul", flow="portable", **facts)
    lab.history.add_bisection(found)
    assert lab.publish() == ["open"]
    for expected in (
        f"Last good: `{good.name}`",
        f"First bad: `{bad.name}`",
        "Package: `torch`",
        f"harness run cases/models.py --flow portable -k mul --stack {good.name} "
        f"--stack {bad.name}",
        "Affected cells (3)",
        "div  portable  since nightly-executorch:",
    ):
        assert expected in lab.issues[0]["body"]
    lab.night(add="it broke", mul="it broke")
    lab.publish()
    assert len(lab.github.writes) == 1


def test_an_issue_waits_for_a_fresh_process(lab):
    lab.night(add=None)
    lab.night(add="it broke", fresh=False)
    assert lab.publish() == []
    lab.night(add="it broke")
    assert lab.publish() == ["open"]


def test_flakes_broken_stacks_and_what_is_over_open_nothing(lab):
    lab.night(flaky=None, brief=None)
    on = lab.night(flaky="sometimes", brief="for one night")
    lab.history.add(outcome("flaky", on=on, fresh=True))
    lab.night(brief=None)
    lab.history.add_run(factories.run(nightly(9), broken=Failure(kind="ImportError", message="no")))
    assert lab.publish() == []


def test_an_accepted_failure_and_a_lane_left_out_open_nothing(lab, tmp_path):
    lab.night(add=None)
    lab.night(add="it broke")
    known, settings = tmp_path / "known.toml", tmp_path / "pyproject.toml"
    known.write_text(
        '[[failure]]\nstage = "lower"\nerror = "RuntimeError"\n'
        'message = "it broke"\ncases = ["add"]'
    )
    assert lab.publish() == []
    known.unlink()
    settings.write_text('[tool.harness.publish]\nlanes = ["release"]')
    assert lab.publish() == []
    settings.write_text("")
    assert lab.publish() == ["open"]


@pytest.mark.parametrize(
    ("versions", "issues"), [(">=1.7.0.dev20260805", []), ("<1.7.0.dev20260805", ["open"])]
)
def test_the_last_night_that_failed_decides_what_is_accepted(lab, tmp_path, versions, issues):
    for message in (None, *["it broke"] * 4):
        lab.night(add=message)
    (tmp_path / "known.toml").write_text(
        f'[[failure]]\nversions = "{versions}"\nstage = "lower"\nerror = "RuntimeError"\n'
        'message = "it broke"\ncases = ["add"]'
    )
    assert lab.publish() == issues


def test_a_case_that_is_edited_to_pass_closes_nothing(lab):
    lab.opened()
    lab.history.add(
        *factories.confirmed(outcome(on=lab.night(), info=factories.info(revision="bent")))
    )
    assert lab.publish() == ["open"]


def test_it_is_closed_only_after_confirmed_passes_wherever_it_failed(lab):
    other = Lane.NIGHTLY_EXECUTORCH
    lab.night(add=None, mul=None)
    lab.night(add="it broke", mul="it broke")
    lab.night(lane=other, add="it broke")
    assert lab.publish() == ["open"]
    lab.night(add=None)  # The shard with `mul` is lost.
    lab.night(lane=other, add=None)
    assert lab.publish() == ["open"]
    lab.history.add(outcome("mul", on=lab.night(), status=Status.SKIPPED, fresh=True))
    lab.night(mul="hidden by another failure")
    passed = lab.night(mul=None, fresh=False)
    assert lab.publish(max_new=0) == ["open"]
    lab.night(mul=None)
    assert lab.publish() == lab.publish() == ["closed"]
    (comment,) = lab.issues[0]["comments"]
    assert f"all passed by {passed.name}" in comment


def test_another_lane_that_still_fails_keeps_it_open(lab):
    lab.night(lane=Lane.NIGHTLY_EXECUTORCH, add="it broke")
    lab.opened()
    lab.night(add=None)
    assert lab.publish() == ["open"]


def test_it_is_reopened_when_it_returns_and_keeps_what_people_wrote(lab):
    lab.closed()
    lab.issues[0]["body"] = f"A note.\r\n{lab.issues[0]['body']}"
    again = lab.night(add="it broke")
    assert lab.publish() == ["open"]
    assert f"First bad: `{again.name}`" in lab.issues[0]["comments"][-1]
    lab.night(add=None)
    assert lab.publish() == ["closed"]
    assert lab.issues[0]["body"].startswith("A note.")


@pytest.mark.parametrize("person", ["someone", BOT], ids=["another", "the token's owner"])
def test_what_a_person_closed_stays_closed(lab, person):
    lab.opened()
    lab.github.set_state(1, "closed", person)
    for message in ("it broke", None, "it broke"):
        lab.night(add=message)
        assert lab.publish() == ["closed"]
    assert len(lab.github.writes) == 1


def test_what_a_person_reopened_is_theirs(lab):
    lab.closed()
    lab.github.set_state(1, "open")
    assert lab.publish() == ["open"]
    lab.github.set_state(1, "closed")
    lab.night(add="it broke")
    assert lab.publish() == ["closed"]


def test_the_cap_takes_the_widest_and_leaves_the_rest_for_later(lab, capsys):
    lab.night(a=None, b=None, c=None)
    lab.night(a="narrow", b="wide", c="wide")
    assert lab.publish(max_new=1) == ["open"]
    assert "wide" in lab.issues[0]["title"]
    assert "Over the cap" in capsys.readouterr().out
    assert lab.publish(max_new=1) == ["open", "open"]


def test_a_dry_run_needs_no_token_and_writes_nothing(lab, capsys, monkeypatch):
    lab.night(add=None)
    lab.night(add="it broke")
    monkeypatch.delenv("GITHUB_TOKEN")
    lab.publish(dry_run=True, json=True)
    (action,) = json.loads(capsys.readouterr().out)["actions"]
    assert (action["action"], action["issue"], lab.github.writes) == ("open", None, [])
    with pytest.raises(UsageError, match="GITHUB_TOKEN"):
        lab.publish()
    with pytest.raises(UsageError, match="OWNER/NAME"):
        lab.publish(repository="example/..", dry_run=True)


def test_its_issue_is_found_on_a_later_page_and_without_the_label(lab):
    lab.github.keeps_labels = False
    lab.opened()
    for _ in range(120):
        lab.github.add(None, BOT)
    assert len(lab.publish()) == 121


def test_a_pasted_mark_does_not_pass_for_its_issue(lab):
    lab.opened()
    body = lab.issues.pop()["body"]
    lab.github.add(body)
    lab.github.add(body, BOT, ["export-regression"], pull_request={})
    assert len(lab.publish()) == 3


def test_an_issue_outlasts_a_new_way_of_making_fingerprints(lab):
    lab.opened()
    issue = lab.issues[0]
    issue["body"] = issue["body"].replace(fingerprint(failed()), "0" * 12)
    assert lab.publish() == ["open"]
    lab.night(add=None)
    assert lab.publish() == ["closed"]


def test_it_waits_when_throttled_and_opens_nothing_without_the_listing(lab):
    lab.night(add=None)
    lab.night(add="it broke")
    lab.github.fail("/issues", json_reply({"message": "Issues are disabled"}, 410), times=1)
    with pytest.raises(GitHubError, match="Issues are disabled"):
        lab.publish()
    assert lab.issues == []
    lab.github.fail("/issues", json_reply({}, 429, {"retry-after": "0"}), times=2)
    assert lab.publish() == ["open"]


@pytest.mark.parametrize("padding", ["", "`" * 40_000, "\n    line" * 20_000], ids=len)
def test_text_from_a_stack_stays_text_and_fits(lab, padding):
    nasty = "@PING ``` #1 <PING>\n```\n# PING\n~~~\n[PING](x) | `"
    info = factories.info(path=nasty)
    frames = f'Traceback:\n  File "x.py", line 1\n    {nasty}\n    ```{padding}'
    stacks = [nightly(n, name=f"{n}{nasty}", versions={"torch": f"{n}{nasty}"}) for n in (1, 2, 3)]
    cases = [f"{nasty}{number}" for number in range(300)]
    trouble = {"message": nasty + padding[:500], "traceback": frames, "operator": "aten.add"}
    lab.history.add(*(outcome(case, nasty, stacks[0], info=info) for case in cases))
    lab.history.add(
        *factories.confirmed(*(failed(c, nasty, stacks[1], info=info, **trouble) for c in cases))
    )
    facts = {"kind": ChangeKind.REGRESSION, "before": stacks[0], "after": stacks[1]}
    ends = {"first": nasty, "last": nasty, "count": 1, "carrier": nasty}
    commit = Commit(nasty, f"Titled {nasty} (#5)", (nasty,))
    facts["commits"] = CommitAnswer(
        package="torch", verdict=CommitVerdict.COMMIT, commit=commit, suspects=(commit,), **ends
    )
    lab.history.add_bisection(
        Bisection(
            id="b", created=factories.now(), case=cases[0], flow=nasty, package="torch", **facts
        )
    )
    assert lab.publish() == ["open"]
    lab.history.add(
        *factories.confirmed(*(outcome(case, nasty, stacks[2], info=info) for case in cases))
    )
    assert lab.publish() == ["closed"]
    (issue,) = lab.issues
    assert "Titled" in issue["body"]
    assert not set("@#\n") & set(issue["title"])
    for text in (issue["body"], *issue["comments"]):
        tokens = [t for block in MarkdownIt().parse(text) for t in block.children or [block]]
        live = [token.content for token in tokens if token.type not in ("fence", "code_inline")]
        assert "PING" in text
        assert "PING" not in "".join(live)
    assert issue["body"].endswith("it stays closed.\n")
