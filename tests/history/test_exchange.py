import codecs
import json
from pathlib import Path

import pytest

from benchmarks.synthetic import fill
from harness.analysis import Bisection, ChangeKind
from harness.errors import UsageError
from harness.history import History
from harness.history.exchange import export_history, import_history
from harness.records import Failure, Metrics
from tests import factories as make

# Written by the first release. Never regenerate it: every later one must read it.
VERSION_1 = Path(__file__).with_name("version1.jsonl")


@pytest.fixture
def empty(tmp_path):
    with History.open(tmp_path / "empty.db") as history:
        yield history


@pytest.fixture
def full(tmp_path):
    with History.open(tmp_path / "full.db") as history:
        add_one_of_everything(history)
        yield history


def add_one_of_everything(history):
    good, bad = make.stack("1.5.1"), make.stack(git_hashes={"torch": "a" * 40}, content_key="c")
    metrics = Metrics(
        seconds={"export": 0.5, "lower": 0.25},
        peak_memory=2**33,
        pte_size=1,
        planned_memory=2,
        delegated={"aten.add": 1},
        undelegated={"aten.gelu": 2},
        partitions=1,
        max_error=1e-30,
        sqnr=80.5,
        float_sqnr=30.0,
        calls=3,
    )
    detailed = make.failed(
        "caf\u00e9[\u2028]",
        on=bad,
        info=make.info(source="x = 1\r\n", tags=("t",), issue="a/b#1", files={"w.pt": "d"}),
        traceback="Traceback\n",
        log="nul\0byte",
        operator="aten.gelu",
        user_line="m.py:1: x",
        metrics=metrics,
        notes=("a note",),
        vacuous=True,
        extra_versions={"torchvision": "0.29.2"},
        seed=2**63,
        inputs_digest="i",
        weights_digest="w",
        fresh=True,
        reused_from="1.5.1",
    )
    history.add(make.outcome(on=good), detailed)
    assert history.outcomes(bad) == [detailed]
    history.add_run(make.run(make.canary(), broken=Failure(kind="ImportError", message="no")))
    found = {"case": "add", "flow": "portable", "before": good, "after": bad, "package": "torch"}
    history.add_bisection(Bisection(id="b", created=make.now(), kind=ChangeKind.FIX, **found))


def contents(history):
    return history.stacks(), history.outcomes(), history.runs(), history.bisections()


@pytest.mark.parametrize("name", ["all.jsonl", "all.jsonl.gz"])
def test_nothing_is_lost_and_a_second_import_adds_nothing(full, empty, tmp_path, name):
    export_history(full, tmp_path / name)
    assert [import_history(empty, tmp_path / name).new for _ in range(2)] == [2, 0]
    assert contents(empty) == contents(full)


def test_a_history_takes_back_its_own_export(full, tmp_path):
    full.add(make.failed("bare"))
    export_history(full, tmp_path / "own.jsonl")
    tally = import_history(full, tmp_path / "own.jsonl")
    assert (tally.outcomes, tally.new) == (3, 0)


def test_the_first_version_still_opens(empty):
    import_history(empty, VERSION_1)
    assert [len(records) for records in contents(empty)] == [3, 2, 1, 1]
    assert empty.outcomes()[0].failure.log == "nul\0byte"


def test_the_order_of_files_does_not_matter(full, empty, tmp_path):
    fill(full, stacks=4, cells=120)
    for number, stack in reversed(list(enumerate(full.stacks()))):
        export_history(full, tmp_path / f"{number}.jsonl", [stack])
        import_history(empty, tmp_path / f"{number}.jsonl")
    export_history(full, tmp_path / "one")
    export_history(empty, tmp_path / "other")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "other").read_bytes()


def test_a_local_export_leaves_out_what_was_imported(empty, tmp_path):
    import_history(empty, VERSION_1)
    empty.add(own := make.outcome("own", on=make.nightly()))
    export_history(empty, tmp_path / "own.jsonl", local=True)
    with History.open(tmp_path / "third.db") as third:
        import_history(third, tmp_path / "own.jsonl")
        assert contents(third)[1:] == ([own], [], [])


def test_files_as_people_save_and_join_them(empty, tmp_path):
    saved = codecs.BOM_UTF8 + VERSION_1.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n"
    (tmp_path / "saved").write_bytes(saved * 2)
    assert import_history(empty, tmp_path / "saved").new == 2


def test_a_file_cut_anywhere_is_refused_whole(empty, tmp_path):
    whole = VERSION_1.read_bytes()
    line_ends = [at + 1 for at, byte in enumerate(whole[:-1]) if byte == ord("\n")]
    for cut in [*line_ends, *range(0, len(whole) - 1, 97)]:
        (tmp_path / "cut").write_bytes(whole[:cut])
        with pytest.raises(UsageError, match="truncated"):
            import_history(empty, tmp_path / "cut")
    assert contents(empty) == ([], [], [], [])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'"version":1', b'"version":2', "newer harness"),
        (b'"status":"passed"', b'"status":"fine"', r"line \d+: .*status"),
        (b'"status":"passed"', b'"status":"failed"', "does not go with"),
        (b'"info":0', b'"info":77', "no earlier line"),
        (b'"records":', b'"records":1', "missing or repeated"),
        (b"Traceback", b"\xff", r"line \d+"),
    ],
)
def test_a_damaged_file_is_refused_whole(empty, tmp_path, old, new, complaint):
    (tmp_path / "bad").write_bytes(VERSION_1.read_bytes().replace(old, new))
    with pytest.raises(UsageError, match=complaint):
        import_history(empty, tmp_path / "bad")
    assert empty.stacks() == []


def test_a_file_with_sorted_keys_holds_the_same_outcomes(full, tmp_path):
    export_history(full, file := tmp_path / "sorted.jsonl")
    lines = (
        json.dumps(json.loads(line), sort_keys=True) for line in file.read_bytes().splitlines()
    )
    file.write_text("\n".join(lines))
    tally = import_history(full, file)
    assert (tally.outcomes, tally.new) == (len(full.outcomes()), 0)
