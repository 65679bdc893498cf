from pathlib import Path

from harness import Case
from harness.probe import channel
from harness.probe.flows.executorch_flow import Flow, Pte
from harness.probe.runtime import register_quantized_kernels
from harness.probe.trial import Programs, Trial


class OldFile(Flow):
    """Runs a kept program. It has no `name`: the host gives one for each producer."""

    shares_export = False

    def export(self, trial: Trial) -> Programs:
        return {}

    def make(self, programs: Programs, case: Case, folder: Path) -> Pte:
        channel.enter("load")
        if case.options["quantized"]:
            register_quantized_kernels()
        return Pte(case.options["file"], case.options["signatures"], {})

    def warm_up(self) -> None:
        """Nothing is lowered here."""
