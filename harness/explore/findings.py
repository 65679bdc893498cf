"""What an exploration gives. It is also the JSON that the command prints."""

from msgspec import Struct

from harness.explore.triage import Harm


class NewFailure(Struct, frozen=True, kw_only=True):
    """One cause, with the smallest program that was seen to have it."""

    fingerprint: str
    harm: Harm
    case: str
    flow: str
    message: str
    # The program's statements.
    code: list[str]
    case_file: str
    # Set if a new interpreter has shown the failure with it.
    script: str | None = None


class ExplorationReport(Struct, kw_only=True):
    """What was tried, and the causes that were found, the worst first."""

    stack: str
    baseline: str | None
    seed: int
    programs: int = 0
    # What became of the cells, and how many got as far as being compared.
    cells: dict[str, int] = {}
    compared: int = 0
    # Spent on new programs, as against shrinking and verifying.
    search_seconds: float = 0
    findings: list[NewFailure] = []
    # No script showed these, or the time ran out before one was written.
    unverified: list[NewFailure] = []
