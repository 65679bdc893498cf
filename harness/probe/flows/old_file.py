from pathlib import Path

from harness.probe import channel
from harness.probe.flows import Flow
from harness.probe.runtime import Signature, register_quantized_kernels
from harness.probe.trial import Trial


class OldFile(Flow):
    """Runs a kept program. It has no `name`: the host gives one for each producer."""

    shares_export = False

    def make(self, trial: Trial, folder: Path) -> tuple[Path, dict[str, Signature]]:
        channel.enter("load")
        options = trial.case.options
        if options["quantized"]:
            register_quantized_kernels()
        return options["file"], options["signatures"]

    def warm_up(self) -> None:
        """Nothing is lowered here."""
