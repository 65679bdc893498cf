"""A project on three real releases: its pages, and the commands that they print."""

import html
import re
import shlex

import pytest

from harness.report.words import slug
from tests.report.histories import Page
from tests.runner.cli import Scratch

pytestmark = [pytest.mark.stack, pytest.mark.slow]

RELEASES = ("1.1.0", "1.5.1", "1.6.0")
CASES = """\
import torch
from executorch.version import __version__

from harness import Case, case


class Scale(torch.nn.Module):
    def forward(self, x):
        if torch.compiler.is_exporting() and __version__.startswith("1.6"):
            raise ValueError("planted")
        return x * 2


class Fused(torch.nn.Module):
    def forward(self, x, y):
        return torch.relu(x * y)


@case(flows=["xnnpack"], tags=["old-files"])
def kept() -> Case:
    return Case(torch.nn.Sigmoid(), (torch.randn(8),))


@case(flows=["xnnpack"])
def fused() -> Case:
    return Case(Fused(), (torch.randn(4, 8), torch.randn(4, 8)))


@case(flows=["xnnpack"])
def scale() -> Case:
    return Case(Scale(), (torch.randn(8),))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("releases"))
    scratch.write("cases/my models.py", CASES)
    ran = scratch.harness("run", "-n", "1", *(f"--stack={release}" for release in RELEASES))
    assert ran.code == 1, ran.out + ran.err
    assert scratch.harness("report").code == 0
    return scratch


def test_old_files_run_on_later_releases(project):
    text = Page(project.root / "reports" / "old-files.html").text
    assert "Made by 1.1.0 1.5.1 1.6.0 1.1.0 · (✓ 1/1) (✓ 1/1) 1.5.1 · · ✓ 1/1" in text


def test_a_wrong_fusion_counts_against_both_operators(project):
    text = Page(project.root / "reports" / "operators" / f"{slug('xnnpack')}.html").text
    assert "aten.relu ✕ 1/1 D ✓ D ✓ D" in text
    assert "aten.mul ✕ 1/2 D" in text


def test_the_printed_commands_do_what_the_pages_say(project):
    pages = [page.read_text() for page in (project.root / "reports").rglob("*.html")]
    printed = {html.unescape(c) for p in pages for c in re.findall(r'"command"><code>([^<]+)<', p)}
    assert len(printed) == 4
    for command in sorted(printed):
        name, *arguments = shlex.split(command)[1:]
        ran = project.harness(name, *arguments, "-n", "1")
        if name == "bisect":
            assert ran.code == 0, ran.err
            assert "First bad: `1.6.0`" in ran.out
        else:
            assert ran.code == 1, ran.err
            assert ("planted" if "scale" in arguments else "wrong values") in ran.out
