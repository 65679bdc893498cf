"""Activations, arithmetic, comparisons and casts."""

import math
from collections.abc import Callable

from harness.generator.dice import need
from harness.generator.sketch import Sketch, call
from harness.generator.values import (
    LIMITS,
    Bounds,
    Variable,
    around_zero,
    broadcast,
    fits,
    hull,
    promoted,
)

# Name -> the function, which must rise or fall throughout, and the largest argument that it gets.
_MONOTONIC: dict[str, tuple[Callable[[float], float], float]] = {
    "exp": (math.exp, 10),
    "expm1": (math.expm1, 10),
    "sinh": (math.sinh, 10),
    "tan": (math.tan, 1.3),
    "asin": (math.asin, 0.95),
    "acos": (math.acos, 0.95),
    "atanh": (math.atanh, 0.95),
    "atan": (math.atan, math.inf),
    "asinh": (math.asinh, math.inf),
    "erf": (math.erf, math.inf),
    "tanh": (math.tanh, math.inf),
    "sigmoid": (lambda x: (1 + math.tanh(x / 2)) / 2, math.inf),
}
_OF_POSITIVES: dict[str, Callable[[float], float]] = {
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "log1p": math.log1p,
    "sqrt": math.sqrt,
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: 1 / x,
}
_INTEGERS = (1, 2, 3, -1, -2, 0, 7, 100, 255, -128, 2**24 + 1, 2**33)
_FLOATS = (0.5, 2.0, -1.5, 1.0, 0.0, 0.1, 2.5, -3.0, 1e-3, 300.0)


def relu(s: Sketch, x: Variable) -> Variable:
    need(x.is_number)
    code = s.dice.pick(f"F.relu({x})", f"{x}.relu()", f"F.relu({x}.clone(), inplace=True)")
    return s.add("relu", code, x, bounds=(max(x.low, 0), max(x.high, 0)))


def clamp(s: Sketch, x: Variable) -> Variable:
    need(x.is_number)
    lows, highs = ((-1.5, 0.0, 0, 0.25), (0.5, 1, 6.0)) if x.is_float else ((-3, 0, 1), (2, 6, 127))
    low, high = s.dice.among(lows), s.dice.among(highs)
    need(fits((low, high), x.dtype))
    name, code, low, high = s.dice.pick(
        ("hardtanh", f"F.hardtanh({x}, {low}, {high})", low, high),
        ("hardtanh", f"F.relu6({x})", 0, 6),
        ("clamp", f"{x}.clamp({low}, {high})", low, high),
        ("clamp", f"{x}.clamp(min={low})", low, math.inf),
        ("clamp", f"{x}.clamp(max={high})", -math.inf, high),
    )
    dtype = x.dtype
    if not x.is_float and s.dice.chance(0.15):
        name, code, low, high, dtype = "clamp", f"{x}.clamp(0.5, 2.5)", 0.5, 2.5, "float32"
    bounds = hull(*(min(max(end, low), high) for end in x.bounds))
    return s.add(name, code, x, dtype=dtype, bounds=bounds)


def activation(s: Sketch, x: Variable) -> Variable:
    need(x.is_float)
    dice = s.dice
    options: dict[str, dict[str, object]] = {
        "gelu": {"approximate": dice.maybe(0.5, '"tanh"')},
        "leaky_relu": {"negative_slope": dice.maybe(0.7, 0.2, -0.5, 0, 2)},
        "elu": {"alpha": dice.maybe(0.6, 0.5, 2.0)},
        "softplus": {"beta": dice.maybe(0.4, 2), "threshold": dice.maybe(0.3, 3)},
        "hardshrink": {"lambd": dice.maybe(0.5, 1.0)},
        **{name: {} for name in ("silu", "hardswish", "hardsigmoid", "mish", "selu", "logsigmoid")},
    }
    name = dice.among([*options, "gelu", "hardswish", "sigmoid", "sigmoid", "tanh"])
    if name in _MONOTONIC:
        return s.add(
            name, f"torch.{name}({x})", x, bounds=hull(*map(_MONOTONIC[name][0], x.bounds))
        )
    code = call(f"F.{name}", x, **options[name])
    return s.add(name, code, x, bounds=around_zero(2 * x.peak + 1))


