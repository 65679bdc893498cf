"""Plays a workflow file on this machine, one job after another.

It knows as much of GitHub Actions as this project's workflows use, and fails on anything else.
Each job starts in an empty folder, so only artifacts and the remote carry anything between them.
"""

import fnmatch
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import yaml

WORKFLOWS = Path(__file__).parents[2] / ".github" / "workflows"
_TOKEN = re.compile(r"'[^']*'|&&|\|\||[!=]=|!|[A-Za-z_][\w.-]*\(?|[(),]")
_OPERATORS = {"&&": "and", "||": "or", "!": "not"}


@dataclass
class Played:
    # Job -> success, failure or skipped, and its outputs.
    jobs: dict = field(default_factory=dict)
    # (job, command, exit status).
    commands: list = field(default_factory=list)
    summary: str = ""
    # What Pages serves, and what was kept as an artifact.
    site: Path | None = None
    kept_site: Path | None = None

    @property
    def faults(self):
        return [(job, status) for job, _, status in self.commands if status]


def called_by(job):
    return WORKFLOWS / Path(job["uses"].partition("@")[0]).name


class Player:
    def __init__(self, caller, remote, folder, github, variables, inputs, lost=(), public=True):
        """`caller` is a workflow file that calls one of ours.

        `lost` are patterns of artifacts that never arrive.
        """
        (call,) = yaml.safe_load(caller.read_text())["jobs"].values()
        self._workflow = yaml.safe_load(called_by(call).read_text())
        self._remote, self._folder, self._variables = remote, folder, variables
        self._inputs = _expand(call["with"], {"inputs": inputs}) | inputs
        self._lost, self._github = lost, github
        self._event = {"repository": {"visibility": "public" if public else "private"}}
        self._artifacts = folder / "artifacts"
        self._artifacts.mkdir(parents=True)
        self._played = Played()

    def play(self):
        for name, job in self._workflow["jobs"].items():
            self._played.jobs[name] = self._job(name, job)
        for artifact in self._artifacts.glob("site*"):
            if artifact.name == "site":
                self._played.kept_site = artifact
            elif _artifact_id(artifact) in self._github.deployments.values():
                self._played.site = artifact
        return self._played

    def _job(self, name, job):
        needed = job.get("needs", [])
        needs = {n: self._played.jobs[n] for n in ([needed] if isinstance(needed, str) else needed)}
        context = {"inputs": self._inputs, "needs": needs}
        if not _holds(job, context, all(n["result"] == "success" for n in needs.values())):
            return {"result": "skipped", "outputs": {}}
        axes = _expand(job.get("strategy", {}).get("matrix", {}), context)
        results = [
            self._instance(name, job, context | {"matrix": dict(zip(axes, values, strict=True))})
            for values in itertools.product(*axes.values())
        ]
        return min(results, key=lambda result: result["result"] == "success")

    def _instance(self, name, job, context):
        assert _expand(job["runs-on"], context).startswith("ubuntu"), "only Linux can be played"
        home = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._folder))
        for part in ("work", "temp"):
            (home / part).mkdir()
        token = "writer" if "write" in job["permissions"].values() else "reader"
        context |= {
            "github": {"token": token, "run_attempt": "1", "event": self._event},
            "runner": {"temp": str(home / "temp")},
            "steps": {},
        }
        context["env"] = _expand(self._workflow.get("env", {}) | job.get("env", {}), context)
        if job["permissions"].get("id-token") == "write":
            context["env"]["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{self._github.url}/id-token"
            context["env"]["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = "job"
        sound = True
        for step in job["steps"]:
            if not _holds(step, context, sound):
                continue
            if "uses" in step:
                inputs = _expand(step.get("with", {}), context)
                status, outputs = 0, self._action(step["uses"], inputs, home / "work")
            else:
                given = [context["env"], _expand(step.get("env", {}), context)]
                status, outputs = self._run(name, step["run"], given, home)
            sound &= status == 0
            outcome = "failure" if status else "success"
            context["steps"][step.get("id")] = {"outputs": outputs, "outcome": outcome}
        outputs = _expand(job.get("outputs", {}), context)
        return {"result": "success" if sound else "failure", "outputs": outputs}

    def _run(self, job, command, given, home):
        # The harness under test is installed already.
        if command.startswith("pip install "):
            return 0, {}
        files = {"GITHUB_OUTPUT": home / "output", "GITHUB_STEP_SUMMARY": home / "summary"}
        for file in files.values():
            file.write_text("")
        variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "GH_", "ACTIONS_"))
        }
        for more in (*given, files, self._variables):
            variables |= {name: str(value) for name, value in more.items()}
        variables["RUNNER_TEMP"] = str(home / "temp")
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        print(f"[{job}] {command}", flush=True)
        started = time.monotonic()
        shell = ["bash", "-e", "-c", command]
        status = subprocess.run(shell, cwd=home / "work", env=variables, check=False).returncode
        print(f"[{job}] exit {status} after {time.monotonic() - started:.0f} s", flush=True)
        self._played.commands.append((job, command, status))
        self._played.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        lines = files["GITHUB_OUTPUT"].read_text().splitlines()
        return status, dict(line.split("=", 1) for line in lines)

    def _action(self, uses, inputs, work):
        path = work / inputs.get("path", "")
        match uses.partition("@")[0].removeprefix("actions/"):
            case "checkout":
                clone = ["git", "clone", "--quiet", "--single-branch", self._remote, work]
                subprocess.run(clone, check=True)
            case "setup-python":
                pass
            case "upload-artifact" | "upload-pages-artifact":
                name = inputs["name"]
                refused = [f for f in path.rglob("*") if re.search(r'[":<>|*?\r\n]', f.name)]
                assert not refused, f"GitHub refuses these names in an artifact: {refused}"
                if path.exists() and not any(fnmatch.fnmatch(name, lost) for lost in self._lost):
                    hidden = shutil.ignore_patterns(".*")
                    shutil.copytree(path, self._artifacts / name, ignore=hidden)
                    return {"artifact_id": _artifact_id(self._artifacts / name)}
            case "download-artifact" if "name" in inputs:
                shutil.copytree(self._artifacts / inputs["name"], path, dirs_exist_ok=True)
            case "download-artifact":
                found = list(self._artifacts.glob(inputs["pattern"]))
                for artifact in found:
                    shutil.copytree(artifact, path / artifact.name if len(found) > 1 else path)
            case unknown:
                raise NotImplementedError(unknown)
        return {}


