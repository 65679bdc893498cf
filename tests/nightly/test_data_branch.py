import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import pytest
import typer

from harness.cli import nightly as cli
from harness.errors import IncompleteError, UsageError
from harness.history import History
from harness.nightly import archives
from harness.nightly.branch import BranchHead, DataBranch
from tests.factories import failed, nightly, outcome, run, stack
from tests.rehearsal.remote import make_remote
from tests.report.histories import Page, render
from tests.stacks.git_repository import git

COMMIT = "pins/commits/abc1234.txt"
PROGRAM = "programs/1.6.0/net[a%3Ab].xnnpack.pte"
CALLS = PROGRAM.replace(".pte", ".calls")


class Team:
    def __init__(self, folder):
        self.folder, self.archives = folder, folder / "archives"
        self.archives.mkdir()
        (folder / "main").mkdir()
        (folder / "main/pyproject.toml").write_text("")
        self.remote = make_remote(folder / "remote.git", folder / "main")

    def job(self, name, *outcomes, files=(), load=False):
        """Leaves its archive among the others."""
        root = self.checkout(name)
        with chdir(root):
            if load:
                cli.load()
            with History.open(root / "results/results.db") as history:
                history.add(*outcomes)
                history.add_run(run(outcomes[0].stack, cells=len(outcomes)))
            for path, content in dict(files).items():
                (root / "results" / path).parent.mkdir(parents=True, exist_ok=True)
                (root / "results" / path).write_bytes(content)
            cli.pack(self.archives / f"{name}.zip")
        return self.archives / f"{name}.zip"

    def checkout(self, name):
        git(self.folder, "clone", "--quiet", "--single-branch", self.remote, name)
        return self.folder / name

    def save(self, **options):
        with chdir(self.folder / "main"), pytest.raises(typer.Exit) as ended:
            cli.save(self.archives, **options)
        return ended.value.exit_code

    def loaded(self, **options):
        with chdir(self.folder / "main"):
            cli.load(**options)
        with History.open(self.folder / "main/results/results.db") as history:
            return history.outcomes()

    def paths(self):
        return git(self.remote, "ls-tree", "-r", "--name-only", "harness-data").split()


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


def test_outcomes_pins_and_programs_travel_and_are_added_once(team):
    first, second = failed(on=nightly(1), log="é\r\n"), outcome(on=nightly(2))
    files = {COMMIT: b"abcdef0\n", PROGRAM: b"\0\r\n\xff", CALLS: b"calls"}
    team.job("one", first, files=files, load=True)
    assert team.save() == team.save() == 0
    assert git(team.remote, "rev-list", "--count", "harness-data") == "1\n"
    with zipfile.ZipFile(team.job("two", second, load=True)) as archive:
        assert archive.namelist() == ["outcomes.jsonl"]
        assert first.id.encode() not in archive.read("outcomes.jsonl")
    assert team.save() == 0
    assert team.loaded() == [first, second]
    assert {path: (team.folder / "main/results" / path).read_bytes() for path in files} == files


def test_a_run_that_pushes_in_between_loses_nothing_and_is_not_overwritten(team, monkeypatch):
    branch, commit = DataBranch(team.folder / "main", "harness-data"), BranchHead.commit
    ours, theirs = team.folder / "ours", team.folder / "theirs"
    ours.write_text("ours")
    theirs.write_text("theirs")

    def overtaken(snapshot, *arguments):
        monkeypatch.setattr(BranchHead, "commit", commit)
        branch.add({"both": theirs, "theirs": theirs}, "First")
        return commit(snapshot, *arguments)

    monkeypatch.setattr(BranchHead, "commit", overtaken)
    assert branch.add({"both": ours, "ours": ours}, "Second") == 1
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda name: branch.add({name: ours}, name), "abc")) == [1, 1, 1]
    assert team.paths() == ["FORMAT-1.md", "a", "b", "both", "c", "ours", "theirs"]
    assert git(team.remote, "show", "harness-data:both") == "theirs"


def test_only_recent_nights_are_fetched_but_every_release(team):
    old = outcome(on=stack("0.4.0", day=nightly(-300).day))
    team.job("one", old, outcome(on=stack()), *(outcome(on=nightly(n)) for n in range(1, 5)))
    team.save()
    names = [found.stack.name for found in team.loaded(nights=2)]
    assert names == ["0.4.0", "1.6.0", "nightly:2026-08-03", "nightly:2026-08-04"]
    with DataBranch(team.folder / "main", "harness-data").snapshot() as snapshot:
        snapshot.check_out(["history/release"])
        objects = git(snapshot.folder, "rev-list", "--objects", "--missing=print", "HEAD")
        assert objects.count("?") == 4


