"""The part of `harness repro` that needs the stack. No verdict depends on it."""
