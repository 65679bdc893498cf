"""`harness publish`."""

import os
import re
from typing import Annotated

from msgspec import Meta
from typer import Option

from harness.analysis import Thresholds, timelines
from harness.analysis.baselines import project_accepting
from harness.cli import options
from harness.cli.stored import open_history
from harness.cli.text import show, show_json
from harness.errors import UsageError
from harness.github import GitHub
from harness.project import Project, Table
from harness.publish.causes import causes
from harness.publish.tracker import Tracker
from harness.publish.updates import IssueAction, IssueUpdate, updates
from harness.records import Lane
from harness.text import code_span

_DONE = {IssueAction.OPEN: "Opened", IssueAction.CLOSE: "Closed", IssueAction.REOPEN: "Reopened"}


class PublishSettings(Table, frozen=True):
    repository: str = ""
    # Without a comma, which a listing would read as two labels.
    label: Annotated[str, Meta(pattern=r"^[^,]{1,50}$")] = "export-regression"
    max_new: Annotated[int, Meta(ge=0)] = 5
    lanes: tuple[Lane, ...] = tuple(Lane)


def command(
    repository: Annotated[
        str | None,
        Option(metavar="OWNER/NAME", help="Default: the setting, else GITHUB_REPOSITORY."),
    ] = None,
    max_new: Annotated[
        int | None, Option(metavar="N", min=0, help="Open at most this many issues. Default: 5.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print what would be written, and write nothing.")
    ] = False,
    db: options.Database = None,
    json: options.Json = False,
) -> None:
    """Open, close and reopen one GitHub issue for each confirmed new failure."""
    project = Project.find()
    settings = project.table("publish", PublishSettings)
    repository = _checked(repository or settings.repository or os.environ.get("GITHUB_REPOSITORY"))
    github = GitHub()
    if not (github.has_token or dry_run):
        raise UsageError("set GITHUB_TOKEN or GH_TOKEN to a token that can write issues")
    with open_history(project, db) as history:
        every = timelines(history, project.table("changes", Thresholds))
        bisections = history.bisections()
    lanes = [one for one in every if one.lane in settings.lanes]
    found = causes(lanes, project_accepting(project))
    tracker = Tracker(github, repository, settings.label)
    done = []
    cap = settings.max_new if max_new is None else max_new
    for update in updates(found, bisections, tracker, cap):
        number = (update.issue and update.issue.number) if dry_run else update.apply(tracker)
        show(_lines(update, f"{repository}#{number}" if number else "an issue", dry_run), err=json)
        done.append(
            {"action": update.action, "fingerprint": update.fingerprint, "issue": number}
            | {"title": update.title, "text": update.text}
        )
    if not done:
        show([f"No issue of {repository} needs a change."], err=json)
    if json:
        show_json({"repository": repository, "dry_run": dry_run, "actions": done})


def _checked(repository: str | None) -> str:
    if not repository:
        raise UsageError(
            "name a repository: --repository, or `repository` in [tool.harness.publish]"
        )
    if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", repository, re.A):
        raise UsageError(f"a repository is written OWNER/NAME, not {repository!r}")
    return repository


def _lines(update: IssueUpdate, issue: str, dry_run: bool) -> list[str]:
    """Markdown, for a job's summary."""
    what = code_span(f"{update.fingerprint} {update.title}".strip())
    if update.action is IssueAction.DEFER:
        return [f"- Over the cap, so left for the next run: {what}"]
    if dry_run:
        return [f"- Would {update.action} {issue}: {what}", "", update.text]
    return [f"- {_DONE[update.action]} {issue}: {what}"]
