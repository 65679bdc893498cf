"""Writes cases/generated/programs.jsonl. See docs/corpus.md."""

import argparse
import heapq
import itertools
import json
import math
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

from benchmarks.measure import NEWEST, ROOT
from benchmarks.reach.recording import LineRecording
from harness.explore.triage import is_borderline
from harness.generator import Program, generate
from harness.generator.source import PRELUDE, definition
from harness.project import Project
from harness.stacks import Stacks

FOLDER = ROOT / "cases" / "generated"
SEED, GENERATED, TRIED, KEPT = 0, 20_000, 1_200, 1_000
# A program that fails shows little of what comes later, so a cause keeps only this many.
MOST_PER_CAUSE = 3


def covering(features: Mapping[Program, set[Hashable]], count: int) -> list[Program]:
    """Each next one adds the most features for its length. Once none is left, all are new again."""
    chosen: dict[Program, None] = {}
    while len(chosen) < min(count, len(features)):
        seen: set[Hashable] = set()
        queue = sorted((-math.inf, one.name, one) for one in features if one not in chosen)
        while queue and len(chosen) < count:
            *_, one = heapq.heappop(queue)
            gain = len(features[one] - seen) / (len(one.statements) + 1)
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, one.name, one))
            elif gain:
                chosen[one] = None
                seen |= features[one]
            else:
                break
    return list(chosen)


def candidates() -> list[Program]:
    """Each flow keeps its share, though programs for `portable` have the most traits."""
    by_flow: dict[str, dict[Program, set[Hashable]]] = defaultdict(dict)
    for one in (generate(SEED, number) for number in range(GENERATED)):
        by_flow[one.flow][one] = {*one.traits()}
    shares = (covering(own, len(own) * TRIED // GENERATED) for own in by_flow.values())
    return sorted(itertools.chain(*shares), key=lambda one: (len(one.name), one.name))


def write(folder: Path, programs: Iterable[Program], labelled: bool = False) -> None:
    records: list[object] = [{"format": 1, "prelude": PRELUDE + "\n\n"}]
    for one in programs:
        label = f"import line_recorder\nline_recorder.label = {one.name!r}\n" if labelled else ""
        source = label + definition(one, [one.flow])
        records.append({"name": one.name, "flows": [one.flow], "source": source})
    text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    (folder / "programs.jsonl").write_text(text, "utf-8")


def useful(outcomes: list[dict[str, str]]) -> list[str]:
    """The passes that could have failed, and the first few clear failures of each cause."""
    names, seen = [], Counter[str]()
    for outcome in outcomes:
        cause = outcome["fingerprint"]
        seen[cause] += bool(cause)
        is_clear = not (outcome["vacuous"] or is_borderline(outcome["message"] or ""))
        if is_clear and outcome["status"] != "error" and seen[cause] <= MOST_PER_CAUSE:
            names.append(outcome["case"])
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder; the run that it holds is used again")
    parser.add_argument("-n", help="workers", default="1")
    options = parser.parse_args()
    work = options.work.resolve()
    programs = candidates()
    stacks = Stacks(Project.find(ROOT))
    with stacks.use(stacks.one(NEWEST, "the corpus")) as stack:
        recording = LineRecording(work / "venv", stack.python)
        if not (work / "outcomes.json").exists():
            write(work, programs, labelled=True)
            shutil.copy(FOLDER / "programs.py", work)
            command = ["harness", "run", "programs.py", "--python", recording.python, "--json"]
            command = [sys.executable, "-m", *command, "-n", options.n]
            ran = subprocess.run(command, cwd=work, stdout=subprocess.PIPE)
            (work / "outcomes.json").write_bytes(ran.stdout)
    outcomes = json.loads((work / "outcomes.json").read_bytes())["outcomes"]
    reached = recording.reached()
    names = useful(outcomes)
    features: dict[Program, set[Hashable]] = {
        one: {*one.traits(), *reached[one.name]} for one in programs if one.name in names
    }
    kept = {*covering(features, KEPT)}
    write(FOLDER, (one for one in programs if one in kept))
    print(f"{len(kept)} programs of {len(outcomes)} that were run")


if __name__ == "__main__":
    main()
