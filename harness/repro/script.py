"""Puts a standalone script together."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.files import is_hidden
from harness.project import PROBE
from harness.records import Outcome, Stage
from harness.repro import models
from harness.repro.bundle import Bundle, Module, bound_by, names_in
from harness.repro.facts import Facts, ScriptEdit, Unwritable
from harness.repro.formatting import import_block, join_blocks
from harness.repro.stages import Stages
from harness.runner.collect.casefile import CaseFile

_IMPORTS = {
    "torch": "import torch",
    "copy": "import copy",
    "os": "import os",
    "Path": "from pathlib import Path",
    "Runtime": "from executorch.runtime import Runtime",
    "SimpleNamespace": "from types import SimpleNamespace",
    "tree_leaves": "from torch.utils._pytree import tree_leaves",
    "tree_map_only": "from torch.utils._pytree import tree_map_only",
}
# The probe's own functions for derived sizes, other methods and intermediate values.
_BORROWED = {
    "_resize": PROBE / "sizes.py",
    "for_captured": PROBE / "sizes.py",
    "for_variadic": PROBE / "sizes.py",
    "_Method": PROBE / "trial.py",
    "functional": PROBE / "intermediates" / "taps.py",
    "with_taps": PROBE / "intermediates" / "taps.py",
}
_CASE_DEFAULTS = {"kwargs": "{}", "dynamic_shapes": "None"}


@dataclass(frozen=True)
class Script:
    """A standalone script, and the files that it needs."""

    # Without its inline metadata.
    code: str
    # What goes beside it: name -> source.
    files: dict[str, Path] = field(default_factory=dict)
    # Whether a comment announces each stage.
    is_staged: bool = True
    # Whether it ends well, so that its failure shows only under the harness.
    needs_watching: bool = False


def heading(stage: Stage) -> str:
    return f"# {stage.capitalize()}"


def for_case(
    file: CaseFile, number: int | None, root: Path, outcome: Outcome, facts: Facts
) -> Script:
    """The case's own code, and then its flow. `number` says which export of a script it is."""
    bundle = Bundle([file.path.parent, root, root / "src"])
    if file.kind == "program":
        raise Unwritable("a saved program has no source")
    if file.kind == "script":
        model = models.from_script(bundle, file.path, number or 1, facts)
        contexts = facts.switches
    else:
        model = models.from_case_file(bundle, facts)
        contexts = ["export_context()"] if facts.has_context else facts.switches
    return Script(_assemble(bundle, model, contexts, outcome, facts))


def verbatim(file: CaseFile, outcome: Outcome, edit: ScriptEdit) -> Script:
    """A plain script, seeded as the harness seeds it, with its local modules."""
    module = Module(file.path)
    futures = [node for node in module.statements if "__future__" in ast.unparse(node)[:20]]
    lines = _edited(module, edit)
    if file.idle_tests:
        lines += ["", 'if __name__ == "__main__":', "    import pytest", ""]
        lines.append('    raise SystemExit(pytest.main([__file__, "-x"]))')
    split = max((node.end_lineno or 0 for node in futures), default=0)
    before, after = "\n".join(lines[:split]), "\n".join(lines[split:])
    metadata = re.compile(r"\A#!.*\n|^# /// script[ \t]*\n(?:#.*\n)+?# ///[ \t]*\n", re.M)
    seeds = _seeds(module.text)
    start = f"{import_block(f'import {name}' for name in seeds)}\n\n" + "\n".join(seeds.values())
    if "display" in file.definitions.names and "display" not in set().union(
        *map(bound_by, module.statements)
    ):
        start += "\ndisplay = print"
    start = join_blocks([start, *edit.functions])
    parts = [metadata.sub("", f"{before}\n"), start, metadata.sub("", after)]
    code = "\n\n".join(filter(None, (part.strip("\n") for part in parts))) + "\n"
    return Script(code, _beside(file, outcome), is_staged=False)


def _edited(module: Module, edit: ScriptEdit) -> list[str]:
    lines = [line.encode() for line in module.text.split("\n")]
    insertions = []
    for node in (node for statement in module.statements for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) in edit.call_ends:
            insertions += [(node.lineno, node.col_offset, f"{edit.wrapper}(")]
            insertions += [(node.end_lineno or 0, node.end_col_offset or 0, ")")]
        elif isinstance(node, ast.ExceptHandler) and node.body[0].lineno == edit.raise_at:
            first = node.body[0]
            gap = "; " if first.lineno == node.lineno else "\n" + " " * first.col_offset
            insertions.append((first.lineno, first.col_offset, f"raise{gap}"))
    for number, column, text in sorted(insertions, reverse=True):
        line = lines[number - 1]
        lines[number - 1] = line[:column] + text.encode() + line[column:]
    return [line.decode() for line in lines]


