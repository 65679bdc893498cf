"""The operator tests in the executorch wheel, under its own runner and under the harness."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import NEWEST, ROOT, WORKERS, Row, harness, timed, two_at_a_time
from harness.project import Project
from harness.redaction import stack_environment
from harness.stacks import Stacks

# Every fourth file, by name.
_STRIDE = 4
_FLOWS = ("portable", "xnnpack")
_SAMPLE = 6


def rows(scratch: Path) -> Iterator[Row]:
    stacks = Stacks(Project.find(ROOT))
    (pin,) = stacks.resolve(NEWEST)
    tools = stacks.layer(
        pin, ["pytest", "pytest-xdist", "pytest-timeout", "pytest-json-report"], ROOT
    )
    with stacks.use(pin) as stack:
        env = stack_environment(stack.python) | {"PYTHONPATH": str(stack.install(tools))}
        (suite,) = stack.python.parents[1].glob(
            "lib/*/site-packages/executorch/backends/test/suite"
        )
        marks = " or ".join(f"flow_{flow}" for flow in _FLOWS)
        pytest: list[str | Path] = [stack.python, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        pytest += ["--rootdir", suite, "-m", marks]
        every = {f.stem.removeprefix("test_"): f for f in sorted(suite.glob("operators/test_*.py"))}
        topics = list(every)[::_STRIDE]
        files = [every[topic] for topic in topics]
        # This writes the bytecode that the timed runs need.
        timed([*pytest, *files, "--collect-only"], scratch, env)

        def theirs(targets: Iterable[str | Path]) -> tuple[float, list[dict[str, Any]]]:
            report = ["--json-report", "--json-report-file=report.json"]
            seconds = timed([*pytest, *targets, f"-n{WORKERS}", *report], scratch, env).seconds
            return seconds, json.loads((scratch / "report.json").read_bytes())["tests"]

        seconds, tests = theirs(files)
        keywords = [_keyword(topic, every) for topic in topics]
        yield _row(f"{len(files)} files", seconds, tests, *_ours(scratch / "all", keywords))

        # Its runner gives up on some tests whose models the harness lowers all the same.
        unfinished = {_function(test) for test in tests if test["outcome"] != "passed"}
        functions = sorted(set(map(_function, tests)) - unfinished)
        seconds, tests = theirs(f"{suite}/{function}" for function in functions)
        ours, cells = _ours(scratch / "finished", map(_case, functions))
        yield _row("those that it finishes", seconds, tests, ours, cells)

        sample = sorted(test["nodeid"] for test in tests)[:: len(tests) // _SAMPLE][:_SAMPLE]
        isolated = two_at_a_time([[*pytest, f"{suite}/{test}"] for test in sample], scratch, env)
    work = f"The same, a process per test (scaled from {len(sample)})"
    yield Row(work, ours, "12x", isolated * len(tests) / len(sample))


def _ours(folder: Path, keywords: Iterable[str]) -> tuple[float, int]:
    # A copy, so that its listing is not cached.
    shutil.copytree(ROOT / "cases" / "upstream", folder / "upstream")
    selection = ["-k", " or ".join(keywords), *(f"--flow={flow}" for flow in _FLOWS)]
    ran = harness(
        "run", "upstream", "--stack", NEWEST, f"-n{WORKERS}", "--json", *selection, cwd=folder
    )
    return ran.seconds, len(json.loads(ran.output)["outcomes"])


def _row(which: str, theirs: float, tests: list[dict[str, Any]], ours: float, cells: int) -> Row:
    results = [subtest["Result"] for test in tests for subtest in test["metadata"]["subtests"]]
    lowerings = sum(result != "Skip" for result in results)
    work = f"Upstream's tests, {which}: {len(tests)} tests, {lowerings} lowerings to our {cells}"
    return Row(work, ours, "2x", theirs)


def _function(test: dict[str, Any]) -> str:
    return str(test["nodeid"]).partition("[")[0]


def _case(function: str) -> str:
    """From `operators/test_add.py::test_add_dtype` to `upstream_add_dtype[`."""
    file, _, name = function.partition("::test_")
    topic = Path(file).stem.removeprefix("test_")
    return f"upstream_{topic}_{name.removeprefix(f'{topic}_')}["


def _keyword(topic: str, every: Iterable[str]) -> str:
    """Such as `floor` without `floor_divide`."""
    longer = [other for other in every if other.startswith(f"{topic}_")]
    return f"({' and not '.join(f'upstream_{name}_' for name in (topic, *longer))})"
