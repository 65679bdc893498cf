"""Whether a smaller model, or a script, fails as the case did."""

import re

import msgspec

from harness.analysis import fingerprint, signature_of
from harness.analysis.extents import much_worse
from harness.analysis.fingerprints import Signature
from harness.records import Failure, Outcome

# The output and the call that the message of a wrong result names.
PLACE = re.compile(r" in output (.*?) of call (\d+)")
_HARNESS = re.compile(r"got (\S+), expected ([^\s,]+)")
_TORCH = re.compile(r"(?:Greatest a|A)bsolute difference: (\S+)")
# What `torch.testing.assert_close` says, and the harness's words for it. The first found applies.
_COMPLAINTS = {
    r"attribute 'dtype' do not match": "wrong dtype",
    r"attribute 'shape' do not match": "wrong shape",
    r"(?i)absolute difference: (nan|inf)": "misplaced NaN or infinity",
    r"are not (close|equal)": "wrong values",
    r"wrong number of outputs|^No comparison pair": "wrong structure",
}


def alike(original: Outcome, smaller: Outcome) -> bool:
    """One signature, leaving out what it takes from the graph's operators or the case's name.

    Those two change as a graph shrinks. An operator that the error itself names still counts.
    """
    return original.status == smaller.status and _bare(original) == _bare(smaller)


def agree(one: Outcome, other: Outcome) -> bool:
    """Whether a script's own run and a replay of its model have one failure."""
    errors = one.metrics.max_error, other.metrics.max_error
    is_as_wrong = not (much_worse(*errors) or much_worse(*reversed(errors)))
    return one.status.is_failure and alike(one, other) and is_as_wrong


def _bare(outcome: Outcome) -> Signature | None:
    if outcome.failure is None:
        return None
    bare = msgspec.structs.replace(outcome.failure, operator="", diverges_at="")
    return signature_of(bare, outcome.stage)


def is_reproduced(original: Outcome, script: Outcome) -> bool:
    """Whether a script's run has the original's fingerprint, and a wrong result its size too."""
    if not (original.failure and script.failure):
        return False
    # A script cannot report the operators of its model, which are the case's own.
    failure = msgspec.structs.replace(script.failure, operator=original.failure.operator)
    if original.failure.kind == "Mismatch":
        if not _is_same_mismatch(original.failure, failure):
            return False
        failure = original.failure
    told = msgspec.structs.replace(script, case=original.case, failure=failure)
    return fingerprint(told) == fingerprint(original)


def _is_same_mismatch(original: Failure, script: Failure) -> bool:
    """The script compares the one output of the one call that was wrong."""
    what = next((w for said, w in _COMPLAINTS.items() if re.search(said, script.message)), None)
    # A check that is added to a plain script says the harness's own words, as the watcher does.
    what = what or re.split(r" in output |\n", script.message)[0]
    if not (what and original.message.startswith(what)):
        return False
    values, difference = _HARNESS.search(original.message), _TORCH.search(script.message)
    if what != "wrong values" or not (values and difference):
        return True
    was, now = abs(float(values[1]) - float(values[2])), float(difference[1])
    return not (much_worse(was, now) or much_worse(now, was))
