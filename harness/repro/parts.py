"""Any part of an exported graph, as a case file."""

import builtins
import keyword
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from harness.repro.formatting import import_block
from harness.repro.graph import Graph, Node

# Operators that exist only once these are imported.
_LIBRARIES = {
    "quantized_decomposed": "import torch.ao.quantization.fx._decomposed",
    "torchao": "import torchao",
    "torchvision": "import torchvision",
    "llama": "from executorch.extension.llm.custom_ops import custom_ops",
}
_TAKEN = {"torch", "self", "operator", "math", *keyword.kwlist, *dir(builtins)} - {"input"}
# In characters. With more, the script would not fit into an issue.
_SHORT_LITERAL, _ROOM_FOR_LITERALS = 600, 24_000
_NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")
_IDENTIFIER = re.compile(r"""'[^']*'|(?<![\w.])[A-Za-z_]\w*(?![\w.=(])""")


@dataclass(frozen=True)
class Part:
    """Some operators of a graph. What the others fed them becomes their inputs."""

    operators: tuple[str, ...]
    # All the calls and the dynamic sizes, rather than the last call alone.
    every_call: bool = False
    dynamic: bool = False
    # Weights keep names such as `0_weight`, which are no identifiers: passes have tripped on them.
    odd_names: bool = False
    # Every operator's result is an output.
    exposed: bool = False
    # Seeded random values in place of all but the shortest.
    random: bool = False
    # Pairs of a size, and the smaller one that takes its place wherever it occurs.
    sizes: tuple[tuple[int, int], ...] = ()