def _artifact_id(folder):
    return zlib.crc32(bytes(folder))


def _holds(item, context, sound):
    """Whether a job or a step runs. `sound` is whether all before it succeeded."""
    condition = item.get("if", "success()").removeprefix("${{").removesuffix("}}")
    unconditional = re.search(r"(always|cancelled)\(", condition)
    return bool((sound or unconditional) and _evaluate(condition, context))


def _expand(value, context):
    if isinstance(value, dict):
        return {key: _expand(one, context) for key, one in value.items()}
    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{\{([^}]*)\}\}", value):
        return _evaluate(whole[1], context)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(_evaluate(found[1], context)), value)


def _evaluate(expression, context):
    def look_up(name):
        value = context
        for part in name.split("."):
            value = defaultdict(str, value or {})[part]
        return value

    def translated(token):
        is_name = token[0].isalpha() and not token.endswith("(")
        return f"look_up({token!r})" if is_name else _OPERATORS.get(token, token)

    assert not _TOKEN.sub("", expression).strip(), f"cannot play {expression}"
    functions = {"always": lambda: True, "success": lambda: True, "cancelled": lambda: False}
    python = " ".join(map(translated, _TOKEN.findall(expression)))
    functions |= {"fromJSON": json.loads, "endsWith": str.endswith}
    return eval(python, {**functions, "look_up": look_up})
