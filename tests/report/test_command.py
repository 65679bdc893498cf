import pytest

from harness.errors import UsageError
from harness.report import write_site
from harness.report.output import STATE
from tests import factories as make
from tests.report import histories


def contents(folder):
    found = (file for file in folder.rglob("*") if file.is_file() and STATE not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def test_it_renders_opens_and_appends_a_summary(harness, tmp_path, monkeypatch):
    histories.store(tmp_path / "results" / "results.db", histories.eventful())
    settings = '[tool.harness.report]\ntitle = "Our models"\nurl = "https://example.org/m"'
    (tmp_path / "pyproject.toml").write_text(settings)
    (tmp_path / "job.md").write_text("earlier")
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    front = tmp_path / "reports" / "index.html"
    assert harness("report", "--open", "--summary", "job.md") == (0, f"{front}\n")
    assert opened == [front.as_uri()]
    assert "Our models" in front.read_text()
    assert 'href="https://example.org/m/stack/' in (front.parent / "feed.xml").read_text()
    summary = (tmp_path / "job.md").read_text()
    assert summary.startswith("earlier\n## ")
    for fact in ("fusion broke", "an old bug", "never worked", "shard 2 of 2", "symbol: cow"):
        assert fact in summary


def test_the_summary_is_short_and_inert_whatever_broke(harness, tmp_path):
    records = list(histories.hostile())
    for number in range(60):
        name = "`" * 3000 + "x" * number
        records += [make.outcome(name, on=histories.NIGHTS[0])]
        records += [make.failed(name, on=histories.NIGHTS[1], kind=f"Error{'x' * number}")]
    histories.store(tmp_path / "h.db", records)
    assert harness("report", "--db", "h.db", "--out", "site", "--summary", "job.md")[0] == 0
    summary = (tmp_path / "job.md").read_text()
    assert len(summary) < 30_000
    assert "and 50 more" in summary
    assert not set("\x00\x1b") & set(summary)
    assert "`` ../</script><img src=x onerror=alert(1)>]]>&amp;`@team`" in summary


@pytest.mark.parametrize(
    ("setting", "arguments", "complaint"),
    [
        ("", ["--db", "typo.db"], "there is no history at typo.db"),
        ("", ["--out", "pyproject.toml"], "is not a folder"),
        ('titel = "x"', [], "titel"),
        ('url = "javascript:x"', [], "url"),
    ],
)
def test_mistakes_are_named(harness, tmp_path, setting, arguments, complaint):
    histories.store(tmp_path / "results" / "results.db", [])
    (tmp_path / "pyproject.toml").write_text(f"[tool.harness.report]\n{setting}")
    status, output = harness("report", *arguments)
    assert (status, complaint in output) == (2, True)


def test_only_its_own_stale_files_go(tmp_path):
    write_site([("case/a.html", b"a"), ("stack/s.html", b"s"), ("index.html", b"1")], tmp_path)
    (tmp_path / "CNAME").write_bytes(b"mine")
    (tmp_path / "case" / "notes.html").write_bytes(b"mine")
    write_site([("index.html", b"2")], tmp_path)
    assert contents(tmp_path) == {"CNAME": b"mine", "case/notes.html": b"mine", "index.html": b"2"}
    assert not (tmp_path / "stack").exists()


def test_a_render_that_fails_leaves_the_old_site(tmp_path):
    def interrupted():
        yield "index.html", b"2"
        raise OSError("the disk is full")

    write_site([("index.html", b"1")], tmp_path)
    with pytest.raises(OSError, match="full"):
        write_site(interrupted(), tmp_path)
    assert contents(tmp_path) == {"index.html": b"1"}
    assert not (tmp_path / STATE / "draft").exists()


@pytest.mark.parametrize("theirs", ["index.html", "case"])
def test_another_programs_file_is_never_overwritten(tmp_path, theirs):
    (tmp_path / theirs).write_bytes(b"mine")
    with pytest.raises(UsageError, match="is in the way"):
        write_site([("feed.xml", b""), ("case/a.html", b""), ("index.html", b"")], tmp_path)
    assert contents(tmp_path) == {theirs: b"mine"}


def test_the_list_of_files_cannot_reach_outside(tmp_path):
    out, outside = tmp_path / "site", tmp_path / "precious"
    outside.write_bytes(b"mine")
    write_site([], out)
    (out / "case").symlink_to(tmp_path)
    listed = f'{{"files": ["../precious", "{outside}", "case/precious"]}}'
    (out / STATE / "files.json").write_text(listed)
    write_site([], out)
    assert outside.exists()