def function(s: Sketch, x: Variable) -> Variable:
    name = s.dice.among([*_MONOTONIC, *_OF_POSITIVES, "sin", "cos"])
    if name in _OF_POSITIVES:
        x = s.positive(x)
        bounds = hull(*map(_OF_POSITIVES[name], x.bounds))
    elif name in _MONOTONIC:
        need(x.peak <= _MONOTONIC[name][1])
        bounds = hull(*map(_MONOTONIC[name][0], x.bounds))
    else:
        need(x.peak <= 200)
        bounds = (-1, 1)
    return s.add(name, f"torch.{name}({x})", x, dtype=_as_float(x.dtype), bounds=bounds)


def exact_function(s: Sketch, x: Variable) -> Variable:
    need(x.is_number)
    whole = (math.floor(x.low), math.ceil(x.high))
    results: dict[str, Bounds] = {
        "abs": (0, x.peak),
        "neg": (-x.high, -x.low),
        "square": (0, x.peak**2),
        "sign": (-1 if x.low < 0 else 0, 1),
        **dict.fromkeys(("floor", "ceil", "round", "trunc"), whole),
    }
    name = s.dice.among(results)
    return s.add(name, f"torch.{name}({x})", x, bounds=results[name])


def power(s: Sketch, x: Variable) -> Variable:
    need(x.is_number)
    if s.dice.chance(0.2):
        need(x.peak <= 9 and (x.is_float or x.low >= 0))
        return s.add("pow of scalar", f"2 ** {x}", x, bounds=hull(*(2**end for end in x.bounds)))
    if s.dice.chance(0.2):
        y = s.partner(x, bounds=(0, 2))
        x = s.positive(x) if x.is_float else x
        return _binary(s, "pow tensor", f"{x} ** {y}", x, y, hull(0, x.low, 1, x.peak**2))
    exponent = s.dice.pick(2, 3, 1, 2.0, 0.5, -1.0, -0.5, 1.5)
    if exponent not in (1, 2, 3):
        x = s.positive(x)
    ends = [end**exponent for end in x.bounds] + ([0] if x.low < 0 else [])
    dtype = _as_float(x.dtype) if isinstance(exponent, float) else x.dtype
    return s.add("pow", f"{x} ** {exponent}", x, dtype=dtype, bounds=hull(*ends))


def arithmetic(s: Sketch, x: Variable) -> Variable:
    name = s.dice.pick("add", "add", "sub", "mul", "mul")
    y = _operand(s, x)
    need(x.is_number and y.is_number)
    if s.dice.chance(0.25):
        x, y = y, x
    if name == "mul":
        products = (a * b for a in x.bounds for b in y.bounds)
        return _binary(s, name, f"{x} * {y}", x, y, hull(*products))
    alphas = (2, -1, 3, 0.5) if "float" in promoted(x, y) else (2, 3)
    alpha = s.dice.maybe(0 if _is_scalar(x) else 0.2, *alphas)
    terms = hull(*((alpha or 1) * (end if name == "add" else -end) for end in y.bounds))
    need(fits(around_zero(abs(alpha or 0) * y.peak), promoted(x, y)))
    plain = f"{x} {'+' if name == 'add' else '-'} {y}"
    code = call(f"torch.{name}", x, y, alpha=alpha) if alpha else plain
    return _binary(s, name, code, x, y, (x.low + terms[0], x.high + terms[1]))


