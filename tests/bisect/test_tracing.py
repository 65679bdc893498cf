"""From a boundary to its commit, with a made-up history and cells that do as a test says."""

import contextlib
import functools

import pytest

from harness.analysis import Thresholds, change
from harness.analysis.bisections import CommitVerdict
from harness.bisect.commits.line import CommitLine
from harness.bisect.commits.tracing import Tracer
from harness.bisect.findings import BisectResult, LocatedChange
from harness.bisect.observations import Observations
from harness.bisect.text import render
from harness.records import Metrics
from harness.stacks import Pin
from harness.stacks.sources import Source
from tests import factories as make
from tests.bisect.fake_engine import FakeEngine, failing
from tests.stacks.git_repository import GitRepository

COMMITS = 24
NATIVE = {
    3: ("Speed up Vulkan's index", "backends/vulkan/runtime/op_index.cpp"),
    5: ("Rework a fast path (#105)", "kernels/portable/cpu/op_index.cpp"),
    6: ("Test index", "kernels/test/op_index_test.cpp"),
    9: ("Tidy the runtime", "runtime/executor/method.cpp"),
    11: ("Add index_put", "kernels/portable/cpu/op_index_put.cpp"),
}


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """The older build is two commits along a branch, and the newer is the end of main."""
    made = GitRepository(tmp_path_factory.mktemp("source"))
    made.commit("Start", {"exir/__init__.py": "", "backends/xnnpack/__init__.py": ""})
    made.git("checkout", "-b", "release")
    made.commit("Pick one", {"exir/picked.py": "1"})
    older = made.commit("Pick two", {"exir/picked.py": "2"})
    made.git("checkout", "main")
    for number in range(1, COMMITS + 1):
        title, path = NATIVE.get(number, (f"Change @someone (#{number})", "exir/passes.py"))
        newer = made.commit(title, {path: str(number)})
    return CommitLine.between(Source("executorch", str(made.folder), made.folder), older, newer)


class CommitEngine(FakeEngine):
    """A build's `python` is its commit on main, or less than 0 along the release branch."""

    def __init__(self, history, line, **cases):
        super().__init__(history, 2, **cases)
        self.line = line
        self._nights[self.pins[0]]["python"], self._nights[self.pins[1]]["python"] = -2, COMMITS

    def carrier(self, pin, package):
        return pin

    def at(self, carrier, package, revision):
        pin = Pin(f"{carrier.name}:with:{package}:at:{revision}")
        position = [sha[: len(revision)] for sha in self.line.revisions].index(revision)
        self._nights[pin] = self._nights[carrier] | {"python": position - self.line.base}
        return pin

    def sharing(self, carriers, package):
        return contextlib.nullcontext()

    def trace(self, flow="portable"):
        self.ran, seen, findings = [], Observations(self), []
        for cell in [(case, flow) for case in self.cases]:
            sides = [seen.look(pin, [cell]).results[cell].outcome for pin in self.pins]
            stacks = (side.stack for side in sides)
            findings.append(LocatedChange(change(*sides), tuple(self.pins), *stacks, {}))
        answers = Tracer(seen, self.line, findings, Thresholds(), print).trace()
        for finding, answer in zip(findings, answers, strict=True):
            finding.commits = answer
        self.text = render(BisectResult(findings))
        return answers


def since(commit, result=None):
    return lambda b: (result or failing("bug A")) if b.nights["python"] >= commit else make.outcome


def test_cells_share_the_steps_each_cause_is_confirmed_and_history_answers_again(history, line):
    def grows(build):
        size = 90_000 if build.nights["python"] >= 20 else 10_000
        return functools.partial(make.outcome, metrics=Metrics(pte_size=size))

    engine = CommitEngine(history, line, a=since(13), twin=since(13), grows=grows)
    answers = engine.trace()
    assert [answer.commit.pull_request for answer in answers] == [13, 13, 20]
    assert answers[0].commit.files == ("exir/passes.py",)
    stacks_of = {case: {s for s, c, _ in engine.ran if c == case} for case in engine.cases}
    assert stacks_of["a"] == stacks_of["twin"]
    assert [case for _, case, fresh in engine.ran if fresh] == ["a", "a", "grows", "grows"]
    assert "`Change @someone (#13)` (https://github.com/pytorch/executorch/pull/13)" in engine.text
    assert (engine.trace(), engine.ran) == (answers, [])


def test_a_fork_that_misleads_does_not_name_the_commit(history, line):
    engine = CommitEngine(history, line, a=lambda build: since(16 if build.fresh else 13)(build))
    assert engine.trace()[0].commit.pull_request == 16


def test_another_failure_or_a_broken_import_gives_a_range_and_no_culprit(history, line):
    def behave(build):
        return failing("bug B") if build.nights["python"] == 14 else since(14)(build)

    engine = CommitEngine(history, line, a=behave)
    engine.importable = lambda nights: nights["python"] != 13
    (answer,) = engine.trace()
    assert (answer.verdict, answer.commit, answer.count) == (CommitVerdict.RANGE, None, 3)
    assert [suspect.pull_request for suspect in answer.suspects] == [13, 14, 15]


def test_a_fix_that_only_the_older_release_has_is_named_as_such(history, line):
    engine = CommitEngine(history, line, a=since(0))
    (answer,) = engine.trace()
    assert (answer.commit.title, answer.is_undone) == ("Pick one", True)
    assert "lacks it" in engine.text


def test_a_native_change_gets_suspects_by_operator_and_backend(history, line):
    def behave(build):
        passing = functools.partial(make.outcome, metrics=Metrics(undelegated={"aten.index": 1}))
        return failing("bug A") if build.night == 2 else passing

    engine = CommitEngine(history, line, a=behave)
    (answer,) = engine.trace()
    assert (answer.verdict, answer.commit) == (CommitVerdict.NATIVE, None)
    assert [s.title for s in answer.suspects] == [NATIVE[n][0] for n in (5, 11, 9)]
    assert "native code" in engine.text


@pytest.mark.parametrize(
    ("flow", "is_suspected"),
    [("vulkan", True), ("xnnpack-int8", False), ("script", True), ("a-teams-own", True)],
)
def test_a_backend_is_ruled_out_only_by_a_flow_that_names_another(
    history, line, flow, is_suspected
):
    engine = CommitEngine(history, line, a=lambda b: failing("A") if b.night == 2 else make.outcome)
    (answer,) = engine.trace(flow)
    assert (NATIVE[3][0] in [suspect.title for suspect in answer.suspects]) == is_suspected
