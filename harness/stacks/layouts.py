"""Where a repository's files go in its wheel, and which of them need a compiler. Pure."""

import re
from dataclasses import dataclass, field

# What runs with no build: Python, and the schemas, tables and templates that it reads.
PYTHON_SUFFIXES = (".py", ".fbs", ".yaml", ".jinja")
_NATIVE = re.compile(r"(\.(c|cc|cpp|cu|cuh|h|hpp|m|mm|metal|glslh?|cmake)|CMakeLists\.txt)$")
# Read by Python, but also compiled into the runtime.
_COMPILED_TOO = re.compile(r"\.fbs$|(^|/)(kernels|aten)/.*\.yaml$")
_NOT_SHIPPED = re.compile(r"(^|/)(tests?|examples|docs|benchmarks?|\.[^/]+)/")


@dataclass(frozen=True)
class SourceLayout:
    """How one package's build turns its repository into the wheel's folder."""

    package: str
    # The repository's top-level folders are the package's.
    at_root: bool = False
    # The start of the paths that the build writes. These come from the wheel.
    generated: tuple[str, ...] = ()
    # A path in the package -> the path that the build copies there.
    copies: dict[str, str] = field(default_factory=dict)

    def place(self, path: str) -> str | None:
        """Where a path of the repository goes, relative to the package's folder."""
        # git itself checks out no such path, but a repository can hold one.
        if path.startswith((".", "/")) or "/../" in path:
            return None
        for prefix in (f"src/{self.package}/", f"{self.package}/"):
            if path.startswith(prefix):
                return path.removeprefix(prefix)
        return path if self.at_root and "/" in path else None

    def is_laid(self, path: str) -> bool:
        """Whether a stack at a commit takes this file of the repository."""
        place = self.place(path) if path.endswith(PYTHON_SUFFIXES) else None
        return place is not None and not place.startswith(self.generated)


_BUNDLED = "devtools/bundled_program"
LAYOUTS = {
    layout.package: layout
    for layout in (
        SourceLayout(
            "executorch",
            at_root=True,
            generated=("version.py", "data/bin/", "backends/mlx/serialization/_generated/"),
            copies={
                "exir/_serialize/program.fbs": "schema/program.fbs",
                "exir/_serialize/scalar_type.fbs": "schema/scalar_type.fbs",
                f"{_BUNDLED}/serialize/scalar_type.fbs": f"{_BUNDLED}/schema/scalar_type.fbs",
                f"{_BUNDLED}/serialize/bundled_program_schema.fbs": (
                    f"{_BUNDLED}/schema/bundled_program_schema.fbs"
                ),
            },
        ),
        SourceLayout(
            "torch",
            generated=("version.py", "share/", "testing/_internal/generated/annotated_fn_args.py"),
        ),
        SourceLayout("torchao"),
        SourceLayout("coremltools", generated=("_deps/kmeans1d/",)),
    )
}


def is_native(path: str) -> bool:
    """Whether a file of a repository goes into the wheel's compiled code."""
    return bool(_NATIVE.search(path) or _COMPILED_TOO.search(path)) and is_shipped(path)


def is_shipped(path: str) -> bool:
    return not _NOT_SHIPPED.search(path)