def division(s: Sketch, x: Variable) -> Variable:
    need(x.is_number)
    dice = s.dice
    y = _scalar(s, x) if dice.chance(0.4) else s.partner(x, bounds=dice.pick((1, 5), (-5, -1)))
    if dice.chance(0.2):
        y = s.positive(s.partner(x, _other_dtype(s, x)))
    need(y.low * y.high > 0)
    quotients = hull(*(a / b for a in x.bounds for b in y.bounds))
    name = dice.pick("div", "div", "div", "floor", "trunc", "remainder", "fmod", "atan2")
    if name == "div":
        return _binary(s, name, f"{x} / {y}", x, y, quotients, _as_float(promoted(x, y)))
    if name == "atan2":
        need(x.is_float and not _is_scalar(y) and y.low > 0)
        return _binary(s, name, f"torch.atan2({x}, {y})", x, y, (-1.6, 1.6))
    # Beyond this, a narrow float cannot tell one quotient from the next.
    need(fits(quotients, "int8" if "float" in promoted(x, y) else promoted(x, y)))
    if name in ("remainder", "fmod"):
        bounds = hull(0, *y.bounds) if name == "remainder" else hull(0, *x.bounds)
        return _binary(s, name, f"torch.{name}({x}, {y})", x, y, bounds)
    code = f'torch.div({x}, {y}, rounding_mode="{name}")'
    code = f"{x} // {y}" if name == "floor" and dice.chance(0.5) else code
    bounds = math.floor(quotients[0]), math.ceil(quotients[1])
    return _binary(s, f"div {name}", code, x, y, bounds)


def extremum(s: Sketch, x: Variable) -> Variable:
    y, name = s.partner(x, _other_dtype(s, x)), s.dice.pick("maximum", "minimum")
    code = f"torch.{name}({x}, {y})"
    if x.is_number and y.is_number and x.rank and s.dice.chance(0.2):
        name, code = "clamp tensor", f"{x}.clamp({s.dice.pick('min', 'max')}={y})"
    return _binary(s, name, code, x, y, hull(*x.bounds, *y.bounds))


def comparison(s: Sketch, x: Variable) -> Variable:
    y, name = _operand(s, x), s.dice.pick("eq", "ne", "lt", "le", "gt", "ge")
    need(x.low <= y.high and y.low <= x.high)
    return _binary(s, name, f"{x}.{name}({y})", x, y, (0, 1), "bool")


def logic(s: Sketch, x: Variable) -> Variable:
    y, name = _operand(s, x), s.dice.pick("and", "or", "xor", "not")
    operands = (x,) if name == "not" else (x, y)
    if x.is_float or y.is_float or s.dice.chance(0.3):
        need(not _is_scalar(y))
        code = call(f"torch.logical_{name}", *operands)
        return _binary(s, f"logical_{name}", code, x, operands[-1], (0, 1), "bool")
    reach = 2 ** int(max(x.peak, y.peak)).bit_length()
    least, most = LIMITS[promoted(x, operands[-1])]
    bounds = max(least, -reach), most if least == 0 else min(most, reach)
    code = call(f"torch.bitwise_{name}", *operands)
    return _binary(s, f"bitwise_{name}", code, x, operands[-1], bounds)


def shift(s: Sketch, x: Variable) -> Variable:
    need(x.is_number and not x.is_float and x.low >= 0)
    by = s.dice.between(0, 3)
    code, most = s.dice.pick((f"{x} << {by}", x.high * 2**by), (f"{x} >> {by}", x.high))
    return s.add("shift", code, x, bounds=(0, most))


def selection(s: Sketch, x: Variable) -> Variable:
    mask = s.partner(x, "bool") if s.dice.chance(0.5) else comparison(s, x)
    y = _operand(s, x)
    shape = broadcast(x.shape, y.shape)
    shape = None if shape is None else broadcast(shape, mask.shape)
    need(shape is not None and fits(y.bounds, promoted(x, y)) and fits(x.bounds, promoted(x, y)))
    name, code = "where", f"torch.where({mask}, {x}, {y})"
    if _is_scalar(y) and (shape, promoted(x, y)) == (x.shape, x.dtype) and s.dice.chance(0.6):
        name, code = "masked_fill", f"{x}.masked_fill({mask}, {y})"
    return s.add(
        name, code, x, dtype=promoted(x, y), shape=shape, bounds=hull(*x.bounds, *y.bounds)
    )


