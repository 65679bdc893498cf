"""The layers of networks: convolutions, products, norms, pools and resizing."""

import math

from harness.generator.dice import need
from harness.generator.sketch import Sketch, call
from harness.generator.values import Bounds, Shape, Variable, around_zero, hull, most_elements

_BIAS = (-1, 1)
_SCALE = (0.5, 2)


def convolution(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and x.rank in (3, 4, 5) and min(x.shape[1:]) > 0 and not x.is_empty)
    dice = s.dice
    batch, channels, *sizes = x.shape
    groups = dice.pick(1, 1, channels, dice.among(n for n in (1, 2, 3) if channels % n == 0))
    filters = groups * dice.pick(1, 1, 2) if groups > 1 else dice.pick(1, 2, 3, 4, 8)
    kernel = _each(s, sizes, 1, 2, 3, 3)
    stride, dilation = _each(s, sizes, 1, 1, 2), _each(s, sizes, 1, 1, 1, 2)
    spans = [d * (k - 1) + 1 for d, k in zip(dilation, kernel, strict=True)]
    # A window of nothing but padding gives the bias, which a quantized kernel may round coarsely.
    padding = [min(n, k - 1) for n, k in zip(_each(s, sizes, 0, 0, 1, 1, 2), kernel, strict=True)]
    windows = list(zip(sizes, spans, stride, padding, strict=True))
    options = {
        "stride": _argument(s, stride, 1),
        "padding": _argument(s, padding, 0),
        "dilation": _argument(s, dilation, 1),
        "groups": groups if groups > 1 else None,
    }
    name, shape = f"conv{len(sizes)}d", (filters, channels // groups, *kernel)
    if dice.chance(0.2):
        name, shape = f"conv_transpose{len(sizes)}d", (channels, filters // groups, *kernel)
        extra = [dice.between(0, step - 1) for step in stride]
        options["output_padding"] = _argument(s, extra, 0)
        grown = [(n - 1) * step - 2 * pad + span for n, span, step, pad in windows]
        sizes = [n + more for n, more in zip(grown, extra, strict=True)]
    elif max(stride) == 1 and dice.chance(0.15):
        options["padding"] = '"same"'
    else:
        sizes = [(n + 2 * pad - span) // step + 1 for n, span, step, pad in windows]
    need(min(sizes) > 0)
    weight, bias, bounds = _weights(s, x, shape, channels // groups * math.prod(kernel), filters)
    code = call(f"F.{name}", x, weight, bias=bias, **options)
    return s.add(name, code, x, shape=(batch, filters, *sizes), bounds=bounds)


def linear(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and x.rank and x.shape[-1] > 0)
    width, features = x.shape[-1], s.dice.pick(1, 3, 4, 8, 17, x.shape[-1])
    name = s.dice.pick("linear", "linear", "addmm" if x.rank == 2 else "linear")
    shape = (features, width) if name == "linear" else (width, features)
    weight, bias, bounds = _weights(s, x, shape, width, features)
    code = call("F.linear", x, weight, bias=bias)
    if name == "addmm":
        need(bias)
        factors = {key: s.dice.maybe(0.3, 0.5, -1, 0) for key in ("beta", "alpha")}
        code = call("torch.addmm", bias, x, weight, **factors)
    return s.add(name, code, x, shape=(*x.shape[:-1], features), bounds=bounds)


def product(s: Sketch, x: Variable) -> Variable:
    need(x.is_number and x.rank >= 2)
    if s.dice.chance(0.3):
        y, columns = s.alike(x, x.shape), x.shape[-2]
        code = f"{x} @ {y}.transpose(-1, -2)"
    else:
        lead, columns = s.dice.pick(x.shape[:-2], x.shape[:-2], ()), s.dice.pick(1, 3, 4)
        y = s.alike(x, (*lead, x.shape[-1], columns))
        code = f"{x} @ {y}"
    peak = x.peak * y.peak * most_elements(x.shape[-1:])
    bounds = (0 if min(x.low, y.low) >= 0 else -peak, peak)
    return s.add("matmul", code, x, shape=(*x.shape[:-1], columns), bounds=bounds)


def attention(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and x.rank in (3, 4) and x.shape[-1] > 0 and not x.is_empty)
    keys, values = s.alike(x, x.shape), s.alike(x, x.shape)
    need(x.peak * keys.peak < 500)
    causal = s.dice.maybe(0.3, True)
    mask = None if causal or s.dice.chance(0.5) else s.leaf(x.dtype, (x.shape[-2],) * 2, (-2, 2))
    options = {"attn_mask": mask, "is_causal": causal, "scale": s.dice.maybe(0.3, 0.25, 1.0)}
    code = call("F.scaled_dot_product_attention", x, keys, values, **options)
    return s.add("attention", code, x, bounds=values.bounds)


def batch_norm(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and 1 in x.dims() and not x.is_empty)
    channels = x.shape[1:2]
    mean, variance = (s.leaf(x.dtype, channels, bounds, "buffer") for bounds in (_BIAS, _SCALE))
    code = call("F.batch_norm", x, mean, variance, **_affine(s, x, channels))
    return s.add("batch_norm", code, x, bounds=around_zero(3 * x.peak + 4))


def norm(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and x.rank and not x.is_empty)
    name = s.dice.pick("layer_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm")
    if name in ("layer_norm", "rms_norm"):
        over = x.shape[-s.dice.pick(1, 1, 2) :]
        need(min(over) > 0)
        options = _affine(s, x, over)
        if name == "rms_norm":
            del options["bias"]
        code = call(f"F.{name}", x, list(over), **options)
    else:
        need(x.rank >= 3 and 1 in x.dims())
        over, channels = x.shape[2:], x.shape[1]
        groups = [s.dice.among(n for n in (1, 2, channels) if channels % n == 0)]
        arguments = groups if name == "group_norm" else []
        code = call(f"F.{name}", x, *arguments, **_affine(s, x, (channels,)))
    need(most_elements(over) > 2)
    return s.add(name, code, x, bounds=around_zero(2 * most_elements(x.shape) ** 0.5 + 1))


def prelu(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and 1 in x.dims())
    slopes = s.weight(x, (s.dice.pick(1, x.shape[1]),), (-0.5, 1))
    return s.add("prelu", f"F.prelu({x}, {slopes})", x, bounds=around_zero(x.peak))


def glu(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and not x.is_empty)
    dim = s.dice.among(dim for dim in x.dims() if x.shape[dim] % 2 == 0)
    code, shape = f"F.glu({x}, {s.spelled(dim, x.rank)})", x.resized(dim, x.shape[dim] // 2)
    return s.add("glu", code, x, shape=shape, bounds=hull(0, *x.bounds))


def pool(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and x.rank in (3, 4) and min(x.shape[1:]) > 0 and not x.is_empty)
    dice = s.dice
    count = 2 if x.rank == 4 else dice.pick(1, 1, 2)
    lead, sizes = x.shape[:-count], list(x.shape[-count:])
    kind = dice.pick("max", "max", "avg", "avg", "adaptive_avg")
    name = f"{kind}_pool{count}d"
    if kind == "adaptive_avg":
        sizes = _each(s, sizes, 1, 1, 2, 3)
        return s.add(name, f"F.{name}({x}, {sizes})", x, shape=(*lead, *sizes))
    kernel = _each(s, sizes, 1, 2, 2, 3, 3)
    stride = _each(s, sizes, 1, 2, 3) if dice.chance(0.7) else None
    padding = [dice.between(0, k // 2) for k in kernel] if dice.chance(0.5) else [0] * count
    dilation, ceil = 2 if kind == "max" and dice.chance(0.15) else 1, dice.maybe(0.25, True)
    options = {"stride": stride, "padding": _argument(s, padding, 0), "ceil_mode": ceil}
    if kind == "max":
        options["dilation"] = _argument(s, [dilation] * count, 1)
    else:
        options["count_include_pad"] = dice.maybe(0.5, False)
        options["divisor_override"] = dice.maybe(0.15 if count == 2 else 0, 1, 3)
    pooled = []
    for size, k, step, pad in zip(sizes, kernel, stride or kernel, padding, strict=True):
        # Otherwise a window may hold nothing but padding.
        need(size >= dilation * (k - 1) + 1)
        room = size + 2 * pad - dilation * (k - 1) - 1
        last = -(-room // step) if ceil else room // step
        pooled.append(last if last * step >= size + pad else last + 1)
    gain = math.prod(kernel) if options.get("divisor_override") else 1
    bounds = x.bounds if kind == "max" else hull(0, x.low * gain, x.high * gain)
    code = call(f"F.{name}", x, _argument(s, kernel, 0), **options)
    if kind == "max" and dice.chance(0.1):
        code = f"{code.removesuffix(')')}, return_indices=True)[1]"
        places = (0, math.prod(sizes))
        return s.add(
            f"{name} indices", code, x, dtype="int64", shape=(*lead, *pooled), bounds=places
        )
    return s.add(name, code, x, shape=(*lead, *pooled), bounds=bounds)


def interpolate(s: Sketch, x: Variable) -> Variable:
    need(x.is_float and x.rank == 4 and min(x.shape[1:]) > 0 and not x.is_empty)
    dice, mode = s.dice, s.dice.pick("nearest", "bilinear", "bilinear")
    options: dict[str, object] = {"mode": f'"{mode}"'}
    if dice.chance(0.5):
        options["scale_factor"] = factor = dice.pick(2, 2.0, 1.5, 0.5, 3, 1.25, 0.75)
        sizes = [int(size * factor) for size in x.shape[2:]]
    else:
        options["size"] = sizes = [dice.between(1, 12), dice.between(1, 12)]
    need(min(sizes) > 0)
    if mode == "bilinear":
        options["align_corners"] = dice.maybe(0.6, True, False)
        options["antialias"] = dice.maybe(0.15 if x.dtype == "float32" else 0, True)
    code = call("F.interpolate", x, **options)
    return s.add(f"interpolate {mode}", code, x, shape=(*x.shape[:2], *sizes))


def sample(s: Sketch, x: Variable) -> Variable:
    """Not `nearest`, which jumps where a position is rounded."""
    need(x.dtype == "float32" and x.rank == 4 and min(x.shape) > 0)
    grid = s.leaf(x.dtype, (x.shape[0], 2, 3, 2), (-1.5, 1.5))
    options = {
        "mode": s.dice.maybe(0.3, '"bicubic"'),
        "padding_mode": s.dice.maybe(0.6, '"border"', '"reflection"'),
        "align_corners": s.dice.pick(True, False),
    }
    code, shape = call("F.grid_sample", x, grid, **options), (*x.shape[:2], 2, 3)
    return s.add("grid_sample", code, x, shape=shape, bounds=around_zero(2 * x.peak))


def distance(s: Sketch, x: Variable) -> Variable:
    """Of few rows, since for many PyTorch takes a way that cancels."""
    need(x.dtype in ("float32", "float64") and x.rank >= 2 and 0 < x.shape[-2] <= 25)
    need(x.shape[-1] > 0)
    y = s.alike(x, x.resized(x.rank - 2, 3))
    code = call("torch.cdist", x, y, p=s.dice.maybe(0.6, 1.0, 3.0, 'float("inf")'))
    bounds = (0, (x.peak + y.peak) * x.shape[-1])
    need(bounds[1] < 1e9)
    return s.add("cdist", code, x, shape=(*x.shape[:-1], 3), bounds=bounds)


def _weights(
    s: Sketch, x: Variable, shape: Shape, terms: int, features: int
) -> tuple[Variable, Variable | None, Bounds]:
    """A layer's weight and bias, and the bounds of its result."""
    limit = round(1.5 / math.sqrt(terms), 3)
    # Layers of one shape may share a weight.
    known = [leaf.value for leaf in s.leaves if leaf.role == "parameter"]
    known = [one for one in known if (one.dtype, one.shape) == (x.dtype, shape)]
    is_shared = known and s.dice.chance(0.5)
    weight = s.dice.among(known) if is_shared else s.weight(x, shape, around_zero(limit))
    bias = s.weight(x, (features,), _BIAS) if s.dice.chance(0.7) else None
    return weight, bias, around_zero(x.peak * weight.peak * terms + 1)


def _affine(s: Sketch, x: Variable, shape: Shape) -> dict[str, object]:
    has_weight = s.dice.chance(0.8)
    return {
        "weight": s.weight(x, shape, _SCALE) if has_weight else None,
        "bias": s.weight(x, shape, _BIAS) if has_weight and s.dice.chance(0.85) else None,
        "eps": s.dice.maybe(0.3, 1e-3, 0.1),
    }


def _each(s: Sketch, sizes: list[int], *options: int) -> list[int]:
    """A number for each size, mostly the same for all."""
    if s.dice.chance(0.7):
        return [s.dice.among(options)] * len(sizes)
    return [s.dice.among(options) for _ in sizes]


def _argument(s: Sketch, numbers: list[int], default: int) -> object:
    """In one of the ways in which it can be written."""
    if len(set(numbers)) > 1:
        return numbers
    if numbers[0] == default:
        return None
    return s.dice.pick(*[numbers[0], numbers] * 4, numbers[:1])
