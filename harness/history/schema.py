"""The tables. A change here needs a migration, and its name at the end of `REVISIONS`."""

from sqlalchemy import (
    Boolean,
    Column,
    Float,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

# Oldest first. Listed here so that only an older database needs Alembic, which is slow to import.
REVISIONS = ("0001", "0002")

metadata = MetaData()

# Alembic's own.
version = Table("alembic_version", metadata, Column("version_num", Text, primary_key=True))

stacks = Table(
    "stacks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("record", Text, nullable=False),
    # Of its outcomes and runs. Times are microseconds since 1970, in UTC.
    Column("first_used", Integer),
    Column("last_used", Integer),
)

cells = Table(
    "cells",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("case_name", Text, nullable=False),
    Column("flow", Text, nullable=False),
    UniqueConstraint("case_name", "flow"),
)

# Whatever recurs from night to night, once.
texts = Table(
    "texts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("body", Text, nullable=False),
)

# Clustered by stack, with no other index: a night is read and written in one sweep, and a case's
# history takes one seek per stack.
outcomes = Table(
    "outcomes",
    metadata,
    Column("stack_id", ForeignKey("stacks.id"), primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("id", Text, primary_key=True),
    Column("created", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("fresh", Boolean, nullable=False),
    Column("reused_from", Text),
    Column("stage_seconds", Text, nullable=False),
    Column("peak_memory", Integer),
    Column("max_error", Float),
    Column("sqnr", Float),
    Column("float_sqnr", Float),
    Column("info_id", ForeignKey("texts.id"), nullable=False),
    Column("source_id", ForeignKey("texts.id"), nullable=False),
    Column("details_id", ForeignKey("texts.id"), nullable=False),
    Column("failure_id", ForeignKey("texts.id")),
    Column("traceback_id", ForeignKey("texts.id")),
    Column("log_id", ForeignKey("texts.id")),
    Column("seconds", Float, nullable=False),
    Column("imported", Boolean, nullable=False),
    sqlite_with_rowid=False,
)

runs = Table(
    "runs",
    metadata,
    Column("stack_id", ForeignKey("stacks.id"), primary_key=True),
    Column("id", Text, primary_key=True),
    Column("record", Text, nullable=False),
    Column("imported", Boolean, nullable=False),
)

bisections = Table(
    "bisections",
    metadata,
    Column("id", Text, primary_key=True),
    Column("record", Text, nullable=False),
    Column("imported", Boolean, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("record", Text, nullable=False),
    Column("imported", Boolean, nullable=False),
)
