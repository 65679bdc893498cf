"""Runs cells one at a time, forking from the steps that they have in common."""

import contextlib
import copy
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import psutil

from harness.runner.client.messages import Fault, Step, Task, Transcript
from harness.runner.client.process import ProbeLost, Process

# Seconds for importing a stack, which no cell is charged with.
_PATIENCE = 600


@dataclass
class _Checkpoint:
    """The state after some steps. Its process is None if they failed."""

    process: Process | None
    steps: list[Step] = field(default_factory=list)
    transcript: Transcript = field(default_factory=Transcript)


class Worker:
    """Takes tasks through a probe one at a time, and keeps the processes that later ones need."""

    def __init__(self) -> None:
        # A session first, then its descendants that later cells can start from.
        self._chain: list[_Checkpoint] = []
        self._serving: tuple[object, ...] | None = None
        self._spawning = False
        self._checks: list[tuple[Step, Transcript]] = []

    def run(self, task: Task, following: Task | None = None) -> Transcript:
        """`following` is the next cell, if known; it tells which steps are worth keeping."""
        try:
            self._connect(task)
            transcript = self._run(task, following)
            self._end_strays()
        except ProbeLost as error:
            self.close()
            message = f"the probe was lost: {error}"
            return Transcript(fault=Fault(kind="ProbeLost", message=message, machine_fault=True))
        return msgspec.structs.replace(transcript, fresh=self._spawning)

    def close(self) -> None:
        while self._chain:
            with contextlib.suppress(ProbeLost):
                self._drop()
        self._serving = None

    def _connect(self, task: Task) -> None:
        if self._serving == (task.probe, task.fresh):
            return
        self.close()
        self._checks.clear()
        self._spawning = task.fresh
        try:
            session = Process.session(task.probe, task.fresh, _PATIENCE)
        except ProbeLost:
            # This platform has no warm probe, or the stack crashed on the toy model.
            self._spawning = True
            session = Process.session(task.probe, True, _PATIENCE)
        self._chain = [_Checkpoint(session)]
        self._serving = (task.probe, task.fresh)

    def _run(self, task: Task, following: Task | None) -> Transcript:
        folder = tempfile.mkdtemp(dir=task.probe)
        try:
            if self._spawning:
                return self._run_fresh(task, folder)
            if (verdict := self._check(task)) and _rules_out(verdict):
                return verdict
            return self._run_forked(task, self._steps(task, folder), following)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _run_fresh(self, task: Task, folder: str) -> Transcript:
        process, transcript = self._session.child(spawn=True), Transcript()
        try:
            # A script does its own imports, as it would for its author.
            for step in (
                [Step("import", {"layer": task.layer}), _check_step(task)] if task.flow else []
            ):
                process.perform(step, transcript, _PATIENCE, task.memory_limit)
                if _rules_out(transcript):
                    return transcript
            for step in self._steps(task, folder):
                process.perform(step, transcript, task.timeout + task.grace, task.memory_limit)
                if transcript.fault:
                    return transcript
            if task.load.arguments.get("action", "").startswith("run"):
                # A script's verdict includes how its interpreter ends.
                process.perform(Step("exit"), transcript, task.timeout, task.memory_limit)
            return transcript
        finally:
            process.end()

    def _run_forked(self, task: Task, steps: list[Step], following: Task | None) -> Transcript:
        later = self._steps(following, "") if following and following.probe == task.probe else []
        usable = steps if task.shares_steps else []
        while self._chain[-1].steps != usable[: len(self._chain[-1].steps)]:
            self._drop()
        start = self._chain[-1]
        if start.process is None:
            assert start.transcript.fault is not None
            if not _is_shared(start.transcript.fault, task, following):
                self._drop()
            return start.transcript
        transcript, process = copy.deepcopy(start.transcript), start.process
        if len(start.steps) > 1 and later[: len(start.steps)] != start.steps:
            # A case's last flow needs no fork, which costs a tenth of a small cell.
            self._chain.pop()
        else:
            process = process.child(spawn=False)
        shared = sum(steps[:count] == later[:count] for count in range(1, len(steps)))
        for done in range(len(start.steps) + 1, len(steps) + 1):
            process.perform(steps[done - 1], transcript, task.timeout, task.memory_limit)
            shareable = task.shares_steps and done < len(steps)
            if transcript.fault:
                process.end()
                if shareable and _is_shared(transcript.fault, task, following):
                    self._chain.append(_Checkpoint(None, steps[:done], transcript))
                return transcript
            # Keep the imported file, and the last state that the next cell has in common.
            if shareable and done in (1, shared) and process.forkable:
                self._chain.append(_Checkpoint(process, steps[:done], copy.deepcopy(transcript)))
                process = process.child(spawn=False)
                if done == 1:
                    # The import is paid for once, by whichever cell comes first.
                    self._chain[-1].transcript.seconds.clear()
        process.end()
        return transcript

    def _steps(self, task: Task, folder: str) -> list[Step]:
        given: dict[str, Any] = {"layer": task.layer}
        if task.load.name != "script":
            given["env"] = [(name, os.environ[name]) for name in task.env if name in os.environ]
        steps = [Step(task.load.name, task.load.arguments | given)]
        if task.flow is None:
            return steps
        steps.append(Step("build", {"case": task.case, "transplant": task.transplant}))
        if last := task.instead:
            return [*steps, Step(last.name, last.arguments | {"flow": task.flow})]
        check = None if self._spawning else self._check(task)
        if check and not check.fault and check.value["shares_export"]:
            steps.append(Step("export"))
        flow: dict[str, Any] = {"flow": task.flow, "folder": folder, "keep_as": task.keep_as}
        return [*steps, Step("flow", flow | {"save_as": task.save_as, "known": task.known_graphs})]

    def _check(self, task: Task) -> Transcript | None:
        """Asks whether the stack has the flow, so that a cell is skipped before it can fail."""
        if task.flow is None:
            return None
        step = _check_step(task)
        for known, transcript in self._checks:
            if known == step:
                return transcript
        process, transcript = self._session.child(spawn=False), Transcript()
        process.perform(step, transcript, _PATIENCE, task.memory_limit)
        process.end()
        self._checks.append((step, transcript))
        return transcript

    @property
    def _session(self) -> Process:
        assert self._chain[0].process is not None
        return self._chain[0].process

    def _drop(self) -> None:
        if process := self._chain.pop().process:
            process.end()

    def _end_strays(self) -> None:
        """Whatever left its process group was adopted by the session."""
        kept = {checkpoint.process.pid for checkpoint in self._chain if checkpoint.process}
        with contextlib.suppress(psutil.Error):
            for process in psutil.Process(self._session.pid).children(recursive=True):
                if process.pid not in kept:
                    with contextlib.suppress(psutil.Error):
                        process.kill()


def imports(probe: str, modules: Sequence[str]) -> bool:
    """Whether a fork of the warm probe imports them all. Waits for the warm-up."""
    transcript = Transcript()
    try:
        with contextlib.ExitStack() as processes:
            session = Process.session(probe, False, _PATIENCE)
            processes.callback(session.end)
            fork = session.child(spawn=False)
            processes.callback(fork.end)
            fork.perform(Step("import", {"also": modules}), transcript, _PATIENCE, sys.maxsize)
    except ProbeLost:
        return False
    return transcript.fault is None


def _is_shared(fault: Fault, task: Task, following: Task | None) -> bool:
    """Whether the next cell would meet the same fault in the same step."""
    has_longer = following is None or following.timeout > task.timeout
    return not fault.machine_fault and not (fault.kind == "Timeout" and has_longer)


def _check_step(task: Task) -> Step:
    return Step("check", {"flow": task.flow, "layer": task.layer})


def _rules_out(check: Transcript) -> bool:
    return bool(check.fault or check.missing)
