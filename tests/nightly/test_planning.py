import json

import pytest
import typer
from packaging.tags import platform_tags

from harness.cli import nightly as cli
from harness.errors import UsageError
from harness.history import History
from harness.nightly import layout, loading
from harness.nightly.planning import Plan
from tests.factories import nightly, outcome, run
from tests.stacks.fake_wheels import executorch


@pytest.fixture
def history(tmp_path):
    with History.open(tmp_path / "project/results/results.db") as opened:
        yield opened


def planned(capsys, *specs, **options):
    with pytest.raises(typer.Exit) as ended:
        cli.plan(list(specs), **options)
    outputs = dict(line.split("=", 1) for line in capsys.readouterr().out.splitlines())
    return ended.value.exit_code, *(
        json.loads(outputs[name] or "[]") for name in ("jobs", "unpinned")
    )


def test_a_lane_that_cannot_be_pinned_does_not_stop_the_others(world, capsys):
    world.index.publish(executorch("7.2.0.dev20260819", ["torch==8.1.0"]))
    status, jobs, unpinned = planned(capsys, "", shards=2, macos_shards=1)
    assert status == 3  # The index has no nightly torch.
    names = ("nightly-executorch:2026-08-19", "7.1.0", "executorch==7.1.0,torch==8.2.0")
    assert [(job["stack"], job["shard"], job["macos"]) for job in jobs] == [
        *((name, shard, False) for name in names for shard in ("1/2", "2/2")),
        *((name, "1/1", True) for name in names),
    ]
    assert {(job["stack"], job["lane"]) for job in unpinned} == {("nightly", "nightly")}
    results = world.root / "results"
    assert loading.unsaved(results)
    for path in loading.unsaved(results):
        layout.check(path, (results / path).read_bytes())


@pytest.mark.parametrize(
    ("spec", "linux", "macos"),
    [
        ("nightly-executorch", [19], [20]),
        ("nightly-executorch:2026-08-17..2026-08-20", [17, 19], [18, 20]),
        ("nightly-executorch:2026-08-19", [19], []),
    ],
)
def test_macos_jobs_follow_the_macos_wheels(world, capsys, spec, linux, macos):
    for day in range(17, 21):
        tag = next(iter(platform_tags())) if day % 2 else "macosx_14_0_arm64"
        version = f"7.2.0.dev202608{day}"
        world.index.publish(executorch(version, ["torch==8.1.0"], tag=f"py3-none-{tag}"))
    status, jobs, _ = planned(capsys, spec, macos_shards=1)
    days = [[int(j["stack"][-2:]) for j in jobs if j["macos"] is on] for on in (False, True)]
    assert (status, days) == (0, [linux, macos])


def test_releases_since_the_last_one_run_are_all_planned(world, history, capsys):
    history.add(outcome(on=world.identify("7.0.0")))
    status, jobs, _ = planned(capsys, "release rc")
    assert (status, [job["stack"] for job in jobs]) == (0, ["7.0.1", "7.1.0"])


def test_a_stack_that_has_had_a_whole_run_takes_one_job(history):
    whole, twin = nightly(1, content_key="same"), nightly(2, content_key="same")
    partial, new = nightly(3), nightly(4)
    for stack, shard in ((whole, (1, 1)), (partial, (1, 2))):
        history.add(outcome(on=stack))
        history.add_run(run(stack, shard=shard, cells=1))
    stacks = {stack.name: stack for stack in (whole, twin, partial, new)}
    jobs = Plan(stacks).jobs(history, shards=3, macos_shards=0)
    assert [sum(job.stack == name for job in jobs) for name in stacks] == [1, 1, 3, 3]


def test_a_backfill_gets_fewer_shards_to_fit_in_a_matrix(history):
    def jobs(nights):
        stacks = {stack.name: stack for stack in map(nightly, range(nights))}
        return Plan(stacks, list(stacks)).jobs(history, shards=8, macos_shards=1)

    fitted = jobs(60)
    assert len({job.id for job in fitted}) == 240
    assert {job.shard for job in fitted} == {"1/3", "2/3", "3/3", "1/1"}
    with pytest.raises(UsageError, match="256 jobs"):
        jobs(129)
