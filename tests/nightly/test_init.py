import json
from types import SimpleNamespace

import pytest

from harness.errors import UsageError
from harness.nightly import adopting
from harness.project import Project
from harness.runner.collect.catalog import Catalog
from harness.runner.collect.selection import Selection


def contents(root):
    return {f.relative_to(root).as_posix(): f.read_bytes() for f in root.rglob("*") if f.is_file()}


def test_an_empty_folder_becomes_a_project_once(tmp_path, harness):
    status, output = harness("init")
    assert (status, "replace OWNER/export-harness@COMMIT" in output) == (0, True)
    first = contents(tmp_path)
    assert first[".gitignore"] == b"/results/\n/reports/\n"
    flows = Catalog(Project.find(tmp_path), Selection()).likely_flows()
    assert [flow.name for flow in flows] == ["portable", "xnnpack"]
    assert "Wrote" not in harness("init", "--harness", "a/b@c")[1]
    assert contents(tmp_path) == first


def test_nothing_is_overwritten(tmp_path):
    own = {"pyproject.toml": b"[a]", "cases/own.py": b"", ".github/workflows/nightly.yml": b"x"}
    for name, content in (own | {".gitignore": b"\xe9\r\nresults"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    list(adopting.set_up(tmp_path, "a/b@c"))
    found = contents(tmp_path)
    assert found.pop(".github/workflows/bisect.yml")
    assert found == own | {".gitignore": b"\xe9\r\nresults\n/reports/\n"}


def test_a_source_cannot_add_to_the_workflow(tmp_path):
    with pytest.raises(UsageError, match="OWNER/NAME@COMMIT"):
        list(adopting.set_up(tmp_path, "a/b@c\nrun: x"))
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("url", ["https://me:x@github.com/a/b.git", "ssh://git@github.com/a/b"])
def test_the_source_is_where_pip_took_the_harness_from(monkeypatch, url):
    origin = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    found = SimpleNamespace(read_text=lambda _: origin)
    monkeypatch.setattr(adopting.metadata, "distribution", lambda _: found)
    assert adopting.installed_source() == "a/b@abc"
