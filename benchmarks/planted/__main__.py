"""`python -m benchmarks.planted [FOLDER]`. XNNPACK's results are kept in FOLDER, and used again."""

import subprocess
import sys
import tempfile

from benchmarks.measure import NEWEST, ROOT
from harness.project import Project
from harness.redaction import stack_environment
from harness.stacks import Stacks

stacks = Stacks(Project.find(ROOT))
with stacks.use(*stacks.resolve(NEWEST)) as stack, tempfile.TemporaryDirectory() as scratch:
    command = [stack.python, "-m", "benchmarks.planted.scores", *(sys.argv[1:] or [scratch])]
    env = stack_environment(stack.python) | {"PYTHONPATH": str(ROOT)}
    sys.exit(subprocess.run(command, env=env, check=False).returncode)