def test_lost_and_damaged_archives_are_listed_and_the_rest_is_saved(team, capsys):
    good = outcome(on=nightly(1))
    content = team.job("good", good).read_bytes()
    for name, damaged in {"head": content[:-40], "tail": content[40:], "empty": b""}.items():
        (team.archives / f"{name}.zip").write_bytes(damaged)
    with zipfile.ZipFile(team.archives / "cut.zip", "w") as archive:
        archive.writestr("outcomes.jsonl", '{"type":"export-harness-history","version":1}\n')
    ids = ("good", "cut", "lost")
    jobs = [
        {"id": i, "stack": nightly(1).name, "shard": f"{n}/3", "macos": False}
        for n, i in enumerate(ids, 1)
    ]
    assert team.save(expect=json.dumps(jobs)) == 3
    summary = capsys.readouterr().out
    assert [f"shard {n}/3" in summary for n in (1, 2, 3)] == [False, True, True]
    assert summary.count("Refused") == 4
    assert team.loaded() == [good]


def one_job(name, macos):
    return json.dumps([{"id": "x", "stack": name, "shard": "1/1", "macos": macos}])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"expect": one_job("nightly:2026-08-02", macos=True)},
            "on macos-arm64 nightly:2026-08-02 No results for that night: its job was lost.",
        ),
        (
            {"expect": one_job("1.7.0", macos=False)},
            "release 1.7.0 No results for that stack: its job was lost.",
        ),
        ({"planned": "release"}, "it could not be planned: the plan job failed"),
    ],
)
def test_what_a_night_was_meant_to_run_reaches_the_site(team, options, expected):
    team.job("earlier", outcome(on=nightly(1)), outcome(on=stack()))
    assert team.save(**options) == 3
    team.loaded()
    site = render(team.folder / "main", [])
    assert expected in Page(site / "index.html").text
    assert "no results" in (site / "badge.svg").read_text()


def test_an_archive_adds_only_what_belongs_on_the_branch(team, capsys):
    lock = {"format": 1, "name": "1.0.0", "day": "2026-01-01", "platform": "p", "python": "3"}
    lock["packages"] = []
    unwanted = {
        "../escaped": "x",
        "pins/commits/../../.git/config": "abcdef0\n",
        "pins/commits/.gitattributes.txt": "abcdef0\n",
        ".github/workflows/x.yml": "x",
        "FORMAT-1.md": "x",
        "history/nightly/2026-08-01/raw.jsonl": "x",
        "pins/commits/a\n::error::b.txt": "abcdef0\n",
        COMMIT: "@someone\n",
        "pins/urls/nightly/torch/1.txt": b"\xff",
        "pins/locks/p-py3/1.0.0/1.json": "{",
        "pins/locks/p-py3/1.6.0/1.json": json.dumps(lock),
        "pins/locks/p-py3/nightly%3Ax/1.json": json.dumps(lock | {"name": "nightly:x"}),
        "programs/1.x.y/net.pte": "x",
    }
    with zipfile.ZipFile(team.job("one", outcome(on=stack("1.6.0", name="../.."))), "a") as archive:
        for path, content in unwanted.items():
            archive.writestr(path, content)
    assert team.save() == 3
    summary = capsys.readouterr().out
    assert summary.count("\n- Refused") == len(unwanted)
    assert "\n::" not in summary
    folders = [path.rpartition("/")[0] for path in team.paths()]
    assert folders == ["", "history/release/2026-08-01"]


def test_sizes_are_bounded(team, monkeypatch, capsys):
    monkeypatch.setattr(archives, "_LARGEST_ARCHIVE", 100_000)
    monkeypatch.setattr(archives, "_LARGEST_FILE", 10_000)
    wordy = failed(on=nightly(1), log="x" * 20_000)
    team.job("wordy", wordy, files={PROGRAM: b"x" * 20_000, CALLS: b"of no use alone"})
    team.job("swollen", failed(on=nightly(2), log="x" * 200_000))
    assert team.save() == 3
    assert capsys.readouterr().out.count("Refused") == 2
    assert [path.rpartition(".")[2] for path in team.paths()] == ["md", "gz"]
    assert team.loaded() == [wordy]


def test_a_file_that_contradicts_another_does_not_stop_loading(team, capsys):
    original, later = outcome(on=nightly(1)), outcome(on=nightly(2))
    team.job("one", original, later)
    team.job("two", failed(on=nightly(1), id=original.id))
    team.save()
    assert {found.id for found in team.loaded()} == {original.id, later.id}
    assert "warning: history/nightly/2026-08-01/" in capsys.readouterr().err


def test_another_branch_or_an_absent_remote_is_no_empty_history(team):
    team.job("one", outcome())
    with chdir(team.folder / "main"), pytest.raises(UsageError, match="not a data branch"):
        cli.save(team.archives, branch="main")
    team.remote.rename(team.folder / "gone.git")
    with pytest.raises(IncompleteError, match="ls-remote"):
        team.loaded()
