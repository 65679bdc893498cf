"""How much of executorch's Python a suite executes. See docs/corpus.md."""
