"""Writes cases/operators/wider_samples.jsonl from samples.jsonl. See docs/corpus.md."""

import copy
import json
import math
import tomllib
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import opinfo_samples as samples
import torch
from frozen_sample import build_tensor, tensor_specs
from opinfo_samples import Sample

FOLDER = Path(__file__).parents[1] / "cases" / "operators"
# Variant -> the ranges of values to try, the widest first.
RANGES = {
    "int8": [(-128, 127), (-60, 60), (1, 127), (-11, 11), (1, 3)],
    "uint8": [(0, 255), (1, 255), (1, 120), (1, 15), (1, 3)],
    "int16": [(-32768, 32767), (-16000, 16000), (-180, 180), (1, 5)],
    "float64": [(-9, 9), (0.1, 0.9), (1, 9)],
    # Beyond what a float32 can count, and what a float16 can sum or square.
    "int64-large": [(-(2**44), 2**44)],
    "float16-large": [(20000, 60000), (-20000, 20000), (-100, 100)],
}
NARROW = ["int8", "uint8", "int16"]


def refilled(plain: Sample, dtype: str, low: float, high: float) -> Sample:
    """With new values in its float tensors. Weights only change their dtype."""
    sample = copy.deepcopy(plain)
    for seed, spec in enumerate(s for s in tensor_specs(sample) if s["tensor"] == "float32"):
        spec["tensor"] = dtype
        if "weight" not in spec:
            spec.pop("values", None)
            spec["uniform"] = [low, high, seed]
    return sample


def only_moves_values(sample: Sample) -> bool:
    inputs = torch.cat([build_tensor(spec).double().flatten() for spec in tensor_specs(sample)])
    return all(torch.isin(result.double(), inputs).all() for result in samples.run(sample) or ())


def in_float64(sample: Sample, dtype: str) -> Sample:
    wide = copy.deepcopy(sample)
    for spec in tensor_specs(wide):
        spec["tensor"] = "float64" if spec["tensor"] == dtype else spec["tensor"]
    return wide


def is_telling(sample: Sample, dtype: str) -> bool:
    """Whether eager's result is finite and varied, and nothing overflowed on the way to it."""
    result, exact = samples.run(sample), samples.run(in_float64(sample, dtype))
    if not (result and exact) or (dtype == "int64" and result[0].is_floating_point()):
        return False
    for ours, theirs in zip(result, exact, strict=True):
        if (
            ours.is_complex()
            or ours.shape != theirs.shape
            or not (ours * theirs.double()).isfinite().all()
        ):
            return False
        if not torch.allclose(
            ours.double(), theirs.double(), 0, 0.01 * float(theirs.double().norm(math.inf))
        ):
            return False
    return bool(result[0].unique().numel() > 1 or (result[0].numel() == 1 and result[0].any()))


def variant(plain: Sample, names: list[str]) -> Iterator[Sample]:
    """The first of these variants that the operator has."""
    for name in names:
        dtype = name.partition("-")[0]
        for low, high in RANGES[name]:
            if is_telling(sample := refilled(plain, dtype, low, high), dtype):
                yield sample | {"name": plain["name"].replace("float32", name)}
                return


def main() -> None:
    warnings.simplefilter("ignore")
    lines = (FOLDER / "samples.jsonl").read_text("utf-8").splitlines()[1:]
    by_operator: dict[str, dict[str, Sample]] = defaultdict(dict)
    for sample in map(json.loads, lines):
        by_operator[sample["name"].partition("[")[0]][sample["name"]] = sample
    entries = tomllib.loads((FOLDER / "known.toml").read_text("utf-8"))["failure"]
    failing = json.dumps(
        [entry for entry in entries if "xnnpack" in entry.get("flows", ["xnnpack"])]
    )
    wider = []
    for operator, own in by_operator.items():
        plain = own.get(f"{operator}[float32]")
        # One sample marks an operator that ExecuTorch is not meant to run.
        if plain and tensor_specs(plain) and len(own) > 1 and f'"{plain["name"]}"' not in failing:
            turn = zlib.crc32(operator.encode()) % len(NARROW)
            narrow = [] if operator.startswith("op_nn_") else NARROW[turn:] + NARROW[:turn]
            groups = [[*narrow, "float64"], ["int64-large"] if narrow else []]
            for names in groups + ([] if only_moves_values(plain) else [["float16-large"]]):
                wider += [one for one in variant(plain, names) if one["name"] not in own]
    text = "".join(json.dumps(sample, separators=(",", ":")) + "\n" for sample in wider)
    (FOLDER / "wider_samples.jsonl").write_text(text, "utf-8")
    print(f"{len(wider)} samples")


if __name__ == "__main__":
    main()
