"""Operations along a dimension."""

from harness.generator.dice import need
from harness.generator.sketch import Sketch, call
from harness.generator.values import Bounds, Variable, around_zero, hull, most_elements


def reduce(s: Sketch, x: Variable) -> Variable:
    dice = s.dice
    name = dice.pick(
        "sum", "sum", "mean", "mean", "amax", "amin", "any", "all", "var", "std", "norm"
    )
    dims = dice.shuffled(range(x.rank))[: dice.pick(1, 1, 2, 2, x.rank)]
    if x.rank == 4 and dice.chance(0.4):
        dims = dice.pick([2, 3], [3, 2])
    keep = dice.maybe(0.5, True)
    options: dict[str, object] = {"dim": [s.spelled(dim, x.rank) for dim in dims], "keepdim": keep}
    if not dims or dice.chance(0.1):
        dims, keep, options = list(range(x.rank)), None, {}
    count = most_elements(tuple(x.shape[dim] for dim in dims))
    shape = tuple(1 if d in dims else n for d, n in enumerate(x.shape) if keep or d not in dims)
    need(count or name in ("sum", "any", "all"))
    need(x.is_float or name not in ("mean", "var", "std", "norm"))
    dtype, bounds, function = x.dtype, x.bounds, f"torch.{name}"
    if name == "sum":
        dtype, bounds = _accumulator(s, x, options), _total(x, count)
    elif name == "mean":
        dtype = _accumulator(s, x, options)
    elif name in ("any", "all"):
        dtype, bounds = "uint8" if x.dtype == "uint8" else "bool", (0, 1)
    elif name in ("var", "std"):
        need(count > 1)
        options["correction"] = dice.maybe(0.5, 0)
        bounds = (0, (x.high - x.low) ** (2 if name == "var" else 1))
    elif name == "norm":
        function, options["ord"] = "torch.linalg.vector_norm", dice.maybe(0.4, 1)
        bounds = (0, x.peak * count ** (1 if options["ord"] else 0.5))
    return s.add(name, call(function, x, **options), x, dtype=dtype, shape=shape, bounds=bounds)


def scan(s: Sketch, x: Variable) -> Variable:
    dim = s.dice.between(0, x.rank - 1)
    count = most_elements((x.shape[dim],))
    options: dict[str, object] = {"dim": s.spelled(dim, x.rank)}
    dtype = _accumulator(s, x, options)
    if count <= 8 and s.dice.chance(0.3):
        code, bounds = call("torch.prod", x, **options), around_zero(max(x.peak, 1) ** count)
        return s.add("prod", code, x, dtype=dtype, shape=x.resized(dim), bounds=bounds)
    code = call("torch.cumsum", x, **options)
    return s.add("cumsum", code, x, dtype=dtype, bounds=_total(x, count))


def choose(s: Sketch, x: Variable) -> Variable:
    """Of equal values, all but `topk` promise the first, so only it gives no indices."""
    need(x.is_number and not x.is_empty)
    dice = s.dice
    dim = dice.between(0, x.rank - 1)
    name, keep = dice.pick("max", "min", "argmax", "argmin", "topk"), dice.maybe(0.4, True)
    spelled = s.spelled(dim, x.rank)
    if name != "topk" and dice.chance(0.2):
        if name in ("max", "min"):
            return s.add(f"{name} of all", f"{x}.{name}()", x, shape=())
        bounds = (0, most_elements(x.shape) - 1)
        return s.add(f"{name} of all", f"{x}.{name}()", x, dtype="int64", shape=(), bounds=bounds)
    if name == "topk":
        k = dice.between(1, x.shape[dim])
        code = call(f"{x}.topk", k, dim=spelled, largest=dice.maybe(0.4, False))
        return s.add(name, f"{code}.values", x, shape=x.resized(dim, k))
    code = call(f"{x}.{name}", dim=spelled, keepdim=keep)
    shape = x.resized(dim, 1) if keep else x.resized(dim)
    if name in ("max", "min") and dice.chance(0.6):
        return s.add(name, f"{code}.values", x, shape=shape)
    code += ".indices" if name in ("max", "min") else ""
    bounds = (0, most_elements((x.shape[dim],)) - 1)
    return s.add(name, code, x, dtype="int64", shape=shape, bounds=bounds)


def softmax(s: Sketch, x: Variable) -> Variable:
    need(x.is_float)
    dim = s.dice.pick(x.rank - 1, s.dice.between(0, x.rank - 1))
    need(x.shape[dim] != 1)
    name, bounds = s.dice.pick(*[("softmax", (0, 1))] * 2, ("log_softmax", (x.low - x.high - 9, 0)))
    return s.add(name, f"F.{name}({x}, {s.spelled(dim, x.rank)})", x, bounds=bounds)


def _accumulator(s: Sketch, x: Variable, options: dict[str, object]) -> str:
    """The dtype of a sum or product. It may add the argument that names one."""
    if dtype := s.dice.maybe(s.mixed, "float32", "float64" if x.is_float else "int64"):
        options["dtype"] = f"torch.{dtype}"
    return dtype or (x.dtype if x.is_float else "int64")


def _total(x: Variable, count: int) -> Bounds:
    return hull(0, x.low * count, x.high * count)
