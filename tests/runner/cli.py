"""Runs the real command in a scratch project."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

NEWEST, OLDER = "1.6.0", "1.5.1"
ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "harness"]
PRELUDE = """\
import os
import torch
from harness import Call, Case, case

class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)

"""


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @cached_property
    def outcomes(self):
        assert self.out, self.err
        return json.loads(self.out)["outcomes"]

    def one(self, case, flow=None, stack=None):
        (found,) = [
            o
            for o in self.outcomes
            if o["case"] == case and flow in (None, o["flow"]) and stack in (None, o["stack"])
        ]
        return found

    def verdict(self, *cell):
        outcome = self.one(*cell)
        return outcome["status"], outcome["stage"]


class Scratch:
    def __init__(self, root, settings=""):
        self.root = root
        self.write("pyproject.toml", f"[tool.harness]\n{settings}")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def cases(self, name, text):
        return self.write(f"cases/{name}.py", PRELUDE + textwrap.dedent(text))

    def copy_cases(self, folder):
        shutil.copytree(folder, self.root / "cases", dirs_exist_ok=True)

    def call(self, *command, **env):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.root,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=1500,
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    def harness(self, *arguments, **env):
        return self.call(*COMMAND, *arguments, **env)

    def run(self, *arguments, stack=NEWEST, **env):
        return self.harness("run", "--stack", stack, "--json", *arguments, **env)

    def stored(self):
        from harness.history import History

        with History.open(self.root / "results" / "results.db") as history:
            return history.outcomes()
