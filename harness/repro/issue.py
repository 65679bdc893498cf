"""The text of an issue, under the headings of the owning project's bug template."""

import getpass
import itertools
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.analysis import error_text, explain, settle
from harness.analysis.fingerprints import same_cause
from harness.analysis.owners import bisect_answers, owner_of
from harness.history import History
from harness.packages import REPOSITORIES
from harness.records import Outcome, Stack, Status
from harness.redaction import redact
from harness.stacks.names import at_commit, is_mix
from harness.text import code_block, code_span
from harness.tracebacks import Frame, split

# Heading -> the parts that go under it.
_TEMPLATES = {
    "executorch": {
        "### 🐛 Describe the bug": ("summary", "range", "script", "error", "files"),
        "### Versions": ("versions",),
    },
    "torch": {
        "### 🐛 Describe the bug": ("summary", "range", "script", "files"),
        "### Error logs": ("error",),
        "### Versions": ("versions",),
    },
    "coremltools": {
        "## 🐞Describing the bug": ("summary",),
        "## Stack Trace": ("error",),
        "## To Reproduce": ("script",),
        "## System environment": ("versions",),
        "## Additional context": ("range", "files"),
    },
    "torch-xla": {
        "## 🐛 Bug": ("summary", "error"),
        "## To Reproduce": ("script",),
        "## Expected behavior": ("expectation",),
        "## Environment": ("versions",),
        "## Additional context": ("range", "files"),
    },
}
# GitHub takes 65,536 characters in all.
_LONGEST_SCRIPT, _LONGEST_ERROR = 30_000, 12_000
_OUTER_FRAMES, _INNER_FRAMES, _LOG_LINES = 3, 8, 12
# User names that are also common words in code. They are hidden only in paths and addresses.
_ROLES = {"root", "user", "runner", "admin", "ubuntu", "test", "build", "dev", "app", "ci", "torch"}


@dataclass(frozen=True)
class Issue:
    """A bug report. `repository` is empty where the owner has none that is known."""

    owner: str
    repository: str
    title: str
    body: str


@dataclass(frozen=True)
class Evidence:
    """All that an issue is written from."""

    # The case's own failure, that of the model in the script, and the script's run if it agreed.
    original: Outcome
    reported: Outcome
    verified: Outcome | None
    script: str
    files: list[str]
    remarks: list[str]


def write(evidence: Evidence, history: History) -> Issue:
    outcome = evidence.reported
    explanation = explain(outcome)
    owner = owner_of(evidence.original, bisect_answers(history, history.bisections()))
    parts = {
        "summary": _summary(evidence, explanation.cause),
        "range": affected(evidence.original, history),
        "script": _script(evidence),
        "error": _error(evidence.verified or outcome),
        "expectation": "The same result as in eager mode.",
        "files": "Files beside the script: " + ", ".join(map(code_span, evidence.files[:20])),
        "versions": _versions(evidence.original),
    }
    sections = [
        "\n\n".join(
            [heading, *(parts[name] for name in names if name != "files" or evidence.files)]
        )
        for heading, names in _TEMPLATES.get(owner, _TEMPLATES["executorch"]).items()
    ]
    # The numbers of a wrong result are in the body.
    cause = re.sub(r" in output .*? of call \d+.*?(?=( \(aten[^)]*\))?$)", "", explanation.cause)
    title = f"[{outcome.flow}] {cause}"[:200]
    body = "\n\n".join(sections) + "\n"
    return Issue(owner, _repository(owner, evidence.original), anonymous(title), anonymous(body))


def _repository(owner: str, outcome: Outcome) -> str:
    failure = outcome.failure
    assert failure is not None
    if owner == failure.flow_owner and failure.tracker:
        return failure.tracker
    return REPOSITORIES.get(owner, "")


def anonymous(text: str, passed: Iterable[str] = ()) -> str:
    """Without secrets, the home directory or the user's name."""
    for home in {str(Path.home()), str(Path.home().resolve())} - {"/"}:
        text = re.sub(rf"(?<![\w.-]){re.escape(home)}(?![\w-])", "~", text)
    with suppress(KeyError, OSError):  # a container's user may have no name
        name = getpass.getuser()
        alone = rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"
        is_word = name in _ROLES or len(name) < 3
        text = re.sub(rf"(?<=/){alone}|{alone}(?=@)" if is_word else alone, "<user>", text)
    return redact(text, passed)


