"""Jinja, and what the templates may call."""

import re
from collections.abc import Sequence
from functools import cache
from math import isnan
from operator import contains
from typing import ClassVar

from jinja2 import BytecodeCache, Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from harness.analysis import (
    Change,
    ChangeKind,
    changed_packages,
    compare_links,
    fingerprint,
)
from harness.analysis.groups import ranked
from harness.analysis.metrics import delegated_share
from harness.analysis.pairs import PackageMove, case_packages
from harness.analysis.rows import Cell
from harness.analysis.status import StackStatus, judged
from harness.grouping import grouped
from harness.packages import REPOSITORIES
from harness.records import Outcome, Stack
from harness.report import words
from harness.report.marks import SYMBOLS, Mark, mark_of
from harness.report.model import ReportData, stack_id
from harness.report.sentences import headline, sentence, silence
from harness.report.tracebacks import passages
from harness.text import counted, plural, size

# Neither HTML nor XML allows them, even escaped.
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_FILTERS = (
    *(counted, plural, size, isnan, stack_id, mark_of, passages, headline, sentence, silence),
    *(words.cause, words.decibels, words.number, words.percent, words.seconds, words.slug),
    *(words.issue_url, words.printable, words.short_name, words.run_command, words.bisect_command),
    *(changed_packages, compare_links, delegated_share, fingerprint, judged, ranked),
)


def _case_packages(changes: Sequence[Change]) -> list[PackageMove]:
    return case_packages((change.before, change.after) for change in changes)


def _by_cause(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    return list(grouped(outcomes, fingerprint).values())


def _with_code(text: str) -> Markup:
    """The harness's own prose, in which backticks mark code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


class _CompiledTemplates(BytecodeCache):
    """Shared by all environments, since compiling takes longer than rendering a small site."""

    _code: ClassVar[dict[str, bytes]] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(self._code.get(bucket.key, b""))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key] = bucket.bytecode_to_string()


class Renderer:
    """Fills the templates of one site."""

    def __init__(self, report: ReportData) -> None:
        self._report = report
        # Links are relative, so there is one for pages at the top and one for those in folders.
        self._environments = {root: self._environment(root) for root in ("", "../")}

    def page(self, name: str, template: str = "", /, **values: object) -> tuple[str, bytes]:
        environment = self._environments["../" * name.count("/")]
        text = environment.get_template(template or name).render(values)
        return name, text.encode(errors="replace").translate(None, _CONTROLS)

    def _environment(self, root: str) -> Environment:
        environment = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            bytecode_cache=_CompiledTemplates(),
        )

        @cache
        def table_cell(mark: Mark | None) -> Markup:
            macros = environment.get_template("macros.html").module
            return Markup(macros.table_cell(mark))  # type: ignore[attr-defined]

        def table_cells(cell: Cell, groups: list[list[StackStatus]]) -> Markup:
            spans = (column.span(cell) for columns in groups for column in columns)
            return Markup("".join([table_cell(span and mark_of(span.verdict)) for span in spans]))

        def stack_url(stack: Stack) -> str:
            return f"{root}stack/{stack_id(stack)}.html"

        environment.filters |= {function.__name__: function for function in _FILTERS}
        environment.filters |= {
            "with_code": _with_code,
            "by_cause": _by_cause,
            "case_packages": _case_packages,
            "lane_name": self._report.lane_name,
            "bisection_of": self._report.bisection_of,
        }
        environment.tests["contains"] = contains
        environment.globals |= {
            "root": root,
            "report": self._report,
            "table_cells": table_cells,
            "stack_url": stack_url,
            "KINDS": ChangeKind,
            "SYMBOLS": SYMBOLS,
            "REPOSITORIES": REPOSITORIES,
        }
        return environment
