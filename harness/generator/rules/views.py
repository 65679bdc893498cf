"""Views, layouts, joins and indexing: operations that move values and compute none."""

import math
from dataclasses import replace

from harness.generator.dice import need
from harness.generator.sketch import Sketch, call
from harness.generator.values import DYNAMIC, LIMITS, Variable, hull, promoted


def permute(s: Sketch, x: Variable) -> Variable:
    need(x.rank >= 2)
    order = s.dice.shuffled(range(x.rank))
    if x.rank == 4 and s.dice.chance(0.5):
        order = s.dice.pick([0, 2, 3, 1], [0, 3, 1, 2])
    name, code = "permute", call(f"{x}.permute", *(s.spelled(dim, x.rank) for dim in order))
    if s.dice.chance(0.35):
        a, b = order[:2]
        order = [{a: b, b: a}.get(dim, dim) for dim in range(x.rank)]
        name, code = "transpose", f"{x}.transpose({s.spelled(a, x.rank)}, {s.spelled(b, x.rank)})"
    return s.add(name, code, x, shape=tuple(x.shape[dim] for dim in order))


def reshape(s: Sketch, x: Variable) -> Variable:
    need(not x.is_empty and x.shape.count(DYNAMIC) <= 1)
    dim = s.dice.among(x.dims())
    size = x.shape[dim]
    if dim + 1 in x.dims() and s.dice.chance(0.5):
        shape = (*x.shape[:dim], size * x.shape[dim + 1], *x.shape[dim + 2 :])
    else:
        factor = s.dice.among(n for n in range(1, size + 1) if size % n == 0)
        shape = x.resized(dim, factor, size // factor)
    if DYNAMIC not in shape and s.dice.chance(0.25):
        shape = s.dice.pick((math.prod(shape),), tuple(s.dice.shuffled(x.shape)))
    method = s.dice.pick("reshape", "contiguous().view")
    return s.add("reshape", f"{x}.{method}({list(shape)})", x, shape=shape)


def squeeze(s: Sketch, x: Variable) -> Variable:
    ones = [dim for dim, size in enumerate(x.shape) if size == 1]
    if not ones or s.dice.chance(0.3):
        dim = s.dice.between(0, x.rank)
        shape = (*x.shape[:dim], 1, *x.shape[dim:])
        return s.add("unsqueeze", f"{x}.unsqueeze({s.spelled(dim, x.rank + 1)})", x, shape=shape)
    if s.dice.chance(0.3):
        return s.add("squeeze", f"{x}.squeeze()", x, shape=tuple(n for n in x.shape if n != 1))
    dim = s.dice.among(ones)
    return s.add("squeeze", f"{x}.squeeze({s.spelled(dim, x.rank)})", x, shape=x.resized(dim))


def copy(s: Sketch, x: Variable) -> Variable:
    name, code = s.dice.pick(
        ("clone", f"{x}.clone()"),
        ("contiguous", f"{x}.contiguous()"),
        ("detach", f"{x}.detach()"),
        ("dropout", f"F.dropout({x}, training=False)"),
    )
    if x.rank == 4 and s.channels_last and s.dice.chance(0.7):
        method = s.dice.pick("to", "clone", "contiguous")
        name, code = "channels-last", f"{x}.{method}(memory_format=torch.channels_last)"
    return s.add(name, code, x)


def subscript(s: Sketch, x: Variable, dim: int) -> tuple[str, int]:
    """A slice of one dimension, and its length."""
    dice, size = s.dice, x.shape[dim]
    start = dice.maybe(0.6, *range(-size - 1, size))
    stop = dice.maybe(0.6, *range(-size + 1, size + 2))
    step = dice.maybe(0.25, 2, 3)
    length = len(range(size)[start:stop:step])
    need(length or dice.chance(0.05))
    ends = ":".join("" if end is None else str(end) for end in (start, stop))
    return f"[{':, ' * dim}{ends}{f':{step}' if step else ''}]", length


def cut(s: Sketch, x: Variable) -> Variable:
    dice = s.dice
    dim = dice.among(x.dims())
    size, spelled = x.shape[dim], s.spelled(dim, x.rank)
    name = dice.pick("slice", "slice", "slice", "select", "narrow", "split", "unbind")
    if name == "slice":
        text, length = subscript(s, x, dim)
        return s.add(name, f"{x}{text}", x, shape=x.resized(dim, length))
    index = dice.between(0, size - 1)
    if name == "select":
        code = f"{x}.select({spelled}, {s.spelled(index, size)})"
        return s.add(name, code, x, shape=x.resized(dim))
    if name == "unbind":
        need(size <= 4)
        return s.add(name, f"{x}.unbind({spelled})[{index}]", x, shape=x.resized(dim))
    length = dice.between(1, size - index)
    code = f"{x}.narrow({spelled}, {index}, {length})"
    if name == "split":
        sizes = [n for n in (index, length, size - index - length) if n]
        code = f"{x}.split({sizes}, {spelled})[{1 if index else 0}]"
    return s.add(name, code, x, shape=x.resized(dim, length))


def join(s: Sketch, x: Variable) -> Variable:
    dice = s.dice
    count = dice.pick(0, 1, 1, 1, 1, 2, 2, 3, 5)
    other = replace(x, dtype=dice.among(LIMITS)) if x.rank and dice.chance(s.mixed) else x
    if dice.chance(0.2):
        name, dim = "stack", dice.between(0, x.rank)
        parts = [x, *(s.alike(other, x.shape) for _ in range(count))]
        shape = (*x.shape[:dim], len(parts), *x.shape[dim:])
    else:
        name, dim = "cat", dice.among(x.dims(0))
        sizes = [dice.pick(*[x.shape[dim]] * 5, 1, 2, 3, 0) for _ in range(count)]
        parts = [x, *(s.alike(other, x.resized(dim, size)) for size in sizes)]
        shape = x.resized(dim, x.shape[dim] + sum(sizes))
    code = call(f"torch.{name}", dice.shuffled(parts), s.spelled(dim, len(shape)))
    bounds = hull(*(end for part in parts for end in part.bounds))
    return s.add(name, code, x, dtype=promoted(x, parts[-1]), shape=shape, bounds=bounds)


def spread(s: Sketch, x: Variable) -> Variable:
    dice = s.dice
    lead = dice.pick((), (), (1,), (2,))
    if dice.chance(0.5):
        sizes = [dice.pick(1, 3) if size == 1 else size for size in x.shape]
        spelled = [
            dice.pick(n, -1) if n == old else n for n, old in zip(sizes, x.shape, strict=True)
        ]
        return s.add("expand", f"{x}.expand({[*lead, *spelled]})", x, shape=(*lead, *sizes))
    times = [1 if size == DYNAMIC else dice.pick(1, 1, 2) for size in x.shape]
    shape = (*lead, *(size * n for size, n in zip(x.shape, times, strict=True)))
    return s.add("repeat", f"{x}.repeat({[*lead, *times]})", x, shape=shape)


def pad(s: Sketch, x: Variable) -> Variable:
    dice = s.dice
    count = 2 if x.rank == 4 and dice.chance(0.6) else dice.between(1, x.rank)
    sizes = x.shape[-count:]
    need(min(sizes) > 0)
    mode = dice.maybe(0.3, "reflect", "replicate", "circular")
    widths = [(dice.pick(0, 1, 1, 2), dice.pick(0, 1, 1, 2)) for _ in sizes]
    fill = None if mode else dice.maybe(0.4, 1, -2, 0.5 if x.is_float else 3)
    if mode:
        need(x.is_float and count <= 3 and x.rank - count in (1, 2) and not x.is_empty)
        need(min(sizes) > max(map(max, widths)))
    elif sizes[-1] > 1 and dice.chance(0.05):
        widths[-1] = (-1, widths[-1][1])
    flat = [width for pair in reversed(widths) for width in pair]
    code = call("F.pad", x, flat, mode=mode and f'"{mode}"', value=fill)
    shape = (*x.shape[:-count], *(n + sum(pair) for n, pair in zip(sizes, widths, strict=True)))
    bounds = x.bounds if mode else hull(*x.bounds, fill or 0)
    return s.add(f"pad {mode or 'constant'}", code, x, shape=shape, bounds=bounds)


def rearrange(s: Sketch, x: Variable) -> Variable:
    dice = s.dice
    dim = dice.among(x.dims())
    size, spelled = x.shape[dim], s.spelled(dim, x.rank)
    name = dice.pick("flip", "roll", "tril", "triu", "diagonal", "unfold", "repeat_interleave")
    if name == "repeat_interleave":
        return s.add(name, f"{x}.{name}(2, dim={spelled})", x, shape=x.resized(dim, 2 * size))
    if name == "flip":
        return s.add(name, f"{x}.flip({spelled})", x)
    if name == "roll":
        return s.add(name, f"{x}.roll({dice.between(-size - 1, size + 1)}, {spelled})", x)
    if name == "unfold":
        width, step = dice.between(1, size), dice.between(1, 2)
        shape = (*x.resized(dim, (size - width) // step + 1), width)
        return s.add(name, f"{x}.unfold({spelled}, {width}, {step})", x, shape=shape)
    need(x.rank >= 2 and min(x.shape[-2:]) >= 2)
    offset = dice.between(-1, 1)
    if name == "diagonal":
        rows, columns = x.shape[-2:]
        shape = (*x.shape[:-2], min(rows + min(offset, 0), columns - max(offset, 0)))
        return s.add(name, f"{x}.diagonal({offset}, -2, -1)", x, shape=shape)
    return s.add(name, f"{x}.{name}({offset})", x, bounds=hull(0, *x.bounds))


def shuffle_pixels(s: Sketch, x: Variable) -> Variable:
    need(x.rank >= 3 and min(x.shape[-3:]) > 0 and not x.is_empty)
    *lead, channels, height, width = x.shape
    if channels % 4 == 0:
        shape = (*lead, channels // 4, height * 2, width * 2)
        return s.add("pixel_shuffle", f"F.pixel_shuffle({x}, 2)", x, shape=shape)
    need(height % 2 == width % 2 == 0)
    shape = (*lead, channels * 4, height // 2, width // 2)
    return s.add("pixel_unshuffle", f"F.pixel_unshuffle({x}, 2)", x, shape=shape)


def lookup(s: Sketch, x: Variable) -> Variable:
    dice = s.dice
    dim = dice.among(x.dims())
    size, spelled, count = x.shape[dim], s.spelled(dim, x.rank), dice.between(1, 4)
    name = dice.pick("index_select", "gather", "index", "index", "embedding")
    dtype = "int64" if name == "gather" else dice.pick("int64", "int64", "int32")
    if name == "index_select":
        code = f"{x}.index_select({spelled}, {s.leaf(dtype, (count,), (0, size - 1))})"
        return s.add(name, code, x, shape=x.resized(dim, count))
    if name == "gather":
        index = s.leaf(dtype, x.resized(dim, count), (0, size - 1))
        return s.add(name, f"{x}.gather({spelled}, {index})", x, shape=index.shape)
    shape = dice.pick((count,), (2, count))
    if name == "embedding":
        need(x.rank == 2 and dim == 0 and x.is_float)
        code = f"F.embedding({s.leaf(dtype, shape, (0, size - 1))}, {x})"
        return s.add(name, code, x, shape=(*shape, x.shape[1]))
    dims = [dim, dim + 1] if dim + 1 in x.dims() and dice.chance(0.3) else [dim]
    indices = [s.leaf(dtype, shape, (dice.pick(0, -x.shape[d]), x.shape[d] - 1)) for d in dims]
    code = f"{x}[{':, ' * dim}{', '.join(map(str, indices))}]"
    return s.add(name, code, x, shape=(*x.shape[:dim], *shape, *x.shape[dims[-1] + 1 :]))
