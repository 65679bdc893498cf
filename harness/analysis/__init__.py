"""What outcomes mean. Pure functions, apart from reading and writing known.toml and baselines."""

from harness.analysis.bisections import Bisection
from harness.analysis.changes import Change, ChangeKind, Reading, change, reading
from harness.analysis.explanations import Explanation, cause_of, explain
from harness.analysis.extents import same_failure
from harness.analysis.fingerprints import fingerprint, signature, signature_of
from harness.analysis.known import KnownFailure, KnownFailures, ProjectFailures, known_files
from harness.analysis.lanes import changed_packages, compare_links
from harness.analysis.metrics import Thresholds, metric_regressions
from harness.analysis.sweep import timelines
from harness.analysis.timeline import Timeline
from harness.analysis.verdicts import Verdict, settle, settle_cells

__all__ = [
    "Bisection",
    "Change",
    "ChangeKind",
    "Explanation",
    "KnownFailure",
    "KnownFailures",
    "ProjectFailures",
    "Reading",
    "Thresholds",
    "Timeline",
    "Verdict",
    "cause_of",
    "change",
    "changed_packages",
    "compare_links",
    "explain",
    "fingerprint",
    "known_files",
    "metric_regressions",
    "reading",
    "same_failure",
    "settle",
    "settle_cells",
    "signature",
    "signature_of",
    "timelines",
]