def _assemble(
    bundle: Bundle, model: list[str], contexts: list[str], outcome: Outcome, facts: Facts
) -> str:
    if (recipe := facts.recipe) is None:
        raise Unwritable(facts.refusal)
    stages = Stages(facts, recipe, outcome, contexts)
    sections = ["\n".join([heading(stage), *lines]) for stage, lines in stages.sections()]
    preparations = stages.preparations()
    functions = _reached(recipe.functions, "\n".join([*preparations, *sections]))
    used = names_in(ast.parse("\n".join([*functions, *preparations, *sections])))
    if "case" in used:
        given = {name for name in _CASE_DEFAULTS if re.search(rf"\b{name}\b", "\n".join(sections))}
        fields = [f"{n}={n if n in given else value}" for n, value in _CASE_DEFAULTS.items()]
        preparations.insert(
            0, f"case = SimpleNamespace(model=model, args=args, {', '.join(fields)})"
        )
    if "flow" in used:
        preparations.insert(0, "flow = SimpleNamespace()")
    _supply(bundle, used | ({"SimpleNamespace"} if used & {"case", "flow"} else set()), facts)
    bundle.imports |= {f"import {c.partition('.patch(')[0]}" for c in contexts if ".patch(" in c}

    blocks = bundle.blocks()
    seeds = _seeds("\n".join([*blocks, *model]))
    bundle.imports |= {f"import {name}" for name in seeds}
    seeding = "\n".join(seeds.values())
    # The harness seeds before it imports a file, and again before it builds a case.
    first = next((i for i, block in enumerate(blocks) if _runs_code(block)), None)
    if first is not None or models.SEED not in model:
        blocks.insert(len(blocks) if first is None else first, seeding)
    model = [seeding if line == models.SEED else line for line in model]
    is_eval = any(re.fullmatch(r"model( = .*)?\.eval\(\)", line) for line in [*blocks, *model])
    if not (is_eval or facts.is_traced):
        model.append("model.eval()")
    body = join_blocks([*blocks, *functions, "\n".join([*model, *preparations])])
    gap = "\n\n\n" if re.match("def |class |@", body) else "\n\n"
    body = bundle.without_prefixes("\n\n".join([body, *sections]))
    return f"{_variables(recipe.environment)}{import_block(bundle.imports)}{gap}{body}\n"


def _variables(environment: dict[str, str]) -> str:
    """They come first, since a package may read them as it is imported."""
    lines = [f"os.environ[{name!r}] = {value!r}\n" for name, value in environment.items()]
    return f"import os\n\n{''.join(lines)}\n" if lines else ""


def _supply(bundle: Bundle, used: set[str], facts: Facts) -> None:
    """Import or copy what the stages and the flow's functions use."""
    assert facts.recipe is not None
    bundle.imports |= {line for name, line in _IMPORTS.items() if name in used}
    for line in facts.recipe.imports:
        node = ast.parse(line).body[0]
        assert isinstance(node, ast.Import | ast.ImportFrom)
        start = line.rpartition("import ")[0]
        for alias in node.names:
            if (alias.asname or alias.name).partition(".")[0] in used:
                bundle.imports.add(f"{start}import {ast.unparse(alias)}")
    for file, name in [*facts.recipe.globals, *((str(f), n) for n, f in _BORROWED.items())]:
        if name in used:
            bundle.need_name(bundle.module(Path(file)), name)
    if "Call" in used:
        bundle.stand_in("Call")


def _reached(functions: list[str], code: str) -> list[str]:
    """Callees come before their callers in `functions`."""
    kept: list[str] = []
    for function in reversed(functions):
        name = function.removeprefix("def ").partition("(")[0]
        if re.search(rf"(?<![\w.]){name}\(", "\n".join([code, *kept])):
            kept.insert(0, function)
    return kept


def _seeds(code: str) -> dict[str, str]:
    """Module -> the line that seeds it."""
    seeds = {"torch": models.SEED}
    if re.search(r"(?<![\w.])random\.|from random import", code):
        seeds["random"] = "random.seed(0)"
    if re.search(r"\b(np|numpy)\.random\b", code):
        seeds["numpy"] = "numpy.random.seed(0)"
    return seeds


def _runs_code(block: str) -> bool:
    return any(
        isinstance(part, ast.Call)
        for node in ast.parse(block).body
        if not isinstance(node, ast.FunctionDef | ast.ClassDef)
        for part in ast.walk(node)
    )


def _beside(file: CaseFile, outcome: Outcome) -> dict[str, Path]:
    """Of the files that the cell read, those in the case's own folder that are not hidden."""
    folder = file.path.parent
    names = [name for name in outcome.info.files if not is_hidden(folder / name, folder)]
    return {name: folder / name for name in names if (folder / name).is_file()}
