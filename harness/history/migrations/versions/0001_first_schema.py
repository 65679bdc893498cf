"""Stacks, cells, texts, outcomes, runs and bisections."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "stacks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("first_used", sa.Integer),
        sa.Column("last_used", sa.Integer),
    )
    op.create_table(
        "cells",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("case_name", sa.Text, nullable=False),
        sa.Column("flow", sa.Text, nullable=False),
        sa.UniqueConstraint("case_name", "flow"),
    )
    op.create_table(
        "texts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "outcomes",
        sa.Column("stack_id", sa.Integer, sa.ForeignKey("stacks.id"), primary_key=True),
        sa.Column("cell_id", sa.Integer, sa.ForeignKey("cells.id"), primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("fresh", sa.Boolean, nullable=False),
        sa.Column("reused_from", sa.Text),
        sa.Column("stage_seconds", sa.Text, nullable=False),
        sa.Column("peak_memory", sa.Integer),
        sa.Column("max_error", sa.Float),
        sa.Column("sqnr", sa.Float),
        sa.Column("float_sqnr", sa.Float),
        sa.Column("info_id", sa.Integer, sa.ForeignKey("texts.id"), nullable=False),
        sa.Column("source_id", sa.Integer, sa.ForeignKey("texts.id"), nullable=False),
        sa.Column("details_id", sa.Integer, sa.ForeignKey("texts.id"), nullable=False),
        sa.Column("failure_id", sa.Integer, sa.ForeignKey("texts.id")),
        sa.Column("traceback_id", sa.Integer, sa.ForeignKey("texts.id")),
        sa.Column("log_id", sa.Integer, sa.ForeignKey("texts.id")),
        sa.Column("seconds", sa.Float, nullable=False),
        sa.Column("imported", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        sa.Column("stack_id", sa.Integer, sa.ForeignKey("stacks.id"), primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("imported", sa.Boolean, nullable=False),
    )
    op.create_table(
        "bisections",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("imported", sa.Boolean, nullable=False),
    )
