"""Inline script metadata (PEP 723) that resolves to the same packages on any later day."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from harness.project import Project
from harness.records import Lane, Stack
from harness.redaction import redact
from harness.stacks.index import PytorchIndex
from harness.stacks.model import Package
from harness.stacks.settings import StackConfig

# executorch leaves some of these undeclared or unbounded, so none is left to the resolver.
_PINNED = ("executorch", "torch", "torchao", "setuptools")
_PINNED_IF_USED = ("torchvision", "torchaudio", "coremltools", "numpy")
# A lock takes the companions of a release from up to this long after it.
_GRACE = timedelta(days=14)


def required(
    stack: Stack, locked: Mapping[str, Package], extra: list[Package], code: str
) -> list[Package]:
    """`locked` is empty for an environment that the harness did not build."""
    needed = {name for package in [*locked.values(), *extra] for name in package.needs}
    names = [*_PINNED, *(name for name in _PINNED_IF_USED if name in code or name in needed)]
    names += [name for name, package in locked.items() if package.wheel and name in needed]
    # A requirement may have moved one of them.
    chosen = {**locked, **{package.name: package for package in extra}}
    packages = [
        chosen.get(name) or Package(name=name, version=stack.versions[name])
        for name in dict.fromkeys(names)
        if name in stack.versions
    ]
    inner = {name for package in extra for name in package.needs}
    return packages + [package for package in extra if package.name not in inner or package.wheel]


def metadata(
    project: Project, stack: Stack, packages: list[Package], keeps: Sequence[str] = ()
) -> str:
    """The packages in `keeps` have the stack's version, whatever the others ask for."""
    pins = {package.name: _requirement(project, package) for package in packages}
    python = ".".join(stack.python.split(".")[:2])
    lines = [f'requires-python = "=={python}.*"', *_array("dependencies", list(pins.values()))]
    lines += ["", "[tool.uv]"]
    cutoff = min(stack.day + _GRACE, datetime.now(UTC).date())
    lines.append(f'exclude-newer = "{cutoff}T23:59:59Z"')
    overrides = [f"{name}=={stack.versions[name]}" for name in keeps if name in stack.versions]
    if stack.lane is not Lane.RELEASE:
        # The pair is not one that executorch declares.
        overrides += [pin for name, pin in pins.items() if name.startswith("torch")]
    if overrides:
        lines += _array("override-dependencies", overrides)
    if local := [package for package in packages if package.is_local]:
        lines += ["", "[tool.uv.sources]"]
        lines += [
            f"{p.name} = {{ path = {json.dumps(p.wheel.filename)} }}" for p in local if p.wheel
        ]
    return "".join(f"# {line}".rstrip() + "\n" for line in ["/// script", *lines, "///"])


def _requirement(project: Project, package: Package) -> str:
    if package.is_local:
        return package.name
    url = package.url
    if wheel := package.wheel:
        url = wheel.source
        if "://" not in url:
            index = PytorchIndex(StackConfig.of(project), wheel.source)
            if wheel.filename not in index.seen(package.name):
                index.refresh(package.name)
            link = index.seen(package.name).get(wheel.filename)
            url = link.url if link else ""
    return f"{package.name} @ {redact(url)}" if url else f"{package.name}=={package.version}"


def _array(key: str, items: list[str]) -> list[str]:
    one_line = f"{key} = {json.dumps(items)}"
    if len(one_line) <= 98:
        return [one_line]
    return [f"{key} = [", *(f"    {json.dumps(item)}," for item in items), "]"]
