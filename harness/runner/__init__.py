"""Plans the cells of a stack, has a probe run them, and stores their outcomes."""
