from harness.probe.flows import Flow


class Portable(Flow):
    """No delegate: every operator runs on the runtime's own kernels."""

    name = "portable"
