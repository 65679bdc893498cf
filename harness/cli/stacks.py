"""`harness stacks`: list, build, remove and prune the environments in the cache."""

import sys
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import msgspec
import typer
from rich.console import Console
from rich.table import Column, Table

from harness.cli.options import Json, SourceOptions
from harness.cli.text import show_json
from harness.errors import IncompleteError, UsageError
from harness.project import Project
from harness.stacks import Pin, Stacks
from harness.stacks.sources import parse_sources
from harness.stacks.store import GB, CacheEntry, Store


class StackAction(StrEnum):
    LIST = "list"
    BUILD = "build"
    REMOVE = "remove"
    PRUNE = "prune"


class _Row(msgspec.Struct):
    name: str
    state: str
    torch: str | None = None
    bytes: int | None = None
    last_used: datetime | None = None


def command(
    action: Annotated[StackAction, typer.Argument(help="What to do.")] = StackAction.LIST,
    specs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[S]...", help="Stacks to build (default: the matrix) or remove."),
    ] = None,
    keep_gb: Annotated[
        float | None,
        typer.Option(min=0, metavar="GB", help="Prune to this size. Default: the budget."),
    ] = None,
    source: SourceOptions = None,
    json: Json = False,
) -> None:
    """List, build, remove and prune environments. A stack in use is never removed."""
    if specs and action in (StackAction.LIST, StackAction.PRUNE):
        raise UsageError(f"{action} takes no stack; did you mean `harness stacks remove`?")
    if keep_gb is not None and action is not StackAction.PRUNE:
        raise UsageError("--keep-gb goes with `harness stacks prune`")
    stacks = Stacks(Project.find().with_sources(parse_sources(source or ())))
    pins = [pin for spec in specs or () for pin in stacks.resolve(spec)]
    output = Console(stderr=json, markup=False, highlight=False, emoji=False, soft_wrap=True)
    document: object
    match action:
        case StackAction.LIST:
            document = _list(stacks, output)
        case StackAction.BUILD:
            document = _build(stacks, pins or stacks.default(), output)
        case StackAction.REMOVE:
            document = _removed(stacks.store, _remove(stacks, pins), output)
        case StackAction.PRUNE:
            limit = stacks.store.budget if keep_gb is None else int(keep_gb * GB)
            document = _removed(stacks.store, stacks.store.prune(limit), output)
    if json:
        show_json(document)


def _list(stacks: Stacks, output: Console) -> object:
    store = stacks.store
    rows = [_row(store, entry) for entry in reversed(store.entries())]
    rows += [_Row(pin.name, "not built") for pin in stacks.default() if not stacks.is_built(pin)]
    columns = (Column("stack", overflow="fold"), "state", "torch", Column("GB", justify="right"))
    table = Table(*columns, "last used", box=None, pad_edge=False)
    for row in rows:
        size = "" if row.bytes is None else f"{row.bytes / GB:.1f}"
        used = f"{row.last_used.astimezone():%Y-%m-%d %H:%M}" if row.last_used else ""
        table.add_row(row.name, row.state, row.torch, size, used)
    output.print(table, soft_wrap=False)
    return {"stacks": rows, **_totals(store, output)}


def _row(store: Store, entry: CacheEntry) -> _Row:
    manifest, used = entry.manifest(), entry.last_used()
    state = "in use" if store.in_use(entry) else "built" if used else "unfinished"
    torch = next((p.version for p in manifest.packages if p.name == "torch"), None)
    last_used = datetime.fromtimestamp(used, UTC) if used else None
    return _Row(manifest.name, state, torch, entry.size(), last_used)


def _build(stacks: Stacks, pins: list[Pin], output: Console) -> object:
    built = []
    for pin in pins:
        if not stacks.is_built(pin):
            print(f"building {pin.name}", file=sys.stderr)
        with stacks.use(pin) as environment:
            output.print(f"{pin.name}  {environment.python}")
            built.append({"name": pin.name, "python": str(environment.python)})
    return {"stacks": built}


def _remove(stacks: Stacks, pins: list[Pin]) -> list[str]:
    if not pins:
        raise UsageError("name the stacks to remove; `harness stacks prune --keep-gb 0` takes all")
    locks = filter(None, (stacks.locker.existing(pin.name) for pin in pins))
    entries = [stacks.store.entry(lock.environment_key) for lock in locks]
    entries = [entry for entry in entries if entry.folder.exists()]
    removed = stacks.store.remove(entries)
    if busy := [entry.manifest().name for entry in entries if entry.folder.exists()]:
        raise IncompleteError(f"in use, so not removed: {'; '.join(busy)}")
    return removed


def _removed(store: Store, names: list[str], output: Console) -> object:
    output.print("\n".join(f"removed {name}" for name in names) or "nothing to remove")
    return {"removed": names, **_totals(store, output)}


def _totals(store: Store, output: Console) -> dict[str, object]:
    budget, usage, free = store.budget, store.usage(), store.free()
    output.print(
        f"{store.root} holds {usage / GB:.1f} GB, counting shared files once "
        f"(budget {budget / GB:.1f} GB; {free / GB:.1f} GB free)"
    )
    return {"cache": str(store.root), "bytes": usage, "budget": budget, "free": free}
