"""The pytest entry point. It stays out of the way unless cases or a stack are asked for."""

from pathlib import Path

import pytest

from harness.runner.spread import JOB

_ACTIVE = pytest.StashKey[bool]()
_OWN_OPTIONS = ("--stack", "--python")


def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    # Options such as --db are added only now: always present, they would clash with a project's.
    if _asks_for_cells(args, early_config):
        early_config.stash[_ACTIVE] = True
        _add_options(parser)


def _asks_for_cells(args: list[str], config: pytest.Config) -> bool:
    if any(argument.partition("=")[0] in _OWN_OPTIONS for argument in args):
        return True
    cases = config.rootpath / "cases"
    paths = [Path(a.partition("::")[0]).resolve() for a in config.known_args_namespace.file_or_dir]
    return any(path.is_relative_to(cases) for path in paths) and any(
        b"from harness import" in file.read_bytes() for file in cases.rglob("*.py")
    )


def _add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("harness", "export-harness (see `harness run --help`)").addoption
    add("--stack", action="append", default=[], metavar="S", help="A stack. Default: the matrix.")
    add("--python", type=Path, metavar="EXE", help="Use this environment as it is.")
    add("--flow", action="append", default=[], metavar="F", help="Only this flow.")
    add("--tag", action="append", default=[], help="Only cases with this tag.")
    add("--all", action="store_true", help="Include the extended suites.")
    add("--shard", default="1/1", metavar="I/N", help="Only this part of the cells.")
    add("--rerun", action="store_true", help="Run known cells again.")
    add("--baseline", metavar="S", help="Accept what fails the same way on this stack.")
    add("--measure", action="store_true", help="Also measure latency and memory.")
    add("--db", type=Path, metavar="FILE", help="The history.")
    # pytest-timeout has --timeout.
    add("--cell-timeout", type=float, metavar="SECONDS", help="Time allowed for one cell.")


def pytest_configure(config: pytest.Config) -> None:
    if JOB in getattr(config, "workerinput", {}):
        config.pluginmanager.import_plugin("harness.runner.spread.items")
    elif config.stash.get(_ACTIVE, False) and not config.option.help:
        from harness.runner.plugin.session import PytestRun

        config.pluginmanager.register(PytestRun(config))