def affected(outcome: Outcome, history: History) -> str:
    """A table of the stored results of the unedited case, in stretches of equal ones."""
    runs: dict[str, list[Outcome]] = {}
    for stored in history.outcomes(cells=[outcome.cell]):
        is_wanted = stored.stack.key == outcome.stack.key or not is_mix(stored.stack.name)
        if is_wanted and stored.info.same_series(outcome.info):
            runs.setdefault(stored.stack.key, []).append(stored)
    stacks = [stack for stack in history.stacks() if stack.key in runs]
    results = [(s, _result(settle(runs[s.key]).outcome, outcome)) for s in stacks]
    results.sort(key=lambda pair: pair[0].platform)
    rows = [
        "Affected versions, of those that were run:",
        "",
        "| versions | platform | result |",
        "|---|---|---|",
    ]
    for (where, _, result), group in itertools.groupby(
        [pair for pair in results if pair[1]],
        lambda p: (p[0].platform, p[0].lane or p[0].key, p[1]),
    ):
        names = [_label(stack) for stack, _ in group]
        span = (
            ", ".join(names) if len(names) < 3 else f"{names[0]} to {names[-1]} ({len(names)} run)"
        )
        rows.append(f"| {span} | {where} | {result} |")
    return "\n".join(rows)


def _result(stored: Outcome, failing: Outcome) -> str:
    if stored.status.is_failure:
        same = same_cause(stored, failing)
        return "**this failure**" if same else f"another failure, at {stored.stage}"
    return {Status.PASSED: "passes", Status.LOWERED: "lowers (not run)"}.get(stored.status, "")


def _label(stack: Stack) -> str:
    executorch, torch = (stack.versions.get(name, "?") for name in ("executorch", "torch"))
    return f"executorch {executorch} (torch {torch})"


def _summary(evidence: Evidence, cause: str) -> str:
    outcome = evidence.reported
    recipe = (
        "The script" if outcome.flow == "script" else f"With {code_span(outcome.flow)}, the model"
    )
    verb = {Status.CRASHED: "crashes", Status.TIMEOUT: "hangs"}.get(outcome.status, "fails")
    what = f"{verb} at the **{outcome.stage}** stage"
    if outcome.failure and outcome.failure.kind == "Mismatch":
        what = "gives a result that differs from eager's (stage: **compare**)"
    lead = f"{recipe} below {what} on {_label(outcome.stack)}:"
    return "\n\n".join([lead, code_block(cause), *evidence.remarks])


def _script(evidence: Evidence) -> str:
    lead = "Save this as `repro.py` and run `uv run repro.py`, which installs the pinned packages."
    stack = evidence.original.stack
    if at := at_commit(stack.name):
        commit = stack.git_hashes.get(at.package)
        revision = code_span(commit) if commit else "the edited working tree"
        lead += (
            f" **The failure needs {at.package}'s Python files from {revision}, which those pins"
            " lack.** Run it with a build of that, or with the interpreter that"
            f" {code_span(f'harness stacks build {at}')} prints."
        )
    if not evidence.verified:
        lead += " **When it was tried, this script did not show the same failure.**"
    if len(evidence.script) > _LONGEST_SCRIPT:
        return lead.replace("Save this as", "Save the attached")
    return f"{lead}\n\n{code_block(evidence.script, 'python')}"


def _error(outcome: Outcome) -> str:
    failure = outcome.failure
    assert failure is not None
    text = _shortened(failure.traceback)
    if failure.message.strip()[:80] not in text:
        text = f"{text}\n{failure.message}".strip()
    if len(text) > _LONGEST_ERROR:
        text = f"{text[: _LONGEST_ERROR // 2]}\n[...]\n{text[-_LONGEST_ERROR // 2 :]}"
    # The runtime gives its reasons to its log, and only a code to the exception.
    logged = error_text.native_lines(failure.log) if failure.kind != "Mismatch" else []
    log = [f"[{file}] {line}"[:500] for file, line in logged]
    return code_block("\n".join([*log[-_LOG_LINES:], text]))


def _shortened(traceback: str) -> str:
    """Without the harness's frames, which mean nothing to a maintainer, and the middle ones."""
    kept, hidden = [], ("harness/", "<frozen ", "<string>")
    for _, run in itertools.groupby(split(traceback), type):
        parts = [p for p in run if not (isinstance(p, Frame) and p.file.startswith(hidden))]
        texts = [part.text if isinstance(part, Frame) else part for part in parts]
        if (extra := len(texts) - _OUTER_FRAMES - _INNER_FRAMES) > 1:
            texts[_OUTER_FRAMES:-_INNER_FRAMES] = [f"  [... {extra} frames ...]\n"]
        kept += texts
    return "".join(kept).strip()


def _versions(outcome: Outcome) -> str:
    stack = outcome.stack
    versions = stack.versions | outcome.extra_versions
    names = dict.fromkeys([*REPOSITORIES, "numpy", *outcome.extra_versions])
    lines = [
        f"{name}=={versions[name]}" + (f" (git {h})" if (h := stack.git_hashes.get(name)) else "")
        for name in names
        if name in versions
    ]
    return code_block("\n".join([*lines, f"Python {stack.python}", f"OS: {platform.platform()}"]))
