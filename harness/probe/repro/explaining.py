"""Runs a plain script again, and tells how to make it show by itself what the watcher found."""

from __future__ import annotations

import contextlib
import itertools
import shutil
import sys
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from harness.probe import channel, graphs, values
from harness.probe.repro import artifacts
from harness.probe.repro.spelling import spell, spell_tensor
from harness.probe.scripts.executorch_hooks import PteArtifact
from harness.probe.scripts.sessions import Artifact, CallSite
from harness.probe.scripts.verdict import FROZEN, Conclusion, earlier_twin
from harness.probe.scripts.watcher import Watcher

_MOST_ELEMENTS = 8
_CHECK = """\
def check_against_eager(result, results=[]):
    from torch.utils._pytree import tree_leaves

    results.append(torch.as_tensor(tree_leaves(result)[{position}]).clone())
    if len(results) == {visit}:
{assertion}
    return result"""
_RUN = """\
def run_on_example(manager, managers=[]):
    from pathlib import Path

    from executorch.runtime import Runtime
{kernels}
    managers.append(manager)
    if len(managers) == {visit}:
        with open("program.pte", "wb") as file:
            manager.write_to_file(file)
        program = Runtime.get().load_program(Path("program.pte"))
        outputs = program.load_method({method!r}).execute([{inputs}])
        {use}
    return manager"""


@dataclass
class ExplainedConclusion(Conclusion):
    """Leaves the failing program's graphs in `folder`, and tells an edit of the script."""

    folder: Path = Path()
    reasons: artifacts.Reasons | None = None

    def explain(self, ending: BaseException | None) -> None:
        with contextlib.suppress(Exception, SystemExit):
            self.draw(ending)
        self._write_artifacts(
            self.artifact or next(reversed(self.watcher.artifacts.values()), None)
        )
        if self.handler:
            channel.tell(edit={"raise_at": self.handler.body[0].lineno})
        elif self.wrong:
            self._tell_check()

    def call_on_example(self, pte: PteArtifact, method: str) -> None:
        # Ahead of the call, which may crash.
        self._write_artifacts(pte)
        _tell_edit("run_on_example", [self._runner(pte, method, "print(outputs)")], [pte.made_at])
        super().call_on_example(pte, method)

    def _tell_check(self) -> None:
        assert self.wrong is not None
        assert self.artifact is not None
        judged, difference, expected = self.wrong
        made, path = judged[difference.call], difference.output
        ahead = [f"<input{i}>" for i in self.artifact.returned_inputs.get(made.call.method, ())]
        outputs = [*ahead, *(name for name in expected if not name.startswith("<input"))]
        if path not in outputs or not isinstance(value := expected.get(path), torch.Tensor):
            return
        sites, visit = [made.site], made.site.visit if made.site and not self.added_method else 1
        if difference.problem == FROZEN:
            twin = judged[earlier_twin(judged) or 0].site
            assert twin is not None
            assert made.site is not None
            is_elsewhere = twin[:2] != made.site[:2]
            sites, visit = [twin, made.site], visit + twin.visit if is_elsewhere else visit
            index = -2 if is_elsewhere else twin.visit - 1
            assertion = f"assert not torch.equal(results[{index}], results[-1]), {FROZEN!r}"
        elif difference.elements:
            assertion = _close_to(difference.elements)
        else:
            form = f"({tuple(value.shape)}, {value.dtype})"
            assertion = f"assert (results[-1].shape, results[-1].dtype) == {form}, "
            assertion += repr(difference.problem)
        assertion = textwrap.indent(assertion, " " * 8)
        check = _CHECK.format(position=outputs.index(path), visit=visit, assertion=assertion)
        if isinstance(self.artifact, PteArtifact) and self.added_method:
            runner = self._runner(self.artifact, self.added_method, "check_against_eager(outputs)")
            _tell_edit("run_on_example", [check, runner], [self.artifact.made_at])
        else:
            _tell_edit("check_against_eager", [check], sites)

    def _runner(self, pte: PteArtifact, method: str, use: str) -> str:
        example, inputs = pte.references[method].example, []
        assert example is not None
        for index, leaf in enumerate(values.inputs_of(example)):
            source = spell_tensor(leaf) if isinstance(leaf, torch.Tensor) else spell(leaf)
            if source is None:
                torch.save(leaf.detach(), self.folder / f"input{index}.pt")
            inputs.append(source or f'torch.load(Path(__file__).with_name("input{index}.pt"))')
        is_quantized = graphs.is_quantized(graphs.operators_in(pte.lowered))
        return _RUN.format(
            kernels="    import executorch.kernels.quantized\n" if is_quantized else "",
            visit=pte.made_at.visit if pte.made_at else 1,
            method=method,
            inputs=", ".join(inputs),
            use=use,
        )

    def _write_artifacts(self, artifact: Artifact | None) -> None:
        references = artifact.references if artifact else _last_export(self.watcher)
        if programs := {name: one.program for name, one in references.items() if one.program}:
            artifacts.write_graphs(self.folder / "exported.txt", programs)
        if isinstance(artifact, PteArtifact):
            shutil.copyfile(artifact.file, self.folder / "program.pte")
            artifacts.write_graphs(self.folder / "edge.txt", artifact.lowered)
            reasons = self.reasons or defaultdict(set)
            artifacts.write_delegation(self.folder / "delegation.md", artifact.lowered, reasons)


def _last_export(watcher: Watcher) -> dict[str, Any]:
    return {"forward": watcher.references[-1]} if watcher.references else {}


def _close_to(compared: Any) -> str:
    """At the elements that are furthest off."""
    wrong, allowed = compared.wrong.flatten(), compared.allowed.flatten()
    distance = compared.error.flatten().double().nan_to_num(torch.inf).where(wrong, -1)
    atol = float(allowed[distance.argmax()].nan_to_num(0, 0, 0))
    worst = distance.argsort(descending=True)[:_MOST_ELEMENTS].tolist()
    positions = sorted(i for i in worst if wrong[i] and (i == worst[0] or allowed[i] <= atol))
    expected = [float(f"{value:.9g}") for value in compared.expected.flatten()[positions].tolist()]
    return (
        "# What eager gives at the elements that are furthest off, with the seed above.\n"
        f"expected = torch.tensor({spell(expected)}, dtype=torch.float64)\n"
        f"actual = results[-1].flatten()[{positions}].double()\n"
        f"torch.testing.assert_close(actual, expected, rtol=0, atol={atol:.3g}, equal_nan=True)"
    )


def _tell_edit(wrapper: str, functions: list[str], sites: list[CallSite | None]) -> None:
    ends = []
    for site in sites:
        # Python 3.10 knows no columns.
        if (
            site is None
            or site.code.co_filename != sys.modules["__main__"].__file__
            or not hasattr(site.code, "co_positions")
        ):
            return
        _, line, _, column = next(
            itertools.islice(site.code.co_positions(), site.instruction // 2, None)
        )
        ends.append([line, column])
    channel.tell(edit={"wrapper": wrapper, "functions": functions, "call_ends": ends})
