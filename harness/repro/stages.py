"""The second half of a script: from export to the stage that fails, and no further.

What differs between flows comes from their own code, as `Facts.recipe`.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from harness.records import Outcome, Stage
from harness.repro.facts import Facts, MadeCall, Recipe, Unwritable
from harness.repro.sameness import PLACE

_COUNT = re.compile(r"wrong structure: \d+ outputs, expected (\d+)")


@dataclass(frozen=True)
class Stages:
    """Writes a section of the script for each stage."""

    facts: Facts
    recipe: Recipe
    outcome: Outcome
    # What is around the export, as the items of a `with`.
    contexts: list[str]

    def sections(self) -> Iterator[tuple[Stage, list[str]]]:
        writers = {
            Stage.QUANTIZE: self._quantize,
            Stage.EXPORT: self._export,
            Stage.LOWER: self._lower,
            Stage.SERIALIZE: self._serialize,
            Stage.LOAD: self._load,
            Stage.RUN: self._run,
            Stage.COMPARE: self._compare,
        }
        if self.recipe.text:
            yield from self._flows_own_sections()
            return
        for stage, write in writers.items():
            if lines := write():
                yield stage, lines
            if stage is self.outcome.stage:
                return

    def preparations(self) -> list[str]:
        lines = [self.recipe.steps["start"]] if "start" in self.recipe.steps else []
        calls = [self._spell(index, call) for index, call in enumerate(self._calls)]
        if not self._is_single:
            one_line = f"calls = [{', '.join(calls)}]"
            listed = "".join(f"    {call},\n" for call in calls)
            lines.append(one_line if len(one_line) <= 100 else f"calls = [\n{listed}]")
        if self._eager == "eager" and not self._quantizes:
            lines += self._eager_copy()
        return lines

    @property
    def _calls(self) -> list[MadeCall]:
        """Up to the one that fails; but all of the case's own count in calibration and export."""
        made, last = self.facts.made_calls, self.facts.last_call or 0
        own = [index for index, call in enumerate(made) if call.derived is None]
        if "quantizer" in self.recipe.steps or any(call.method != "forward" for call in made):
            last = max(last, *own)
        return made[: last + 1]

    @property
    def _quantizes(self) -> bool:
        return "quantizer" in self.recipe.steps or "weights" in self.recipe.steps

    @property
    def _failing(self) -> int:
        return self.facts.last_call or 0

    @property
    def _is_plain(self) -> bool:
        """Whether each call is just a tuple of inputs."""
        return not any(call.has_kwargs or call.is_object for call in self._calls)

    @property
    def _is_single(self) -> bool:
        return self._is_plain and len(self._calls) == 1

    @property
    def _eager(self) -> str:
        """The model that gives the expected values: a copy, if it may have state."""
        has_state = self.facts.has_buffers or not self._is_single or self.recipe.text
        return "eager" if has_state else "model"

    def _eager_copy(self) -> list[str]:
        return ["eager = copy.deepcopy(model)"] if self.outcome.stage is Stage.COMPARE else []

    def _spell(self, index: int, call: MadeCall) -> str:
        args, kwargs = call.derived or (f"then[{index - 1}]" if index else "args", "kwargs")
        if args is None or kwargs is None:
            raise Unwritable("a call at another size has inputs that cannot be written as source")
        if self._is_plain or call.is_object:
            return args
        if call.method != "forward":
            return f"Call({args}, {kwargs}, {call.method!r})"
        return f"Call({args}, {kwargs})" if call.has_kwargs else f"Call({args})"

    def _within_contexts(self, code: str) -> list[str]:
        if not self.contexts:
            return [code]
        return [f"with {', '.join(self.contexts)}:", textwrap.indent(code, "    ")]

    def _export_call(self, function: str, index: int = 0) -> str:
        call = self._calls[index]
        if index:
            parts = [
                f"_Method(model, {call.method!r})",
                f"calls[{index}].args",
                f"calls[{index}].kwargs",
            ]
            if call.method in self.facts.dynamic_methods:
                shapes = f"method_dynamic_shapes[{call.method!r}], model.{call.method}"
                parts.append(f"dynamic_shapes=for_variadic({shapes}, calls[{index}])")
        else:
            parts = ["model", "args", "kwargs"] if call.has_kwargs else ["model", "args"]
            if self.facts.dynamic:
                parts.append("dynamic_shapes=dynamic_shapes")
        return f"{function}({', '.join(parts)}, strict={self.facts.strict})"

    def _quantize(self) -> list[str]:
        steps = self.recipe.steps
        lines = [steps["weights"]] if "weights" in steps else []
        lines += self._pt2e() if "quantizer" in steps else []
        return lines + self._eager_copy() if lines and self._eager == "eager" else lines

    def _pt2e(self) -> list[str]:
        module, quantizer = self.recipe.steps["module"], self.recipe.steps["quantizer"]
        pt2e, state = self.recipe.steps["pt2e"], self.facts.mutated_buffers
        samples = self.recipe.steps.get("calibration", "[args]" if self._is_single else "calls")
        own = sum(call.derived is None for call in self._calls)
        if samples == "calls" and own < len(self._calls):
            samples = f"calls[:{own}]"
        inputs = "*call" if self._is_plain else "*call.args, **call.kwargs"
        if "calibration" in self.recipe.steps:
            inputs = '*getattr(call, "args", call), **getattr(call, "kwargs", {})'
        lines = [
            *self._within_contexts(f"captured = {self._export_call(self.recipe.steps['capture'])}"),
            f"prepared = {pt2e}.prepare_pt2e({module}, {quantizer})",
            "with torch.no_grad():",
            f"    for call in {samples}:",
            f"        prepared({inputs})",
        ]
        if self.facts.dynamic and self.facts.is_variadic:
            example = "Call(args, kwargs)" if self._calls[0].has_kwargs else "Call(args)"
            lines.append(f"dynamic_shapes = for_captured(dynamic_shapes, model.forward, {example})")
        lines.append(f"model = {pt2e}.convert_pt2e(prepared)")
        if state:
            lines.insert(
                0, f"initial = {{name: model.get_buffer(name).clone() for name in {state}}}"
            )
            lines += [
                "for name, value in initial.items():",
                "    model.get_buffer(name).copy_(value)",
            ]
        return lines

    def _export(self) -> list[str]:
        examples: dict[str, int] = {}
        for index, call in enumerate(self._calls):
            examples.setdefault(call.method, index)
        first, *others = (self._export_call("torch.export.export", i) for i in examples.values())
        lines = [f'programs = {{"forward": {first}}}']
        lines += [f"programs[{m!r}] = {c}" for m, c in zip(list(examples)[1:], others, strict=True)]
        further = (
            [f"programs = {self.recipe.steps['export']}"] if "export" in self.recipe.steps else []
        )
        return self._within_contexts("\n".join(lines)) + further + self._taps()

    def _taps(self) -> list[str]:
        if not self.facts.taps:
            return []
        if any(call.method != "forward" for call in self._calls):
            raise Unwritable("a script cannot compare the intermediate values of several methods")
        return [
            "# The model's outputs hide the fault, so intermediate values are compared instead.",
            f'programs["forward"] = with_taps(functional(programs["forward"]), {self.facts.taps})',
            f'{self._eager} = copy.deepcopy(programs["forward"].module())',
        ]

    def _lower(self) -> list[str]:
        kernels = [
            "import executorch.extension.pybindings.portable_lib",
            "import executorch.kernels.quantized",
        ]
        lowering = f"edge = {self.recipe.steps['lower']}"
        return [*kernels, lowering] if self.facts.quantized_kernels else [lowering]

    def _serialize(self) -> list[str]:
        return [
            'with open("program.pte", "wb") as file:',
            f"    {self.recipe.steps['serialize']}.write_to_file(file)",
        ]

    def _load(self) -> list[str]:
        load = 'method = program.load_method("forward")'
        if not self._is_plain:
            load = "methods = {name: program.load_method(name) for name in programs}"
        return ['program = Runtime.get().load_program(Path("program.pte"))', load]

    def _run(self) -> list[str]:
        if self._is_plain:
            inputs = self._inputs if self._calls[0].is_flat else f"tree_leaves({self._inputs})"
            return self._each_call(f"actual = method.execute({inputs})")
        spec = "programs[call.method].call_spec.in_spec"
        return self._each_call(
            f"inputs = {spec}.flatten_up_to(({self._inputs}.args, dict({self._inputs}.kwargs)))",
            "actual = methods[call.method].execute(inputs)",
        )

    def _flows_own_sections(self) -> Iterator[tuple[Stage, list[str]]]:
        if any(call.method != "forward" for call in self._calls):
            raise Unwritable("this flow's script cannot call several methods")
        inputs = self._inputs
        arguments = f"*{inputs}" if self._is_plain else f"*{inputs}.args, **{inputs}.kwargs"
        calling = self._each_call(
            f"with {', '.join(['torch.no_grad()', *self.contexts])}:",
            f"    actual = tree_leaves(run({arguments}))",
        )
        sections = {Stage(stage): [text.strip()] for stage, text in self.recipe.text.items()}
        if "lower" in self.recipe.steps:
            sections = {Stage.LOWER: self._lower(), Stage.SERIALIZE: self._serialize(), **sections}
        if any("programs" in line for lines in sections.values() for line in lines):
            sections = {Stage.QUANTIZE: self._quantize(), Stage.EXPORT: self._export(), **sections}
        # Compilation happens in the first call.
        calls_in = Stage.COMPILE if self.outcome.stage is Stage.COMPILE else Stage.RUN
        sections[calls_in] = [*sections.get(calls_in, ()), *calling]
        for stage in Stage:
            if lines := self._compare() if stage is Stage.COMPARE else sections.get(stage):
                yield stage, lines
            if stage is self.outcome.stage:
                return

    @property
    def _inputs(self) -> str:
        name = "args" if self._is_single else "call"
        return "own" if self._writes_inputs else name

    @property
    def _writes_inputs(self) -> bool:
        paths = [self._path, *(path for call in self._calls for path in call.outputs)]
        return any(self.facts.mutated.values()) or any(p.startswith("<input") for p in paths)

    @property
    def _path(self) -> str:
        found = PLACE.search(self.outcome.failure.message if self.outcome.failure else "")
        return found[1] if found and self.outcome.stage is Stage.COMPARE else ""

    def _each_call(self, *body: str, copy_as: str = "own") -> list[str]:
        name = "args" if self._is_single else "call"
        lines = [f"{copy_as} = copy.deepcopy({name})", *body] if self._writes_inputs else [*body]
        if self._is_single:
            return lines
        limit = f"[:{self._failing + 1}]" if self._failing + 1 < len(self._calls) else ""
        return [f"for call in calls{limit}:", *(f"    {line}" for line in lines)]

    def _compare(self) -> list[str]:
        if counted := _COUNT.match(self.outcome.failure.message if self.outcome.failure else ""):
            return [f'assert len(actual) == {counted[1]}, "wrong number of outputs"']
        inputs = "eagers" if self._writes_inputs else self._inputs
        call = f"{self._eager}(*{inputs})"
        if not self._is_plain:
            call = f"getattr(eager, call.method)(*{inputs}.args, **{inputs}.kwargs)"
        found = self.facts.comparison
        actual, expected = self._compared_values()
        view = ".flatten().sort().values" if found.in_any_order else ""
        if found.positions:
            view += f".flatten()[{found.positions}]"
        options = f"rtol=0, atol={found.atol:.3g}, equal_nan=True"
        no_fast_path = "torch.backends.mha.set_fastpath_enabled(False)"
        return [
            *([no_fast_path] if self.facts.has_attention else []),
            "with torch.no_grad():",
            *(f"    {line}" for line in self._each_call(f"expected = {call}", copy_as="eagers")),
            f"torch.testing.assert_close(\n    {actual}{view}, {expected}{view}, {options}\n)",
        ]

    def _compared_values(self) -> tuple[str, str]:
        call = self._calls[self._failing]
        # The runtime returns the inputs that it wrote to first.
        mutated = self.facts.mutated.get(call.method, [])
        if found := re.fullmatch(r"<input(\d+)>", self._path):
            form = (
                "tree_leaves({0})[{1}]"
                if self._is_plain
                else "tree_leaves(({0}.args, {0}.kwargs))[{1}]"
            )
            position = int(found[1])
            given = form.format("own", position)
            actual = f"actual[{mutated.index(position)}]" if position in mutated else given
            return actual, form.format("eagers", position)
        if names := [f"<{name}>" for name in self.facts.taps]:
            position = names.index(self._path)
            return f"actual[{len(mutated) + position}]", f"expected[{position}]"
        if self._path not in call.outputs:
            raise Unwritable("the program's outputs are laid out differently from eager's")
        position = call.outputs.index(self._path)
        is_single = call.method in self.facts.single_valued
        expected = "expected" if is_single else f"tree_leaves(expected)[{position}]"
        return f"actual[{len(mutated) + position}]", expected
