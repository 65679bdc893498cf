"""Writes cases/operators/samples.jsonl from torch's OpInfo database. See docs/corpus.md."""

import argparse
import itertools
import json
import math
import re
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import opinfo_samples as samples
import torch
from frozen_sample import tensor_specs
from opinfo_samples import Sample

FILE = Path(__file__).parents[1] / "cases" / "operators" / "samples.jsonl"
# Uninitialized results, CUDA, gradients, `x_copy` twins of views, and what no deployed model calls.
LEFT_OUT = re.compile(
    r"empty|jiterator|triton|backward|_grad|(?<!index)_copy|unsafe|^masked\.|"
    r"signal|sparse|resize|lowrank|polynomial|bessel|hfft|gamma_[np]_[^1]|_ex$|_with_dtype"
)
OTHER_DTYPES = [["float16", "bfloat16"], ["int64", "int32", "bool"]]
# How many float32 samples an operator gets, by whether ExecuTorch is meant to run it.
DEEP, SHALLOW = 5, 1


def operator_name(info: Any) -> str:
    name = info.name.replace("nn.functional.", "nn.").replace("__r", "reflected.").strip("_")
    if info.name.startswith("_") and not info.name.endswith("__"):
        name = f"aten.{name}"
    return "_".join(filter(None, ["op", name, info.variant_test_name])).replace(".", "_")


def is_layer(name: str) -> bool:
    """Whether inference uses it, though it may have no kernel under its own name."""
    training = any(
        word in name for word in ("loss", "dropout", "entropy", "kl_div", "fractional", "unpool")
    )
    return name.startswith(("nn.functional.", "__getitem__", "_upsample")) and not training


def awkwardness(sample: Sample) -> float:
    """Least for a sample that is big enough to show a fault and has finite, varied results."""
    result = samples.run(sample) or []
    shape: list[int] = next((spec["shape"] for spec in tensor_specs(sample)), [])
    not_finite = any(not leaf.isfinite().all() for leaf in result)
    constant = all((leaf == leaf.flatten()[:1]).all() for leaf in result if leaf.numel())
    size = abs(math.log(math.prod(shape) / 60)) / 4
    return 3 * not_finite + constant + size + 0.3 * (len(shape) in (0, 1, 3))


def variant_arguments(info: Any, frozen: list[Sample]) -> set[str]:
    """Those that make an entry the variant it is, such as interpolate's `mode`."""
    return {
        key
        for key, value in frozen[0]["kwargs"].items()
        if info.variant_test_name and all(sample["kwargs"].get(key) == value for sample in frozen)
    }


def by_trait(info: Any, frozen: list[Sample]) -> dict[str, Sample]:
    """For each trait, most telling first, the sample that mixes it with the fewest others."""
    binary = type(info).__name__ == "BinaryUfuncInfo"
    elementwise = binary or info.name in ("where", "clamp", "lerp", "addcmul", "masked_fill")
    frozen = sorted(frozen, key=awkwardness)
    fixed = variant_arguments(info, frozen)
    frozen = [*(samples.with_defaults(sample, fixed) for sample in frozen[:3]), *frozen]
    ranked = sorted(
        ((samples.traits(sample, elementwise, fixed), sample) for sample in frozen),
        key=lambda pair: len(pair[0]) + awkwardness(pair[1]),
    )
    plain = ranked[0][1]
    chosen = {"plain": plain}

    def add(trait: str, variations: Iterator[Sample | None]) -> None:
        for sample in variations:
            if sample and sample not in chosen.values() and samples.run(sample):
                chosen[trait] = sample
                return

    add("negative-index", (samples.negative_index(sample) for _, sample in ranked))
    found = dict.fromkeys(trait for traits, _ in ranked for trait in traits)
    for trait in sorted(found, key=lambda trait: trait != "broadcast"):
        if trait != "zero-dim":
            add(trait, (sample for traits, sample in ranked if trait in traits))
    for flag in samples.flags(plain["operator"]):
        if flag not in chosen:
            add(flag, map(samples.with_flag, [s for _, s in ranked], itertools.repeat(flag)))
    if binary:
        add("scalar", iter([samples.scalar_operand(plain)]))
    add("channels-last", (samples.channels_last(sample) for _, sample in ranked))
    if binary:
        add("zero-dim", (sample for traits, sample in ranked if "zero-dim" in traits))
    return chosen


def choose(info: Any, kernels: set[str]) -> Iterator[Sample]:
    path = samples.public_path(info.name)
    if path is None or LEFT_OUT.search(f"{info.name}_{info.variant_test_name}".rstrip("_")):
        return
    deep = info.name.rpartition(".")[2] in kernels or is_layer(info.name)
    name = operator_name(info)
    # Operators take turns among the dtypes of a group, the same way each time.
    turn = zlib.crc32(name.encode())
    count = 0
    for group in [["float32"], *OTHER_DTYPES]:
        # Layers take integers in eager, but no backend is meant to.
        if count and (not deep or ("int64" in group and info.name.startswith("nn."))):
            break
        for dtype in (group[(turn + step) % len(group)] for step in range(len(group))):
            if getattr(torch, dtype) not in info.supported_dtypes("cpu"):
                continue
            first = not count
            most = 60 if first and deep else 12
            frozen = list(samples.frozen_samples(info, path, getattr(torch, dtype), most))
            if not frozen:
                continue
            chosen = list(by_trait(info, frozen).items())
            for trait, sample in chosen[: DEEP if first and deep else SHALLOW]:
                variant = dtype if trait == "plain" else f"{dtype}-{trait}"
                yield {"name": f"{name}[{variant}]", **sample}
                count += 1
            break


def freeze() -> list[Sample]:
    from executorch.runtime import Runtime
    from torch.testing._internal.common_methods_invocations import op_db

    registered = Runtime.get().operator_registry.operator_names
    kernels = {re.sub(r"^aten::_?|(_copy)?(\..*)?$", "", name) for name in registered}
    chosen = {sample["name"]: sample for info in op_db for sample in choose(info, kernels)}
    header = {"format": 1, "source": f"OpInfo of torch {torch.__version__.partition('+')[0]}"}
    return [header, *(chosen[name] for name in sorted(chosen))]


def prune() -> list[Sample]:
    header, *frozen = map(json.loads, FILE.read_text("utf-8").splitlines())
    return [header, *filter(samples.run, frozen)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--prune", action="store_true", help="only drop the samples that this torch cannot run"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    records = prune() if options.prune else freeze()
    lines = [json.dumps(record, separators=(",", ":"), allow_nan=False) for record in records]
    FILE.write_text("\n".join(lines) + "\n", "utf-8")
    operators = {record["operator"] for record in records[1:]}
    print(f"{len(records) - 1} samples of {len(operators)} operators")


if __name__ == "__main__":
    main()
