"""The kinds of program, and how often each rule is tried in them."""

from dataclasses import dataclass

from harness.generator.rules import elementwise, layers, reductions, views, writes
from harness.generator.sketch import Rule

Rules = dict[Rule, int]

_ACTIVATIONS: Rules = {elementwise.relu: 4, elementwise.clamp: 4, elementwise.activation: 4}
_VIEWS: Rules = {
    views.permute: 6,
    views.reshape: 5,
    views.squeeze: 3,
    views.copy: 3,
    views.cut: 5,
    views.join: 5,
    views.pad: 3,
}
_NETWORK: Rules = {
    **_ACTIVATIONS,
    **_VIEWS,
    elementwise.arithmetic: 10,
    layers.convolution: 14,
    layers.linear: 8,
    layers.product: 3,
    layers.pool: 8,
    layers.interpolate: 3,
    reductions.reduce: 4,
    reductions.softmax: 2,
}
_FLOAT_NETWORK: Rules = {
    **_NETWORK,
    elementwise.function: 3,
    elementwise.exact_function: 2,
    elementwise.power: 1,
    elementwise.division: 3,
    elementwise.extremum: 2,
    elementwise.cast: 1,
    layers.attention: 1,
    # Not in quantized programs, where torchao takes ten seconds over each.
    layers.batch_norm: 3,
    layers.norm: 3,
    layers.prelu: 2,
    layers.glu: 1,
    views.spread: 1,
    views.shuffle_pixels: 1,
    writes.update: 2,
    writes.cache: 1,
}
_LAYOUTS: Rules = {
    **{rule: 2 * odds for rule, odds in _VIEWS.items()},
    **_ACTIVATIONS,
    views.spread: 3,
    elementwise.arithmetic: 8,
    elementwise.cast: 2,
    layers.convolution: 8,
    layers.linear: 6,
    layers.pool: 4,
    reductions.reduce: 3,
    reductions.softmax: 3,
    writes.update: 4,
    writes.cache: 2,
    writes.overwrite: 2,
}
_TENSORS: Rules = {
    **dict.fromkeys(_FLOAT_NETWORK, 2),
    elementwise.arithmetic: 8,
    elementwise.function: 6,
    elementwise.exact_function: 4,
    elementwise.division: 8,
    elementwise.comparison: 4,
    elementwise.logic: 3,
    elementwise.shift: 1,
    elementwise.power: 3,
    elementwise.clamp: 4,
    elementwise.blend: 2,
    elementwise.filled: 3,
    layers.pool: 5,
    layers.norm: 4,
    layers.distance: 1,
    layers.sample: 1,
    reductions.softmax: 4,
    elementwise.selection: 4,
    elementwise.cast: 5,
    reductions.reduce: 10,
    reductions.scan: 4,
    reductions.choose: 4,
    views.cut: 4,
    views.join: 3,
    views.rearrange: 4,
    views.lookup: 4,
    writes.overwrite: 3,
    writes.scatter: 4,
}

# What backends fuse with, or move across, the rule before.
FOLLOWERS: dict[Rule, Rules] = {
    layers.convolution: {**_ACTIVATIONS, layers.batch_norm: 6, views.permute: 2, views.reshape: 2},
    layers.linear: {**_ACTIVATIONS, layers.batch_norm: 3, elementwise.arithmetic: 3},
    layers.batch_norm: _ACTIVATIONS,
    layers.pool: {**_ACTIVATIONS, views.reshape: 4},
    elementwise.arithmetic: _ACTIVATIONS,
    elementwise.clamp: _ACTIVATIONS,
    elementwise.cast: {elementwise.cast: 1, elementwise.arithmetic: 1},
    views.pad: {layers.convolution: 2, layers.pool: 1},
    views.permute: {**_VIEWS, layers.linear: 6, layers.convolution: 6},
    views.reshape: _VIEWS,
}


@dataclass(frozen=True, eq=False)
class Theme:
    """A kind of program. Each table gives the odds of its options."""

    rules: Rules
    dtypes: dict[str, int]
    ranks: dict[int, int]
    sizes: dict[int, int]
    flows: dict[str, int]
    # See `Sketch`.
    extreme: float = 0
    mixed: float = 0
    # The odds that a rule goes back to an earlier value, and that a used value is an output too.
    branching: float = 0.3
    exposed: float = 0.12


_LAYER_RANKS = {2: 4, 3: 5, 4: 12, 5: 1}
_LAYER_SIZES = {1: 2, 2: 3, 3: 3, 4: 4, 5: 2, 6: 2, 8: 2, 9: 1}

THEMES = {
    Theme(
        _FLOAT_NETWORK,
        {"float32": 15, "float16": 4, "bfloat16": 1},
        _LAYER_RANKS,
        _LAYER_SIZES,
        {"xnnpack": 6, "xnnpack-to-backend": 1, "portable": 1},
        extreme=0.12,
        mixed=0.02,
    ): 6,
    Theme(
        _LAYOUTS,
        {"float32": 6, "float16": 1},
        _LAYER_RANKS,
        _LAYER_SIZES,
        {"xnnpack": 6, "xnnpack-to-backend": 1, "portable": 1},
        branching=0.6,
    ): 3,
    Theme(
        _NETWORK,
        {"float32": 1},
        _LAYER_RANKS,
        _LAYER_SIZES,
        {"xnnpack-int8": 3, "xnnpack-int8-dynamic": 1},
    ): 2,
    Theme(
        _TENSORS,
        {"float32": 5, "float16": 5, "bfloat16": 3, "float64": 2, "bool": 1}
        | {"uint8": 2, "int8": 2, "int16": 1, "int32": 2, "int64": 2},
        {0: 1, 1: 4, 2: 7, 3: 6, 4: 5, 5: 1},
        {0: 1, 1: 10, 2: 14, 3: 14, 4: 12, 5: 8, 7: 4, 16: 3, 33: 2, 700: 3},
        {"xnnpack": 1, "portable": 2},
        extreme=0.35,
        mixed=0.15,
        # Nothing here is fused, and a comparison or a cast after a kernel may hide its fault.
        branching=0.5,
        exposed=0.6,
    ): 9,
}
