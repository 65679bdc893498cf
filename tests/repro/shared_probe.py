"""Reproduces many cells from one warm probe, which spares each the stack's imports."""

from contextlib import ExitStack, contextmanager

import pytest
from msgspec.structs import replace

from harness.history import History
from harness.project import Project
from harness.repro.reproduce import Reproduction
from harness.repro.target import FailingCell
from harness.repro.workspace import Workspace
from harness.runner.collect.selection import Selection
from harness.runner.engine import Engine
from harness.runner.execution.live_stack import LiveStack


@contextmanager
def reproductions(root, stack, paths=(), flows=(), only=None):
    """Gives a function from a cell to its Reproduction, and the list of all that was told."""
    project, told, perform = Project.find(root), [], LiveStack.perform
    with History.open(project.database) as history, ExitStack() as held:
        patch = held.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(LiveStack, "perform", lambda own, t: perform(own, replace(t, fresh=False)))
        engine = Engine(project, history, Selection(tuple(paths), tuple(flows), everything=True))
        (pin,) = engine.stacks.resolve(stack)
        held.enter_context(engine.keeping(pin))

        def reproduction(*cell):
            told.clear()
            outcome = engine.run(pin, [cell], rerun=True).results[cell].outcome
            (scratch := root / "scratch").mkdir(exist_ok=True)
            workspace = Workspace(held.enter_context(engine.variations(pin, cell)), scratch)
            return Reproduction(project, history, FailingCell(workspace, outcome, pin), told.append)

        yield reproduction, told
