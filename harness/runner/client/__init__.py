"""The host's side of the probe: starting it, and taking one task through its processes."""
