"""On random histories, everything that shows a lane agrees with a plain model of it."""

import json
import random
import re
from dataclasses import dataclass, field
from itertools import permutations

import pytest

from harness.analysis import fingerprint
from harness.records import Metrics, Status
from harness.report.summary import summary
from tests import factories as make
from tests.publish.issue_server import REPOSITORY, IssueServer
from tests.report.histories import read, render

CASES = "abcdef"
CAUSES = {message: fingerprint(make.failed(message=message)) for message in ("one", "two")}


@dataclass
class ModelLane:
    """One platform's nights. It keeps the truth as it makes the records."""

    platform: str
    rng: random.Random
    # How likely each kind of trouble is.
    odds: float
    records: list = field(default_factory=list)
    stacks: list = field(default_factory=list)
    # Case -> what it would give, its revision, and its size.
    truth: dict = field(default_factory=lambda: {case: ["", 0, 1000] for case in CASES})
    # Case -> the result and revision of its last evidence, and whether it changed to that.
    evidence: dict = field(default_factory=dict)
    is_whole: bool = True
    has_grown: bool = False

    def night(self, number):
        stack = make.nightly(number, platform=self.platform)
        self.stacks.append(stack)
        self.is_whole, self.has_grown = True, False
        for shard in (1, 2):
            own = CASES[shard - 1 :: 2]
            lost = self._happens()
            self.records.append(make.job(stack, shard=(shard, 2), lost=lost))
            self.is_whole &= not lost
            if not lost:
                self.records.append(make.run(stack, shard=(shard, 2), cells=3, every_case=True))
                for case in own:
                    self._cell(case, stack)

    def _happens(self):
        return self.rng.random() < self.odds

    def _cell(self, case, stack):
        truth, last = self.truth[case], self.evidence.get(case)
        if self._happens() or (truth[0] and self.rng.random() < 0.5):
            truth[0] = self.rng.choice(["", "", *CAUSES])
        truth[1] += self._happens()
        truth[2] *= 2 if self._happens() else 1
        result, revision, size = truth
        fields = {"on": stack, "info": make.info(revision=str(revision))}
        if self._happens():
            self.records.append(make.outcome(case, status=Status.SKIPPED, **fields))
            if last and last["revision"] != revision:
                del self.evidence[case]
            self.is_whole &= case not in self.evidence
        elif self._happens():
            self.records.append(make.outcome(case, fresh=True, **fields))
            self.records.append(make.failed(case, message="flake", fresh=True, **fields))
            self.is_whole = False
        elif self._happens():
            self.records.append(make.failed(case, status=Status.ERROR, reuse_key=None, **fields))
            self.is_whole = False
        else:
            passed = make.outcome(case, metrics=Metrics(pte_size=size), **fields)
            self.records += make.confirmed(
                make.failed(case, message=result, **fields) if result else passed
            )
            unedited = bool(last) and last["revision"] == revision
            changed = unedited and (last["result"] != result or last["changed"])
            self.has_grown |= unedited and not (result or last["result"]) and size > last["size"]
            self.evidence[case] = {"result": result, "revision": revision, "size": size}
            self.evidence[case]["changed"] = changed

    @property
    def failing(self):
        return {case for case, last in self.evidence.items() if last["result"]}

    @property
    def tone(self):
        return "bad" if self.failing else "good" if self.is_whole and not self.has_grown else "warn"


def from_grid(grid, before, after):
    """What the grid's script looks up for two columns."""
    for row in grid["rows"]:
        if all(any(run[0] <= n <= run[1] for run in row["runs"]) for n in (before, after)):
            i, j = ([r for first, r in row["results"] if first <= n][-1] for n in (before, after))
            if found := grid["letters"][row["pairs"][i][j]]:
                yield row["case"], found


def from_diff(found):
    for group in found["groups"]:
        yield from ((change["case"], group["kind"]) for change in group["changes"])
    for reason, cells in found["not_compared"].items():
        yield from ((cell["case"], reason) for cell in cells if not reason.startswith("only"))


def histories(seed):
    rng = random.Random(seed)
    odds = (0.01, 0.04, 0.12)[seed % 3]
    lanes = [ModelLane(platform, rng, odds) for platform in ("linux-x86_64", "macos-arm64")]
    for number in range(1, rng.randint(3, 7)):
        for lane in lanes:
            lane.night(number)
    return lanes


SEEDS = range(18)


def test_the_histories_end_in_every_tone():
    tones = [{lane.tone for lane in histories(seed)} for seed in SEEDS]
    assert {"good"} in tones
    assert set.union(*tones) == {"good", "warn", "bad"}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_view_agrees(tmp_path, harness, monkeypatch, seed):
    lanes = histories(seed)
    site = render(tmp_path, [record for lane in lanes for record in lane.records])
    front, badge, feed = ((site / n).read_text() for n in ("index.html", "badge.svg", "feed.xml"))
    grid, overview = (json.loads((site / f"data/{n}.json").read_text()) for n in ("grid", "report"))
    told = summary(read(tmp_path, []))
    columns = {(stack["name"], stack["platform"]): n for n, stack in enumerate(grid["stacks"])}

    assert re.findall(r'<li class="(good|warn|bad)"', front) == [lane.tone for lane in lanes]
    assert ("no new failures" in badge) == all(lane.tone == "good" for lane in lanes)
    failing = sum(len(lane.failing) for lane in lanes)
    assert re.findall(r"<title>export: (\d+) failing", badge) == ([str(failing)] if failing else [])
    assert bool(re.search("incomplete|no results", badge)) != all(lane.is_whole for lane in lanes)
    for lane, shown in zip(lanes, overview["lanes"], strict=True):
        newest, sentence = lane.stacks[-1], shown["summary"]
        assert sentence in front
        assert sentence in told
        assert bool(re.search("Incomplete|No results", sentence)) != lane.is_whole
        gap = rf"results for {newest.name}</title>\n.*\n.*\n.*\({lane.platform}\)"
        assert bool(re.search(gap, feed)) != lane.is_whole
        last = columns[newest.name, lane.platform]
        rows = [row for row in grid["rows"] if any(a <= last <= b for a, b, _ in row["failing"])]
        assert {row["case"] for row in rows} == lane.failing
        for pair in lane.rng.sample(list(permutations(lane.stacks, 2)), 2):
            names = [stack.name for stack in pair]
            found = json.loads(harness("diff", *names, "--json", "--platform", lane.platform)[1])
            numbers = [columns[name, lane.platform] for name in names]
            assert set(from_grid(grid, *numbers)) == set(from_diff(found))
            for side, number in zip(("before", "after"), numbers, strict=True):
                lost = re.search("lost|left no", str(grid["stacks"][number]["gaps"]))
                assert bool(found["coverage"][side]["missing_shards"]) == bool(lost)

    with IssueServer() as github:
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("GITHUB_TOKEN", "writer")
        assert harness("publish", "--repository", REPOSITORY)[0] == 0
    opened = {re.search(r"fingerprint=(\w+)", issue["body"])[1] for issue in github.issues}
    last = [last for lane in lanes for last in lane.evidence.values()]
    assert opened == {CAUSES[one["result"]] for one in last if one["result"] and one["changed"]}
