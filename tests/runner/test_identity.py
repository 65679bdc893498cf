"""What counts as an edit of a case, and which cells a selection has."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.old_files import is_promised
from harness.errors import UsageError
from harness.project import Project
from harness.runner.collect import shards
from harness.runner.collect.casefile import CaseFile
from harness.runner.collect.catalog import Catalog
from harness.runner.collect.listing import Listing
from harness.runner.collect.selection import Selection
from harness.runner.execution.reuse import reuse_key

SOURCE = '''\
"""Two cases."""
import torch
from harness import Case, case

SIZE = 3

def inputs():
    return (torch.ones(SIZE),)

class Other(torch.nn.Module):
    def forward(self, x):
        return x + 1

@case(tags=["small"])
def first():
    return Case(torch.nn.ReLU(), inputs())

@case(variants=["a", "b"], flows=["xnnpack", "compile"])
def second(variant):
    return Case(Other(), inputs())
'''


def cells(scratch, source=SOURCE, **selection):
    (scratch.root / "cases").mkdir(exist_ok=True)
    (scratch.root / "cases" / "two.py").write_bytes(source.encode())
    catalog = Catalog(Project.find(scratch.root), Selection(**selection))
    return {cell.name: cell for cell in catalog.cells(lambda file: Listing(file.declarations))}


@pytest.mark.parametrize(
    ("old", "new", "edited"),
    [
        ("SIZE = 3", "SIZE = 3  # a comment", False),
        ("Two cases.", "Other words.", False),
        ("\n", "\r\n", False),
        ('"""Two', '\ufeff"""Two', False),
        ('tags=["small"]', 'issue="a/b#1"', False),
        ("x + 1", "x + 2", False),
        ("SIZE = 3", "SIZE = 4", True),
        ("torch.ones", "torch.zeros", True),
        ("ReLU", "GELU", True),
        ('tags=["small"]', 'requires=["six"]', True),
    ],
)
def test_only_what_a_case_can_reach_edits_it(scratch, old, new, edited):
    before = cells(scratch)["first", "portable"].revision
    after = cells(scratch, SOURCE.replace(old, new))["first", "portable"].revision
    assert (before != after) == edited


def test_reflection_reaches_everything(scratch):
    source = SOURCE.replace("torch.nn.ReLU()", 'globals()["Other"]()')
    before = cells(scratch, source)["first", "portable"].revision
    assert cells(scratch, source.replace("x + 1", "x + 2"))["first", "portable"].revision != before


def test_flow_narrows_named_flows_and_replaces_the_default(scratch):
    assert set(cells(scratch, flows=("compile", "saved"))) == {
        ("first", "compile"),
        ("first", "saved"),
        ("second[a]", "compile"),
        ("second[b]", "compile"),
    }


def test_keywords_match_cases_flows_and_tags(scratch):
    assert set(cells(scratch, keyword="small and not (xnn or coreml)")) == {("first", "portable")}
    assert set(cells(scratch, keyword="second[b] and compile")) == {("second[b]", "compile")}


@pytest.mark.parametrize("keyword", ["a b", "a (b)", "()", "not", "a ; b", "(a", "a == 'b'"])
def test_a_keyword_that_is_no_expression_is_refused(scratch, keyword):
    with pytest.raises(UsageError, match="write words"):
        cells(scratch, keyword=keyword)


def test_extended_suites_run_only_when_asked_for(scratch):
    source = '# /// script\n# [tool.harness]\n# tags = ["extended", "big"]\n# ///\n' + SOURCE
    assert not cells(scratch, source)
    assert cells(scratch, source, tags=("big",))
    assert cells(scratch, source, everything=True)
    assert cells(scratch, source, paths=(scratch.root / "cases" / "two.py",))


@pytest.mark.parametrize(
    ("extra", "literal"),
    [("", True), ("case(name='x')(first)", False), ("@case(flows=FLOWS)\ndef third(): ...", False)],
)
def test_a_file_needs_a_stack_to_be_listed_only_if_it_generates(scratch, extra, literal):
    assert CaseFile(scratch.write("two.py", SOURCE + extra), scratch.root).is_literal == literal


@settings(derandomize=True, max_examples=100, database=None)
@given(st.dictionaries(st.text(max_size=3), st.none() | st.floats(0.01, 100)), st.integers(1, 6))
def test_shards_are_complete_balanced_and_independent_of_order(seconds, count):
    split = shards.split(seconds, count)
    assert split.keys() == seconds.keys()
    assert split == shards.split(dict(reversed(seconds.items())), count)
    if seconds and None not in seconds.values():
        loads = [sum(s for c, s in seconds.items() if split[c] == i + 1) for i in range(count)]
        assert max(loads) - min(loads) <= max(seconds.values()) + 1e-9


@pytest.mark.parametrize(
    ("producer", "runtime", "promised"),
    [
        ("0.7.0", "1.0.1", True),
        ("0.7.0", "1.1.0", False),
        ("1.0.0", "1.0.1", True),
        ("1.0.0", "1.1.0", True),
        ("1.1.0", "1.2.0.dev20260201", True),
        ("1.1.0", "1.3.0", False),
    ],
)
def test_the_promise_reaches_the_next_minor_release(producer, runtime, promised):
    assert is_promised(producer, runtime, ["0.7.0", "1.0.0", "1.0.1", "1.1.0"]) == promised


def test_a_built_in_case_can_be_named_outside_the_checkout(scratch, monkeypatch):
    monkeypatch.chdir(scratch.root)
    selection = Selection(paths=(Path("cases/past_bugs/le_broadcast.py"),))
    (file,) = selection.files(Project.find())
    assert file.declarations[0].name == "le_broadcast"


@pytest.mark.parametrize(
    ("code", "reaches_out"),
    [
        ("import math, os\nimport numpy\nfrom helper import SIZE\ntorch.nn.ReLU().eval()", None),
        ("from harness.probe.flows.coreml import CoreML", None),
        ("import os\nos.getenv('X')", "os"),
        ("def f():\n    import sentencepiece", "sentencepiece"),
        ("torch.jit.load('/a')", "load"),
        ("from torch import load as fetch", "torch.load"),
        ("torch.utils.data.DataLoader([])", "DataLoader"),
        ("eval('1')", "eval"),
        ("from team.deep import x", "tokenizers"),
    ],
)
def test_only_code_that_cannot_read_is_taken_at_its_word(scratch, code, reaches_out):
    scratch.write("cases/helper.py", "SIZE = 3")
    scratch.write("src/team/deep.py", "from .deeper import x")
    scratch.write("src/team/deeper.py", "import tokenizers")
    assert cells(scratch, SOURCE + code)["first", "portable"].file.code.reaches_out == reaches_out


def test_the_built_in_cases_are_reused_without_a_stack():
    project, selection = Project.find(Path(__file__).parent), Selection(everything=True)
    assert [file.path.name for file in selection.files(project) if file.code.reaches_out] == []
    planned = Catalog(project, selection).cells(lambda file: Listing(file.declarations))
    flows = {cell.flow.name: cell.flow.code.reaches_out for cell in planned}
    assert "export-llama" in flows
    assert not any(flows.values()), flows


def test_a_self_contained_file_is_keyed_on_the_data_beside_it(scratch):
    source = (
        "# /// script\n# [tool.harness]\n# self-contained = true\n# ///\nimport json\n" + SOURCE
    )

    def key_after(name, text):
        scratch.write(f"cases/{name}", text)
        return reuse_key(cells(scratch, source)["first", "portable"])

    first = key_after("samples.jsonl", "1")
    assert key_after("known.toml", "") == first != key_after("samples.jsonl", "2")
