"""The baselines' plain script: one cell in its own process, with no warm probe and no history.

STACK/bin/python one_cell.py CASE_FILE CASE FLOW_FILE FLOW_CLASS
"""

import sys
import tempfile
from pathlib import Path

from harness.probe import loading
from harness.probe.trial import Trial

case_file, case, flow_file, flow_class = sys.argv[1:]
_, builders = loading.load_cases(Path(case_file))
flow, trial = loading.load_flow(flow_file, flow_class), Trial(builders[case])
with tempfile.TemporaryDirectory() as folder:
    print(flow.execute(trial, flow.export(trial), Path(folder)))
