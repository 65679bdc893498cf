import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from msgspec.structs import replace
from sqlalchemy import NullPool, create_engine

from harness.errors import UsageError
from harness.history import History, schema
from harness.history.database import migrate
from harness.records import Failure, Metrics
from tests import factories as make

WRITER = """
import sys
from pathlib import Path
from harness.history import History
from tests import factories as make
with History.open(Path(sys.argv[1])) as history:
    for number in range(int(sys.argv[2])):
        history.add(make.outcome(f"a{number}"), make.failed(f"b{number}"))
        print(number, flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name" / "results.db"


@pytest.fixture
def history(path):
    with History.open(path) as opened:
        yield opened


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def engine_of(path):
    return create_engine("sqlite://", creator=lambda: sqlite3.connect(path), poolclass=NullPool)


@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_each_revision_migrates_to_the_schema_of_a_new_database(history, path, revision):
    scripts = ScriptDirectory(Path(schema.__file__).with_name("migrations")).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == schema.REVISIONS
    older = path.with_name("older.db")
    with engine_of(older).begin() as connection:
        migrate(connection, revision)
    History.open(older).close()
    for file in (older, path):
        with engine_of(file).connect() as connection:
            context = MigrationContext.configure(connection)
            assert context.get_current_revision() == schema.REVISIONS[-1]
            assert compare_metadata(context, schema.metadata) == []


def test_outcomes_are_found_by_stack_and_case_oldest_first(history):
    old, new = make.stack("1.5.1"), make.stack("1.6.0")
    first, second, third = (
        make.outcome("a", on=new),
        make.failed("b", on=old),
        make.wrong("a", on=old),
    )
    history.add(third, first, second, first)
    assert history.outcomes() == [first, second, third]
    assert history.outcomes(old) == [second, third]
    assert history.outcomes(case="a") == [first, third]
    assert history.outcomes(make.stack("0.4.0")) == history.outcomes(case="c") == []


def test_text_that_recurs_is_stored_once(history, path):
    history.add(*(make.failed(f"case{n}", traceback="frame\n" * 10_000) for n in range(100)))
    assert path.stat().st_size < 200_000


def test_an_outcome_is_never_edited_and_a_refused_batch_leaves_nothing(history):
    stored, other = make.outcome(), make.failed("other", message="new text")
    history.add(stored)
    with pytest.raises(UsageError, match="same id"):
        history.add(other, replace(stored, seed=1))
    assert history.outcomes() == [stored]
    history.add(other)
    assert history.outcomes() == [stored, other]


@pytest.mark.parametrize("order", [1, -1])
def test_sightings_of_a_stack_merge_in_any_order(history, order):
    named = make.stack(git_hashes={"torch": "a" * 40})
    spelt = make.stack(name="executorch==1.6.0", lane=None, main_commits={"torch": "b" * 40})
    for stack in [named, spelt][::order]:
        history.add(make.outcome(on=stack))
    assert history.stacks() == [replace(named, main_commits=spelt.main_commits)]


def test_previous_stays_in_lane_and_platform_and_steps_over_broken_stacks(history):
    first, broken, base, last = (make.stack(f"1.{minor}.0") for minor in (8, 9, 10, 11))
    canary = make.canary("1.10.0")
    others = [make.stack("1.9.0", platform="macos-arm64"), make.nightly()]
    history.add(*(make.outcome(on=stack) for stack in [last, canary, base, first, *others]))
    history.add_run(make.run(broken, broken=Failure(kind="ImportError", message="no")))
    assert history.previous(last) == [base, first]
    assert history.previous(canary) == [base]
    assert history.previous(make.canary("1.11.0")) == [canary, base]
    assert history.previous(make.stack("2.0.0", lane=None)) == []


def test_twins_have_equal_contents(history):
    nights = [make.nightly(n, content_key=key) for n, key in enumerate(["x", "x", "y", None, None])]
    history.add(*(make.outcome(on=night) for night in nights))
    assert history.twins(nights[1]) == [nights[0]]
    assert history.twins(nights[4]) == []


@pytest.mark.parametrize("order", [1, -1])
def test_durations_are_recent_whatever_the_order_of_storing(history, order):
    timed = [
        make.outcome(case, on=make.nightly(night), metrics=Metrics(seconds={"run": seconds}))
        for case, night, seconds in [("a", 1, 1.0), ("b", 1, 2.0), ("a", 2, 3.0)]
    ]
    history.add(*timed[::order])
    assert history.durations(make.now()) == {("a", "portable"): 3.0, ("b", "portable"): 2.0}
    assert history.durations(before=timed[2].created)["a", "portable"] == 1.0


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda p: p.write_text("some notes\n" * 50), "corrupt"),
        (lambda p: p.write_text("x"), "corrupt"),
        (lambda p: p.write_bytes(p.read_bytes()[:9000]), "corrupt"),
        (lambda p: p.write_bytes(p.read_bytes()[:-8192] + b"\xff" * 8192), "corrupt"),
        (lambda p: run_sql(p, "DROP TABLE alembic_version"), "something else"),
        (lambda p: run_sql(p, "UPDATE alembic_version SET version_num = '9999'"), "newer"),
    ],
)
def test_an_unusable_database_is_refused_and_untouched(path, spoil, complaint):
    with History.open(path) as history:
        history.add(make.outcome())
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(UsageError, match=complaint):
        History.open(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_reading_does_not_create_a_database(path):
    with pytest.raises(UsageError, match="no history"):
        History.open(path, create=False)
    assert not path.parent.exists()


def test_two_processes_create_and_fill_one_database(path):
    for writer in [python(WRITER, path, 20) for _ in range(2)]:
        writer.communicate()
        assert writer.returncode == 0
    with History.open(path) as history:
        assert len(history.outcomes()) == 80


def test_a_killed_writer_keeps_what_it_committed(path):
    with python(WRITER, path, 100_000) as writer:
        for _ in range(10):
            writer.stdout.readline()
        writer.send_signal(signal.SIGKILL)
    with History.open(path) as history:
        count = len(history.outcomes())
    assert count >= 20
    assert count % 2 == 0


def test_a_full_disk_is_incomplete_work_and_alembic_stays_unloaded(history, path):
    history.add(kept := make.outcome())
    code = """
import resource, sys
from pathlib import Path
from harness.errors import IncompleteError
from harness.history import History
from tests import factories as make
with History.open(Path(sys.argv[1])) as history:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    try:
        history.add(make.failed(log="x" * 500_000))
    except IncompleteError:
        print("incomplete", "alembic" in sys.modules)
"""
    assert python(code, path).communicate()[0] == "incomplete False\n"
    assert history.outcomes() == [kept]
