import io

import torch

from harness.probe import channel
from harness.probe.flows.xnnpack import Xnnpack
from harness.probe.trial import Programs, Trial


class Saved(Xnnpack):
    """XNNPACK, after a trip through `torch.export.save` and `load`."""

    name = "saved"

    def export(self, trial: Trial) -> Programs:
        programs = trial.programs()
        channel.enter("export")
        return {name: _round_trip(program) for name, program in programs.items()}


def _round_trip(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    archive = io.BytesIO()
    torch.export.save(program, archive)
    archive.seek(0)
    return torch.export.load(archive)
