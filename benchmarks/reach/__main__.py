"""`python -m benchmarks.reach` prints a Markdown table. It takes about 40 minutes of one core."""

import tempfile
from pathlib import Path

from benchmarks.measure import NEWEST, ROOT, harness
from benchmarks.reach.line_recorder import PACKAGES
from benchmarks.reach.recording import LineRecording
from harness.project import Project
from harness.stacks import Stacks

_LAYERS = "_dtype[1] and (linear or conv2d or conv1d or add_ or mul_ or cat_ or pool2d or relu)"
# Suite -> the options of each of its runs. Of upstream's, only each test's first model is run,
# and quantized only if it is of an operator that the quantizer knows.
SUITES = {
    "upstream": [
        ["--tag=upstream", "--flow=xnnpack", "-k", "[1]"],
        [
            "--tag=upstream",
            "--flow=portable",
            "--flow=xnnpack-int8",
            "--flow=xnnpack-int8-dynamic",
            "-k",
            _LAYERS,
        ],
    ],
    "generated": [["--tag=generated"]],
}


def row(name: str, recording: LineRecording, reached: set[str]) -> str:
    cells = []
    for package in PACKAGES:
        every = recording.statements(package)
        count = len(every & reached)
        cells.append(f"{count:,} of {len(every):,} ({count / len(every):.0%})")
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    stacks = Stacks(Project.find(ROOT))
    print(f"| suite | {' | '.join(PACKAGES)} |\n|---|---|---|")
    with stacks.use(stacks.one(NEWEST, "the benchmark")) as stack:
        for name, runs in SUITES.items():
            with tempfile.TemporaryDirectory(prefix="reach-") as scratch:
                recording = LineRecording(Path(scratch, "venv"), stack.python)
                for options in runs:
                    harness("run", "--python", recording.python, *options, cwd=Path(scratch))
                print(row(name, recording, set().union(*recording.reached().values())), flush=True)


if __name__ == "__main__":
    main()