class PartWriter:
    """Writes a part of a graph as a case file."""

    def __init__(self, graph: Graph, part: Part) -> None:
        self._graph, self._part = graph, part
        self._calls = range(graph.calls) if part.every_call else [graph.calls - 1]
        self.files: list[str] = []
        self._room = _ROOM_FOR_LITERALS
        computed = self._computed()
        self._body = [node for node in graph.nodes if node.name in computed]
        used = {name for node in self._body for name in node.uses}
        outside = [node for node in graph.nodes if node.name in used - computed]
        self._state = [node for node in outside if node.kind in ("parameter", "buffer")]
        self._constants = [node for node in outside if node.kind == "scalar"]
        self._inputs = [n for n in outside if n.kind not in ("parameter", "buffer", "scalar")]
        self.outputs = self._outputs(used)

    @property
    def is_possible(self) -> bool:
        return bool(self.outputs) and all(node.values for node in self._inputs + self._constants)

    @property
    def sizes(self) -> set[int]:
        """Of its inputs and weights."""
        return {size for node in self._inputs + self._state for size in node.values[-1].shape}

    @property
    def has_long_values(self) -> bool:
        literals = [node.values[-1].literal for node in self._inputs + self._state]
        return not all(0 < len(literal) <= _SHORT_LITERAL for literal in literals)

    def case_file(self, name: str, flow: str) -> str:
        model, settings = self._model(), self._settings()
        dims = {dim.definition for node in self._inputs for dim in node.dims if self._part.dynamic}
        build = [*sorted(dims), "return Case(", *(f"    {line}," for line in settings), ")"]
        declaration = f"@case(name={name!r}, flows=[{flow!r}])"
        code = "\n".join([*model, "", "", declaration, "def shrunk() -> Case:"])
        code += "".join(f"\n    {line}" for line in build)
        if self._graph.switches:
            switches = ", ".join(self._graph.switches)
            context = (
                f"@contextlib.contextmanager\ndef switches():\n    with {switches}:\n        yield"
            )
            code = f"{context}\n\n\n{code}"
        if self.files:
            load = 'def load(name):\n    return torch.load(Path(__file__).parent / "data" / name)'
            code = f"{load}\n\n\n{code}"
        names = "Case, Tolerance, case" if self._graph.tolerance else "Case, case"
        return f"{import_block(self._imports(code))}\n\nfrom harness import {names}\n\n\n{code}\n"

    def _computed(self) -> set[str]:
        """The operators, their items, and under dynamic sizes the arithmetic on those."""
        graph, kept = self._graph, set(self._part.operators)
        computed = kept | {item for name in kept for item in graph.items.get(name, ())}
        if self._part.dynamic or self._part.every_call:
            for node in reversed(graph.nodes):
                if node.name in computed:
                    uses = (graph.by_name[name] for name in node.uses)
                    computed |= {n.name for n in uses if n.kind == "scalar" and n.code}
        return computed

    def _outputs(self, used: Collection[str]) -> list[str]:
        graph = self._graph
        results = [
            node.name
            for node in self._body
            if node.kind != "scalar" and node.values and not node.mutates
        ]
        read = {name for node in self._body if not node.mutates for name in node.uses}
        ends = [n for n in results if self._part.exposed or n not in used or n in graph.outputs]
        return ends or [name for name in results if name not in read]

    def _model(self) -> list[str]:
        names = {node.name: self._value(node) for node in self._constants}
        names |= {node.name: _local(node.name) for node in self._inputs + self._body}
        lines = ["class Model(torch.nn.Module):"]
        if self._state:
            lines += ["    def __init__(self):", "        super().__init__()"]
            for node in self._state:
                names[node.name], definition = self._weight(node)
                lines.append(f"        {definition}")
            lines.append("")
        parameters = ["self", *(names[node.name] for node in self._inputs)]
        lines.append(f"    def forward({', '.join(parameters)}):")
        for node in self._body:
            code = _IDENTIFIER.sub(lambda found: names.get(found[0], found[0]), node.code)
            code = _NUMBER.sub(lambda found: str(self._resized(int(found[0]))), code)
            lines.append(f"        {names[node.name]} = {code}")
        return [*lines, f"        return {', '.join(names[name] for name in self.outputs)}"]

    def _weight(self, node: Node) -> tuple[str, str]:
        """How to read it, and the line that makes it."""
        is_odd = self._part.odd_names and not node.attribute.isidentifier()
        name = node.attribute if is_odd else re.sub(r"^_(?=\d)", "layer", node.name)
        use = f'getattr(self, "{name}")' if is_odd else f"self.{name}"
        if node.kind == "buffer":
            return use, f'self.register_buffer("{name}", {self._value(node)})'
        value = f"torch.nn.Parameter({self._value(node)})"
        return use, f'self.register_parameter("{name}", {value})' if is_odd else f"{use} = {value}"

    def _settings(self) -> list[str]:
        graph = self._graph
        example, *further = (_tuple([self._value(n, i) for n in self._inputs]) for i in self._calls)
        lines = ["Model()", example]
        if self._part.dynamic:
            shapes = [", ".join(f"{d.index}: {d.code}" for d in node.dims) for node in self._inputs]
            lines.append(f"dynamic_shapes={_tuple([f'{{{shape}}}' for shape in shapes])}")
        optional = {
            f"then=[{', '.join(further)}]": further,
            "strict=True": graph.strict,
            "export_context=switches": graph.switches,
            f"options={graph.options}": graph.options != "{}",
            f"tolerance=Tolerance{graph.tolerance}": graph.tolerance,
        }
        return lines + [line for line, is_needed in optional.items() if is_needed]

    def _value(self, node: Node, call: int = -1) -> str:
        value = node.values[call]
        shape = list(map(self._resized, value.shape))
        is_long = not value.literal or len(value.literal) > _SHORT_LITERAL
        if value.similar and (shape != value.shape or (self._part.random and is_long)):
            return value.similar.replace("{shape}", str(shape))
        if value.literal and (not is_long or len(value.literal) <= self._room):
            self._room -= len(value.literal)
            return value.literal
        self.files.append(value.file)
        return f'load("{value.file}")'

    def _resized(self, size: int) -> int:
        return dict(self._part.sizes).get(size, size)

    def _imports(self, code: str) -> list[str]:
        lines = [f"import {m}" for m in ("contextlib", "math", "operator") if f"{m}." in code]
        lines += [line for space, line in _LIBRARIES.items() if f"torch.ops.{space}." in code]
        patches = [switch for switch in self._graph.switches if ".patch(" in switch]
        lines += ["import torch", *(f"import {patch.partition('.patch(')[0]}" for patch in patches)]
        return [*lines, "from pathlib import Path"] if self.files else lines


def _local(name: str) -> str:
    return f"{name}_" if name in _TAKEN else name


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
