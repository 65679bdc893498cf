"""Mends the frozen samples on which a wrong kernel would give the right answer.

OpInfo draws floats at random, so they are never equal, zero or NaN.
"""

import copy

from frozen_sample import tensor_specs

NOT_FINITE = [{"float": "nan"}, {"float": "inf"}, {"float": "-inf"}]
# What goes among an operator's floats. A scalar operand is 1.5 too.
PLANTED = {
    **dict.fromkeys(["eq", "ne", "ge", "gt", "le", "lt", "isclose", "isin"], (1.5,)),
    **dict.fromkeys(["isnan", "isinf", "isposinf", "isneginf", "isfinite"], NOT_FINITE),
    **dict.fromkeys(["logical_not", "logical_or", "logical_xor"], (0.0,)),
    "logical_and": (1.5, 0.0),
}


def first_argument(dtype, shape, values, **layout):
    return {"args": [{"tensor": dtype, "shape": shape, "values": values, **layout}]}


LEAST_INSIDE = [3, -1, 4, 1, -5, 9, 2, 6, -8, 3, 5, -7, 9, 7, 0]
FACTORS = [2, -3, 1, 5, -1, 7]
THOUSANDS = [-7680, -1280, 96, 640, 2304, 11776]
REPLACED = {
    **{
        f"op_argmin[{dtype}]": first_argument(dtype, [3, 5], LEAST_INSIDE)
        for dtype in ("float32", "bfloat16", "int64")
    },
    **{
        f"op_prod[{dtype}]": first_argument(dtype, [2, 3], FACTORS)
        for dtype in ("float32", "float16", "int64")
    },
    **{
        f"op_round_decimals_neg_3[{variant}]": first_argument(variant.split("-")[0], [6], THOUSANDS)
        for variant in ("float32", "float32-negative", "bfloat16")
    },
    "op_argmin[float32-channels-last]": first_argument(
        "float32", [3, 2, 1, 2], LEAST_INSIDE[3:], dim_order=[0, 2, 3, 1]
    ),
    "op_any[float32-dim]": first_argument("float32", [3, 2, 1, 2], [0] * 6 + [0.5, 0, 0, 0, 0, -2]),
    "op_bool[float32]": first_argument("float32", [4], [0, 0.25, -3, 0]),
    "op_linalg_norm_subgradients_at_zero[float32]": first_argument("float32", [2, 2], [0, 3, 0, 4]),
    "op_log[bool]": first_argument("bool", [3], [True, False, True]),
    "op_min_reduction_no_dim[bool]": first_argument("bool", [2, 3], [True] * 6),
    "op_min_reduction_with_dim[bool]": {
        **first_argument("bool", [3, 2], [True, True, True, False, False, True]),
        "kwargs": {"dim": 1},
    },
    "op_nn_dropout[float32]": {"kwargs": {"training": False}},
    "op_nn_hardtanh[float32-max_val]": {"kwargs": {"min_val": 0.0, "max_val": 2.5}},
}


def mended(sample):
    """The very same object if it needs nothing."""
    if sample["name"] in REPLACED:
        return sample | REPLACED[sample["name"]]
    values = PLANTED.get(sample["operator"].removeprefix("torch."))
    if not values or "float" not in tensor_specs(sample)[0]["tensor"]:
        return sample
    sample = copy.deepcopy(sample)
    # At different steps, so that two operands meet in every combination.
    for step, spec in enumerate(tensor_specs(sample), 2):
        spec["planted"] = {"step": step, "values": list(values)}
    return sample
