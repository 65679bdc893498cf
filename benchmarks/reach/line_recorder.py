"""Runs inside a stack: logs each statement of executorch's functions when it is first executed.

coverage.py would trace all of torch too, and would lose what a crashed or killed fork had seen.
"""

import ast
import os
import sys
from importlib import machinery

PACKAGES = ("executorch.exir", "executorch.backends.xnnpack")
# Goes before each line of the log. A case may set it to its name.
label = "-"


def bodies(tree):
    """The lists of statements inside functions. All others run on import, whatever the suite."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    nodes = dict.fromkeys(node for function in functions for node in ast.walk(function))
    fields = (
        getattr(node, name, None) for node in nodes for name in ("body", "orelse", "finalbody")
    )
    return [field for field in fields if isinstance(field, list)]


def does_something(statement):
    return not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))


class _Reached(dict):
    """The lines of one module. A fork inherits them, and logs only those that it adds."""

    def __init__(self, module, log):
        from torch.compiler import is_dynamo_compiling

        self.module, self.log, self.is_traced = module, log, is_dynamo_compiling

    def __missing__(self, line):
        # Dynamo traces some of these functions, and would refuse the write.
        if not self.is_traced():
            self[line] = None
            os.write(self.log, f"{label} {self.module}:{line}\n".encode())


class _MarkingLoader(machinery.SourceFileLoader):
    """Puts `__reached__[LINE]` before each statement."""

    def __init__(self, name, path, log):
        super().__init__(name, path)
        self.log = log

    def exec_module(self, module):
        module.__reached__ = _Reached(self.name, self.log)
        super().exec_module(module)

    def get_code(self, fullname):
        tree = ast.parse(self.get_data(self.path))
        for body in bodies(tree):
            body[:] = [node for statement in body for node in _marked(statement)]
        return compile(tree, self.path, "exec", dont_inherit=True)


def _marked(statement):
    if not does_something(statement):
        return [statement]
    mark = ast.parse(f"__reached__[{statement.lineno}]").body[0]
    for node in ast.walk(mark):
        ast.copy_location(node, statement)
    return [mark, statement]


class _MarkingFinder:
    def __init__(self, log):
        self.log = log

    def find_spec(self, name, path, target=None):
        spec = machinery.PathFinder.find_spec(name, path) if name.startswith(PACKAGES) else None
        if not (spec and isinstance(spec.loader, machinery.SourceFileLoader)):
            return None
        spec.loader = _MarkingLoader(name, spec.origin, self.log)
        return spec


def install(log):
    sys.meta_path.insert(0, _MarkingFinder(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)))
