import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.stacks.fake_wheels import executorch

NOXFILE = Path(__file__).parents[2] / "noxfile.py"


def test_nox_lists_one_session_for_each_default_stack(world):
    world.configure('matrix = ["7.1.0", "executorch==7.1.0,torch==8.2.0"]\nnightlies = 1')
    for day in (18, 19):
        world.index.publish(executorch(f"7.2.0.dev202608{day}", ["torch==8.1.0"]))
        world.identify("nightly-executorch")
    shutil.copy(NOXFILE, world.root)
    command = [sys.executable, "-m", "nox", "--list", "--json", "-s", "matrix"]
    sessions = json.loads(subprocess.check_output(command))
    listed = [session["call_spec"]["stack"] for session in sessions]
    assert listed == [pin.name for pin in world.stacks().default()]
    assert listed[-1] == "nightly-executorch:2026-08-19"
