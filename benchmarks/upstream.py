"""The operator tests in the executorch wheel, under its own runner and under the harness."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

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
        # This also writes the bytecode that the timed runs need.
        listed = timed([*pytest, *files, "--collect-only"], scratch, env).output.splitlines()
        tests = [f"{suite}/{line}" for line in listed if "::" in line]
        shared = timed([*pytest, *files, "-n", str(WORKERS)], scratch, env).seconds
        sample = tests[:: len(tests) // _SAMPLE][:_SAMPLE]
        isolated = two_at_a_time([[*pytest, test] for test in sample], scratch, env)

    # A copy, so that its listing is not cached.
    shutil.copytree(ROOT / "cases" / "upstream", scratch / "upstream")
    selection = ["-k", " or ".join(_keyword(topic, every) for topic in topics)]
    selection += [f"--flow={flow}" for flow in _FLOWS]
    ours = harness(
        "run", "upstream", "--stack", NEWEST, f"-n{WORKERS}", "--json", *selection, cwd=scratch
    )
    cells = len(json.loads(ours.output)["outcomes"])
    work = f"Upstream's operator tests: {len(tests)} tests of {len(files)} files, {cells} lowerings"
    yield Row(work, ours.seconds, "1.3x, aiming at 2x", shared)
    work = f"The same, a process per test (scaled from {len(sample)})"
    yield Row(work, ours.seconds, "8x", isolated * len(tests) / len(sample))


def _keyword(topic: str, every: Iterable[str]) -> str:
    """Such as `floor` without `floor_divide`."""
    longer = [other for other in every if other.startswith(f"{topic}_")]
    return f"({' and not '.join(f'upstream_{name}_' for name in (topic, *longer))})"
