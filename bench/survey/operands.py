"""Descriptions of operands, and the random choices that make them."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import torch

from ..arrays import TYPES

T = TypeVar("T")
Shape = tuple[int, ...]
# Element types, and how often each is drawn.
Types = Mapping[str, int]

FLOATS: Types = {"f32": 12, "f64": 2, "f16": 2, "bf16": 2}
WIDE_FLOATS: Types = {"f32": 6, "f64": 1}
INTEGERS: Types = {"i32": 2, "i64": 2, "u8": 1}
NUMBERS: Types = {**FLOATS, **INTEGERS}
COMPLEX: Types = {"c64": 6, "c128": 1}
BOOLS: Types = {"bool": 1}


@dataclass(frozen=True)
class Operand:
    dtype: str
    shape: Shape
    layout: str = ""
    # The range of the values. Omitted: normal floats, or integers below 100 in size.
    values: tuple[float, float] | None = None
    # For bools, the share that are true.
    density: float = 0.5
    # Each line along this axis holds no value twice. The values are then from 0 up to the range's end.
    distinct_along: int | None = None
    has_gradient: bool = True
    # If given, floats within a range are multiples of this.
    step: float = 0

    def __str__(self) -> str:
        return f"{self.dtype} {'x'.join(map(str, self.shape)) or 'scalar'} {self.layout}".strip()

    def within(self, low: float, high: float) -> "Operand":
        return replace(self, values=(low, high))

    def without_gradient(self) -> "Operand":
        return replace(self, has_gradient=False)

    def _elements(self) -> torch.Tensor:
        dtype = TYPES[self.dtype]
        if dtype == torch.bool:
            return torch.rand(self.shape) < self.density
        if dtype.is_complex:
            return torch.randn(self.shape, dtype=torch.complex128).to(dtype)
        if self.values is None and dtype.is_floating_point:
            return torch.randn(self.shape, dtype=torch.float64).to(dtype)
        low, high = self.values or (-99 if dtype.is_signed else 0, 100)
        if self.distinct_along is not None:
            axis = self.distinct_along
            whole = (*self.shape[:axis], int(high), *self.shape[axis + 1 :])
            return torch.rand(whole).argsort(axis).narrow(axis, 0, self.shape[axis]).to(dtype)
        if dtype.is_floating_point:
            floats = torch.empty(self.shape, dtype=torch.float64).uniform_(low, high)
            return ((floats / self.step).round() * self.step if self.step else floats).to(dtype)
        return torch.randint(math.ceil(low), math.ceil(high), self.shape, dtype=dtype)

    def make(self) -> torch.Tensor:
        return LAYOUTS[self.layout](self.shape, TYPES[self.dtype]).copy_(self._elements())


def _in_order(shape: Shape, dtype: torch.dtype, order: Sequence[int]) -> torch.Tensor:
    return torch.empty_permuted(shape, list(order), dtype=dtype)


# Each makes an empty tensor.
LAYOUTS: dict[str, Callable[[Shape, torch.dtype], torch.Tensor]] = {
    "": lambda s, t: torch.empty(s, dtype=t),
    "transposed": lambda s, t: _in_order(s, t, [*range(len(s) - 2), len(s) - 1, len(s) - 2]),
    "channels-last": lambda s, t: _in_order(s, t, [0, *range(2, len(s)), 1]),
    "sliced": lambda s, t: torch.empty((*s[:-1], s[-1] + 5), dtype=t)[..., 2:-3],
    "stepped": lambda s, t: torch.empty((*s[:-1], 2 * s[-1]), dtype=t)[..., ::2],
}


class Draw:
    """The choices for one row."""

    def __init__(self, op: str, is_backward: bool, seed: str) -> None:
        self.op, self.is_backward = op, is_backward
        self._random = random.Random(seed)

    def one_of(self, *choices: T) -> T:
        return self._random.choice(choices)

    def chance(self, share: float) -> bool:
        return self._random.random() < share

    def size(self, low: float, high: float) -> int:
        """Every order of magnitude is as likely."""
        return round(math.exp(self._random.uniform(math.log(low), math.log(high))))

    def dtype(self, types: Types) -> str:
        """Only floats and complex numbers have gradients."""
        kept = {name: n for name, n in types.items() if name in {*FLOATS, *COMPLEX} or not self.is_backward}
        return self._random.choices(list(kept), list(kept.values()))[0]

    def shape(self, most: int = 4 << 20) -> Shape:
        """Of one of the classes, with at most about that many elements."""
        size = self.size

        def filled(*others: int, at: int = 0, count: int = 0) -> Shape:
            rest = max(2, (count or size(most / 200, most / 4)) // math.prod(others))
            return (*others[:at], rest, *others[at:])

        side = self.one_of(7, 14, 28, 56)
        classes: dict[str, Callable[[], Shape]] = {
            "tiny": lambda: tuple(size(2, 8) for _ in range(size(1, 3))),
            "vector": filled,
            "short inner axis": lambda: filled(size(2, 10)),
            "skinny": lambda: filled(size(3, 32), at=1),
            "odd": lambda: filled(2 * size(5, 60) + 1, 2 * size(5, 60) + 1),
            "many small": lambda: filled(size(3, 16), size(3, 16)),
            "images": lambda: filled(self.one_of(1, 2, 8), side, side, at=1),
            "large": lambda: filled(2 ** size(7, 12), count=size(most / 4, most)),
        }
        return self.one_of(*classes.values())()

    def layout(self, shape: Shape) -> str:
        if not shape or self.chance(0.55):
            return ""
        permuted = ["channels-last"] * 4 if len(shape) == 4 else ["transposed"] * 3 if len(shape) > 1 else []
        return self.one_of("sliced", "stepped", *permuted)

    def shaped(self, dtype: str, *shape: int) -> Operand:
        return Operand(dtype, shape, self.layout(shape))

    def operand(self, types: Types = FLOATS, *, rank: int = 1, most: int = 4 << 20) -> Operand:
        """With at least that rank."""
        shape = self.shape(most)
        return (
            self.shaped(self.dtype(types), *shape)
            if len(shape) >= rank
            else self.operand(types, rank=rank, most=most)
        )

    def partner(self, x: Operand) -> Operand:
        """A second operand: like x, or row-major, or one that broadcasts."""
        row = Operand(x.dtype, x.shape[-1:])
        kept = self.axis(x)
        column = Operand(x.dtype, tuple(n if axis == kept else 1 for axis, n in enumerate(x.shape)))
        return self.one_of(x, x, x, replace(x, layout=""), row, column)

    def axis(self, x: Operand) -> int:
        return self._random.randrange(len(x.shape))

    def axes(self, x: Operand) -> tuple[int, ...]:
        rank = len(x.shape)
        if self.chance(0.6):
            return (self.axis(x),)
        several = [(2, 3), (0, 2, 3)] if rank == 4 else [(1, 2)] if rank == 3 else []
        return self.one_of(tuple(range(rank)), *several)
