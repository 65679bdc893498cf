"""What differs between two stacks, as JSON."""

from dataclasses import asdict
from typing import Any

from harness.analysis import changed_packages, compare_links, explain
from harness.analysis.groups import ChangeGroup
from harness.analysis.metrics import figures
from harness.analysis.owners import BisectAnswers
from harness.analysis.rows import cell_document
from harness.analysis.stack_diff import StackDiff
from harness.cli.stored import brief


def document(found: StackDiff, answers: BisectAnswers) -> dict[str, Any]:
    facts = ("broken", "shards", "missing_shards", "missing_cells")
    sides = {
        side: {name: getattr(coverage, name) for name in facts}
        for side, coverage in zip(("before", "after"), found.coverage, strict=True)
    }
    return {
        "before": found.before.name,
        "after": found.after.name,
        "platform": found.after.platform,
        "groups": [_group_document(group, answers) for group in found.groups],
        "unchanged": len(found.unchanged),
        "passing": [cell_document(now.cell) | figures(was, now) for was, now in found.passing],
        "not_compared": {
            reason: list(map(cell_document, cells)) for reason, cells in found.apart.items()
        },
        "slower": [
            cell_document(step.cell) | {"before": step.was, "after": step.now}
            for step in found.slower
        ],
        "coverage": sides,
        "packages": changed_packages(found.before, found.after),
        "case_packages": [
            {"name": name, "before": old, "after": new} for name, old, new in found.case_packages
        ],
        "links": compare_links(found.before, found.after),
    }


def _group_document(group: ChangeGroup, answers: BisectAnswers) -> dict[str, Any]:
    return {
        "kind": group.kind,
        "fingerprint": group.fingerprint,
        "confirmed": group.confirmed,
        **asdict(explain(group.example, answers)),
        "changes": [
            {
                "case": change.after.case,
                "flow": change.after.flow,
                "before": brief(change.before),
                "after": brief(change.after),
                "details": change.details,
            }
            for change in group.changes
        ],
    }
