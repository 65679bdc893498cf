"""A flow that does the job which the host left in the probe's scratch folder."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from harness.probe import loading
from harness.probe.flows import Flow
from harness.probe.repro import observing, recording
from harness.probe.trial import Trial


class Inspector(Flow):
    # A failed export is among the things to look at.
    shares_export = False

    def execute(self, trial: Trial, folder: Path) -> str:
        # Loading this file put its folder there, where it would hide the user's modules.
        sys.path.remove(str(Path(__file__).parent))
        job = json.loads(Path(tempfile.gettempdir(), "repro-job.json").read_bytes())
        if job["action"] == "record":
            recording.record(trial, job["call"], Path(job["folder"]))
            return "passed"
        if job["file"]:
            observing.tell_builder(Path(job["file"]), job["case"])
        return observing.observe(loading.load_flow(**job["flow"]), trial, Path(job["folder"]))
