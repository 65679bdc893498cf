"""An outcome's reuse key: a digest for each of the things that went into it, joined by dots."""

# In order. Only a case that is built again before it is reused has the last two, and a run that
# failed early lacks them.
PARTS = (
    "the harness",
    "its flow",
    "its code",
    "its requirements",
    "its inputs or weights",
    "its graph",
)


def has_other_code(key: str | None, other: str | None) -> bool:
    """Whether they differ in the harness, the flow or the case's code, which no stack affects."""
    if not (key and other):
        return False
    return difference(key, other) in PARTS[:3]


def difference(key: str, other: str) -> str | None:
    """The first part in which they differ, in words."""
    parts = zip(PARTS, key.split("."), other.split("."), strict=False)
    return next((name for name, ours, theirs in parts if ours != theirs), None)
