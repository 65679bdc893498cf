"""The SQLite file: opening, checking, migrating, and transactions.

It keeps SQLite's rollback journal rather than a write-ahead log, so that the history is one file
that can be copied, uploaded or read from a read-only folder.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, text
from sqlalchemy.exc import DBAPIError

from harness.errors import HarnessError, IncompleteError, UsageError
from harness.history.schema import REVISIONS, metadata, version

# Longer than another process needs to import a year.
_LOCK_WAIT_SECONDS = 600
# Checking every page of a larger file would take longer than most commands do. Damage in one is
# found when the page is read.
_LARGEST_CHECKED = 32 * 2**20
_CACHE_KIB = 32 * 2**10


class Database:
    """The SQLite file of a history, brought to the current revision."""

    def __init__(self, path: Path, create: bool) -> None:
        self.path = path
        if path.is_dir():
            raise UsageError(f"{path} is a folder, not a history database")
        if not (create or path.exists()):
            raise UsageError(f"there is no history at {path}; `harness run` makes one")
        path.parent.mkdir(parents=True, exist_ok=True)
        engine = create_engine(
            URL.create("sqlite", database=str(path.absolute())),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            connect_args={"timeout": _LOCK_WAIT_SECONDS, "check_same_thread": False},
        )
        with self._explained():
            self._connection = engine.connect()
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._transaction("BEGIN"):
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # The lock is taken at once: SQLite does not wait for a reader that turns into a writer.
        with self._transaction("BEGIN IMMEDIATE"):
            yield self._connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._explained(), driver(self._connection) as raw:
            raw.execute(begin)
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._explain(error.orig) from error
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def _explain(self, error: BaseException | None) -> HarnessError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self._corrupt(str(error))
        return IncompleteError(f"cannot use the history {self.path}: {error}")

    def _corrupt(self, reason: str) -> UsageError:
        return UsageError(
            f"{self.path} is corrupt or not a history database ({reason}), and was left as it is;"
            " move it away, or choose another with --db"
        )

    def _prepare(self) -> None:
        with self.reading() as connection:
            connection.execute(text(f"PRAGMA cache_size = -{_CACHE_KIB}"))
            current = self._revision(connection) == REVISIONS[-1]
            if not current or self.path.stat().st_size <= _LARGEST_CHECKED:
                finding = connection.execute(text("PRAGMA quick_check(1)")).scalar_one()
                if finding != "ok":
                    raise self._corrupt(finding.splitlines()[-1])
        if not current:
            with self.writing() as connection:
                # Another process may have got there first.
                if (revision := self._revision(connection)) is None:
                    _create(connection)
                elif revision != REVISIONS[-1]:
                    migrate(connection)

    def _revision(self, connection: Connection) -> str | None:
        """None for an empty file."""
        tables = set(connection.scalars(text("SELECT name FROM sqlite_master")))
        # SQLite takes a file of one byte for an empty database.
        if not tables and self.path.stat().st_size != 1:
            return None
        if version.name not in tables:
            raise self._corrupt("it holds something else")
        revision = connection.scalar(version.select())
        if revision not in REVISIONS:
            raise UsageError(
                f"{self.path} is from a newer harness (schema {revision}; this one knows"
                f" {REVISIONS[-1]}), and was left as it is; upgrade export-harness"
            )
        return str(revision)


def driver(connection: Connection) -> sqlite3.Connection:
    """The connection without SQLAlchemy, for statements that run once per outcome."""
    raw = connection.connection.driver_connection
    assert isinstance(raw, sqlite3.Connection)
    return raw


def _create(connection: Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    connection.execute(version.insert().values(version_num=REVISIONS[-1]))


def migrate(connection: Connection, revision: str = REVISIONS[-1]) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "harness.history:migrations")
    command.upgrade(settings, revision)
