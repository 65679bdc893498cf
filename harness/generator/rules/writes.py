"""Writes to state, to inputs and to copies.

A rule writes only to a tensor that it made itself, so no other value's bounds or views change.
"""

from harness.generator.dice import need
from harness.generator.rules.views import subscript
from harness.generator.sketch import Sketch
from harness.generator.values import DYNAMIC, Shape, Variable, hull

# Two calls of the program's own, and those that the harness adds at other sizes.
_MOST_CALLS = 6


def update(s: Sketch, x: Variable) -> Variable:
    """Changes a buffer or an input."""
    need(x.is_number and DYNAMIC not in x.shape)
    is_state = s.dice.chance(0.75)
    target = _state(s, x.dtype, x.shape) if is_state else s.leaf(x.dtype, x.shape, role="input")
    low, high = held = hull(*target.bounds, *x.bounds)
    sums = (target.low + _MOST_CALLS * min(x.low, 0), target.high + _MOST_CALLS * max(x.high, 0))
    name, code, bounds = s.dice.pick(
        ("add_", f"{target}.add_({x})", sums),
        ("add_", f"{target}.add_({x}).clone()", sums),
        ("copy_", f"$ = {target}.clone()\n{target}.copy_({x})", held),
        ("copy_", f"$ = {x} + {target}\n{target}.copy_({x})", hull(*held, 2 * low, 2 * high)),
        ("copy_", f"{target}.copy_({x})", held),
    )
    return s.add(f"{'state' if is_state else 'input'} {name}", code, x, bounds=bounds)


def cache(s: Sketch, x: Variable) -> Variable:
    """Writes to a part of a buffer, as attention's caches do."""
    need(DYNAMIC not in x.shape)
    dim = s.dice.among(x.dims())
    size = x.shape[dim]
    target = _state(s, x.dtype, x.resized(dim, size + 2))
    places = f"torch.arange({size}) + {s.leaf('int64', (1,), (0, 2), 'input')}"
    name, write = s.dice.pick(
        ("narrow", f"{target}.narrow({dim}, {s.dice.between(0, 2)}, {size}).copy_({x})"),
        ("index_copy_", f"{target}.index_copy_({dim}, {places}, {x})"),
        ("index_put_", f"{target}[{':, ' * dim}{places}] = {x}"),
    )
    code = f"{write}\n$ = {target}{s.dice.pick('', '.clone()')}"
    return s.add(f"state {name}", code, target, bounds=hull(*target.bounds, *x.bounds))


def overwrite(s: Sketch, x: Variable) -> Variable:
    """No position is written twice, since which write lasts is undefined."""
    dice = s.dice
    dim = dice.among(x.dims())
    name = dice.pick("assign slice", "assign slice", "assign row", "assign index", "fill slice")
    if name == "assign row":
        where, shape = f"[{':, ' * dim}{dice.between(-1, x.shape[dim] - 1)}]", x.resized(dim)
    elif name == "assign index":
        places = dice.shuffled(range(x.shape[dim]))[:3]
        where, shape = f"[{':, ' * dim}torch.tensor({places})]", x.resized(dim, len(places))
    else:
        where, length = subscript(s, x, dim)
        shape = x.resized(dim, length)
    new = Variable("1", x.dtype, (), (1, 1)) if name == "fill slice" else s.alike(x, shape)
    code = f"$ = {x}.clone()\n${where} = {new}"
    return s.add(name, code, x, bounds=hull(*x.bounds, *new.bounds))


def scatter(s: Sketch, x: Variable) -> Variable:
    need(x.is_number and not x.is_empty)
    dim = s.dice.among(x.dims())
    name = s.dice.pick("scatter", "scatter_add", "index_add", "masked_scatter")
    if name == "masked_scatter":
        need(DYNAMIC not in x.shape)
        mask, new = s.leaf("bool", x.shape[-1:]), s.alike(x, x.shape)
        return s.add(name, f"{x}.{name}({mask}, {new})", x, bounds=hull(*x.bounds, *new.bounds))
    count = 1 if name == "scatter" else s.dice.between(1, 3)
    new = s.alike(x, x.resized(dim, count))
    index = s.leaf("int64", (count,) if name == "index_add" else new.shape, (0, x.shape[dim] - 1))
    bounds = (min(x.low, 0) + count * min(new.low, 0), max(x.high, 0) + count * max(new.high, 0))
    code = f"{x}.{name}({s.spelled(dim, x.rank)}, {index}, {new})"
    if name == "index_add" and dim == 0 and s.dice.chance(0.5):
        name, code = "index_put", f"{x}.index_put([{index}], {new}, accumulate=True)"
    return s.add(name, code, x, bounds=bounds)


def _state(s: Sketch, dtype: str, shape: Shape) -> Variable:
    """It starts at zero, since a `.pte` does not keep the first values of a buffer that changes."""
    return s.leaf(dtype, shape, (0, 0), "buffer")