def blend(s: Sketch, x: Variable) -> Variable:
    need(x.is_float)
    y, z = s.alike(x, x.shape), s.alike(x, x.shape)
    factor = s.dice.pick(0.25, 0.75, 1, -2)
    name, code, peak = s.dice.pick(
        ("lerp", f"torch.lerp({x}, {y}, {factor})", 3 * (x.peak + y.peak)),
        ("addcmul", f"torch.addcmul({x}, {y}, {z}, value={factor})", x.peak + 2 * y.peak * z.peak),
    )
    return s.add(name, code, x, bounds=around_zero(peak))


def filled(s: Sketch, x: Variable) -> Variable:
    """Adds a tensor that the program makes from numbers."""
    need(x.is_number and x.rank and 0 < x.shape[-1] < 30)
    number, size = _scalar(s, x), x.shape[-1]
    start, step = s.dice.pick(0, 3, -4), s.dice.pick(1, 2, -1, 0.25 if x.is_float else 3)
    stop, dtype = start + size * step, f"dtype=torch.{x.dtype}"
    need(number.dtype == x.dtype)
    name, made, bounds = s.dice.pick(
        ("full_like", f"torch.full_like({x}, {number})", number.bounds),
        ("full", f"torch.full([{size}], {number}, {dtype})", number.bounds),
        ("scalar_tensor", f"torch.scalar_tensor({number}, {dtype})", number.bounds),
        ("tensor", f"torch.tensor({number}, {dtype})", number.bounds),
        ("arange", f"torch.arange({start}, {stop}, {step}, {dtype})", hull(start, stop)),
    )
    need(fits(bounds, x.dtype))
    return s.add(name, f"{x} + {made}", x, bounds=(x.low + bounds[0], x.high + bounds[1]))


def cast(s: Sketch, x: Variable) -> Variable:
    dtype = s.dice.among([*LIMITS, "float32", "float32", "float16", x.dtype])
    bounds = (0, 1) if dtype == "bool" else x.bounds
    return s.add(f"to {dtype}", f"{x}.to(torch.{dtype})", x, dtype=dtype, bounds=bounds)


def _binary(
    s: Sketch,
    name: str,
    code: str,
    x: Variable,
    y: Variable,
    bounds: Bounds,
    dtype: str | None = None,
) -> Variable:
    common = promoted(x, y)
    need(fits(x.bounds, common) and fits(y.bounds, common))
    operator = f"{name} scalar" if _is_scalar(x) or _is_scalar(y) else name
    shape = broadcast(x.shape, y.shape)
    return s.add(operator, code, x, dtype=dtype or common, shape=shape, bounds=bounds)


def _operand(s: Sketch, x: Variable) -> Variable:
    return _scalar(s, x) if s.dice.chance(0.3) else s.partner(x, _other_dtype(s, x))


def _other_dtype(s: Sketch, x: Variable) -> str:
    return s.dice.among(LIMITS) if s.dice.chance(s.mixed) else x.dtype


def _scalar(s: Sketch, x: Variable) -> Variable:
    """A Python number, with the dtype that it gives a result with `x`."""
    is_float = s.dice.chance(0.7 if x.is_float else 0.2)
    number = s.dice.among(_FLOATS if is_float else _INTEGERS)
    need(abs(number) <= 1000 or not x.is_float)
    dtype = _as_float(x.dtype) if is_float else x.dtype if x.is_number else "int64"
    return Variable(str(number), dtype, (), (number, number))


def _is_scalar(value: Variable) -> bool:
    return not value.name[0].isalpha()


def _as_float(dtype: str) -> str:
    return dtype if "float" in dtype else "float32"
