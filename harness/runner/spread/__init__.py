"""Spreads tasks over workers, as the items of a pytest session under xdist."""

# The key under which xdist hands its workers their tasks.
JOB = "harness-job"
