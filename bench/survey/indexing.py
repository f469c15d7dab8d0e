"""The recipes of searches, unique, quantile, repeats and scatter_reduce."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .operands import NUMBERS, WIDE_FLOATS, Draw, Operand
from .recipes import Call, recipe

WIDE_NUMBERS = {**WIDE_FLOATS, "i32": 2, "i64": 3}


@dataclass(frozen=True)
class Sorted(Operand):
    def _elements(self) -> torch.Tensor:
        return super()._elements().sort()[0]


def _labels(draw: Draw, x: Operand) -> Operand:
    """Integers get a range of any size, as classes and identifiers have."""
    return x.within(0, draw.size(2, 1 << 30)) if x.dtype in ("i32", "i64") else x


@recipe("searchsorted")
def searchsorted(draw: Draw) -> Call:
    values = _labels(draw, draw.operand(WIDE_NUMBERS, most=1 << 20))
    side: Any = draw.one_of("left", "right")
    lines = values.shape[:-1] if draw.chance(0.3) else ()
    length = draw.size(2, max(4, (1 << 20) / math.prod(lines)))
    return Call(
        [Sorted(values.dtype, (*lines, length), values=values.values), values],
        lambda x, v: torch.searchsorted(x, v.contiguous(), side=side),
        None if lines else lambda x, v: np.searchsorted(x, v, side),
        {"side": side},
    )


@recipe("isin")
def isin(draw: Draw) -> Call:
    x = _labels(draw, draw.operand(WIDE_NUMBERS, most=1 << 20))
    tests = Operand(x.dtype, (draw.size(2, max(4, math.prod(x.shape))),), values=x.values)
    return Call([x, tests], torch.isin, np.isin)


@recipe("unique")
def unique(draw: Draw) -> Call:
    x = _labels(draw, draw.operand({**WIDE_NUMBERS, "u8": 1}, most=1 << 20))
    counts, inverse = draw.chance(0.3), draw.chance(0.3)
    attributes: Mapping[str, object] = {"want": ["counts"] * counts + ["inverse_indices"] * inverse}

    def values_of(results: Any) -> Any:
        return results[0] if counts or inverse else results

    if draw.chance(0.15):
        return Call(
            [x],
            lambda x: values_of(torch.unique_consecutive(x, inverse, counts)),
            None,
            {**attributes, "consecutive": True},
        )
    options: Any = {"return_inverse": inverse, "return_counts": counts}
    return Call(
        [x],
        lambda x: values_of(torch.unique(x, **options)),
        lambda x: values_of(np.unique(x, **options)),
        attributes,
    )


@recipe("quantile")
def quantile(draw: Draw) -> Call:
    # Only float64 has no ties, among which PyTorch shares a gradient as its sort happens to order them.
    x = draw.operand({"f64": 1} if draw.is_backward else WIDE_FLOATS, most=1 << 20)
    axis = None if draw.chance(0.25) else draw.axis(x)
    several = Operand(x.dtype, (draw.size(2, 9),)).within(0, 1).without_gradient()
    choices: list[Operand | float] = [0.5, 0.9, several]
    return Call(
        [x, draw.one_of(*choices)],
        lambda x, q: torch.quantile(x, q, axis),
        lambda x, q: np.quantile(x, q, axis),
        {} if axis is None else {"axes": axis},
    )


@recipe("repeat", "repeat_interleave")
def repeat(draw: Draw) -> Call:
    x = draw.operand(WIDE_FLOATS if draw.is_backward else NUMBERS, most=1 << 19)
    axis, most = draw.axis(x), draw.size(2, 8)
    counts = most if draw.op == "repeat" else Operand("i64", (x.shape[axis],)).within(0, most + 1)
    return Call(
        [x, counts], lambda x, n: x.repeat_interleave(n, axis), lambda x, n: x.repeat(n, axis), {"axis": axis}
    )


@recipe("roll")
def roll(draw: Draw) -> Call:
    x = draw.operand(NUMBERS)
    axes = draw.axes(x)
    shift = tuple(draw.one_of(1, -1) * draw.size(1, max(x.shape[axis] / 2, 1)) for axis in axes)
    return Call(
        [x], lambda x: x.roll(shift, axes), lambda x: np.roll(x, shift, axes), {"shift": shift, "axes": axes}
    )


@recipe("one_hot")
def one_hot(draw: Draw) -> Call:
    classes = draw.size(2, 1000)
    indices = Operand("i64", draw.shape((2 << 20) // classes)).within(0, classes)
    return Call([indices], lambda i: functional.one_hot(i, classes), None, {"classes": classes})


@recipe("scatter_reduce")
def scatter_reduce(draw: Draw) -> Call:
    reduce = draw.one_of("max", "max", "min", "mean", "mean", "prod")
    values = draw.operand(WIDE_FLOATS, most=2 << 20)
    values = values.within(0.998, 1.002) if reduce == "prod" else values
    axis = draw.axis(values)
    bins = draw.size(2, 2 * values.shape[axis])
    x = Operand(values.dtype, tuple(bins if n == axis else extent for n, extent in enumerate(values.shape)))
    line = tuple(extent if n == axis else 1 for n, extent in enumerate(values.shape))
    indices = Operand("i64", draw.one_of(values.shape, line)).within(0, bins)
    theirs, include_self = {"max": "amax", "min": "amin"}.get(reduce, reduce), draw.chance(0.5)
    return Call(
        [x, indices, values],
        lambda x, i, v: x.scatter_reduce(axis, i.expand(v.shape), v, theirs, include_self=include_self),
        None,
        {"reduce": reduce, "axis": axis, "include_self": include_self},
    )
