"""What the generator knows of a tensor without computing it: dtype, shape and bounds."""

import math
from dataclasses import dataclass

Shape = tuple[int, ...]
Bounds = tuple[float, float]

# Stands in a shape for the program's one dynamic size, as it does in `reshape` and `expand`.
DYNAMIC = -1
DYNAMIC_EXAMPLE, DYNAMIC_MOST = 5, 8

# Each kind from narrow to wide. Floats keep a margin, and float64 stays within float32's range.
LIMITS: dict[str, Bounds] = {
    "bool": (0, 1),
    "uint8": (0, 255),
    "int8": (-128, 127),
    "int16": (-(2**15), 2**15 - 1),
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-(2**52), 2**52),
    "float16": (-6e4, 6e4),
    "bfloat16": (-1e15, 1e15),
    "float32": (-1e15, 1e15),
    "float64": (-1e15, 1e15),
}


@dataclass(frozen=True, repr=False)
class Variable:
    """A tensor in a program. No element of it is ever outside `bounds`."""

    # As the program's code spells it.
    name: str
    dtype: str
    shape: Shape
    bounds: Bounds

    def __repr__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def low(self) -> float:
        return self.bounds[0]

    @property
    def high(self) -> float:
        return self.bounds[1]

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_number(self) -> bool:
        return self.dtype != "bool"

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    def dims(self, least: int = 1) -> list[int]:
        """Those whose size is static, and at least this."""
        return [dim for dim, size in enumerate(self.shape) if size >= least]

    def resized(self, dim: int, *sizes: int) -> Shape:
        """Its shape, with these sizes in the place of one dimension."""
        return (*self.shape[:dim], *sizes, *self.shape[dim + 1 :])


def most_elements(shape: Shape) -> int:
    return math.prod(DYNAMIC_MOST if size == DYNAMIC else size for size in shape)


def fits(bounds: Bounds, dtype: str) -> bool:
    return LIMITS[dtype][0] <= bounds[0] and bounds[1] <= LIMITS[dtype][1]


def hull(*numbers: float) -> Bounds:
    return min(numbers), max(numbers)


def around_zero(peak: float) -> Bounds:
    return -peak, peak


def broadcast(first: Shape, second: Shape) -> Shape | None:
    rank = max(len(first), len(second))
    pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (first, second)), strict=True))
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in pairs)


def promoted(first: Variable, second: Variable) -> str:
    """PyTorch's rule. A tensor without dimensions counts only if it is of a higher kind."""
    for main, other in ((first, second), (second, first)):
        if main.rank and not other.rank and _kind(main) >= _kind(other):
            return main.dtype
    dtypes = {first.dtype, second.dtype}
    if dtypes == {"uint8", "int8"}:
        return "int16"
    if dtypes == {"float16", "bfloat16"}:
        return "float32"
    return max(dtypes, key=list(LIMITS).index)


def _kind(value: Variable) -> tuple[bool, bool]:
    return value.is_float, value.is_number
