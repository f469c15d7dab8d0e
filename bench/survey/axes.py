"""The recipes of reductions, scans, sorts, indexing and building."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import special
from torch.nn import functional

from ..arrays import TYPES
from .operands import FLOATS, NUMBERS, WIDE_FLOATS, Draw, Operand, Types
from .recipes import Call, Function, recipe

# Long products of these stay in range.
NEAR_ONE = (0.998, 1.002)


def _prod(x: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
    if len(axes) == x.ndim:
        return x.prod()
    for axis in reversed(axes):
        x = x.prod(axis)
    return x


# PyTorch's and NumPy's functions take x and the axes.
REDUCTIONS: dict[str, tuple[Types, Function, Function]] = {
    "sum": (NUMBERS, torch.sum, np.sum),
    "prod": (WIDE_FLOATS, _prod, np.prod),
    "max": (NUMBERS, torch.amax, np.max),
    "min": (NUMBERS, torch.amin, np.min),
    "mean": (FLOATS, torch.mean, np.mean),
    "var": (FLOATS, partial(torch.var, correction=0), np.var),
    "std": (FLOATS, partial(torch.std, correction=0), np.std),
    "logsumexp": (FLOATS, torch.logsumexp, special.logsumexp),
    "entropy": (
        WIDE_FLOATS,
        lambda x, axes: torch.special.entr(x).sum(axes),
        lambda x, axes: -(x * np.log(x)).sum(axes),
    ),
}


@recipe(*REDUCTIONS)
def reduction(draw: Draw) -> Call:
    types, in_torch, in_numpy = REDUCTIONS[draw.op]
    x = replace(draw.operand(types), values={"prod": NEAR_ONE, "entropy": (0.01, 1)}.get(draw.op))
    axes = draw.axes(x)
    return Call([x], lambda x: in_torch(x, axes), lambda x: in_numpy(x, axes), {"axes": axes})


@recipe("vector_norm")
def vector_norm(draw: Draw) -> Call:
    power = draw.one_of(2, 2, 2, 1, math.inf)
    x = draw.operand(WIDE_FLOATS if power == 1 else FLOATS)
    axes = draw.axes(x)
    return Call(
        [x],
        lambda x: torch.linalg.vector_norm(x, power, axes),
        lambda x: np.linalg.vector_norm(x, ord=power, axis=axes),
        {"axes": axes, "ord": power},
    )


@recipe("any", "all", "count_nonzero")
def truth(draw: Draw) -> Call:
    x = replace(draw.operand({"bool": 6, "f32": 1, "i32": 1}), density=draw.one_of(0, 0.01, 0.5, 1))
    axes = draw.axes(x)
    over = () if len(axes) == len(x.shape) else (axes,)
    in_torch, in_numpy = getattr(torch, draw.op), getattr(np, draw.op)
    return Call([x], lambda x: in_torch(x, *over), lambda x: in_numpy(x, *over), {"axes": axes})


@recipe("argmax", "argmin")
def arg_extreme(draw: Draw) -> Call:
    x = draw.operand(NUMBERS)
    axis = None if draw.chance(0.2) else draw.axis(x)
    in_torch, in_numpy = getattr(torch, draw.op), getattr(np, draw.op)
    return Call([x], lambda x: in_torch(x, axis), lambda x: in_numpy(x, axis), {"axis": axis})


@recipe("cumulative_sum", "cumulative_prod")
def scan(draw: Draw) -> Call:
    is_sum = draw.op == "cumulative_sum"
    x = draw.operand(NUMBERS) if is_sum else draw.operand(WIDE_FLOATS).within(*NEAR_ONE)
    axis = draw.axis(x)
    in_torch, in_numpy = (torch.cumsum, np.cumsum) if is_sum else (torch.cumprod, np.cumprod)
    return Call([x], lambda x: in_torch(x, axis), lambda x: in_numpy(x, axis), {"axis": axis})


@recipe("sort", "argsort")
def sort(draw: Draw) -> Call:
    x = draw.operand(NUMBERS, most=1 << 20)
    axis = draw.axis(x)
    if draw.op == "sort":
        return Call(
            [x], lambda x: x.sort(dim=axis, stable=True)[0], lambda x: np.sort(x, axis), {"axis": axis}
        )
    # NumPy's own default is not stable, so it counts only where there are no ties.
    unstable = {"NumPy, unstable": lambda x: np.argsort(x, axis)}
    return Call(
        [x],
        lambda x: x.argsort(dim=axis, stable=True),
        lambda x: np.argsort(x, axis, stable=True),
        {"axis": axis},
        unstable,
    )


@recipe("topk")
def topk(draw: Draw) -> Call:
    x = draw.operand(WIDE_FLOATS if draw.is_backward else NUMBERS)
    axis = draw.axis(x)
    if draw.is_backward:  # PyTorch breaks ties as it likes, which a gradient would show
        x = replace(x.within(0, x.shape[axis]), distinct_along=axis)
    k = draw.size(1, min(x.shape[axis], 200))
    return Call([x], lambda x: x.topk(k, axis)[0], None, {"k": k, "axis": axis})


def _with_extent(shape: tuple[int, ...], axis: int, extent: int) -> tuple[int, ...]:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _indices(shape: tuple[int, ...], extent: int) -> Operand:
    return Operand("i64", shape).within(0, extent)


@recipe("take")
def take(draw: Draw) -> Call:
    x = draw.operand(NUMBERS)
    axis = draw.axis(x)
    extent = x.shape[axis]
    indices = _indices((draw.size(max(extent / 16, 1), extent),), extent)
    return Call(
        [x, indices], lambda x, i: x.index_select(axis, i), lambda x, i: x.take(i, axis), {"axis": axis}
    )


@recipe("take_along_axis")
def take_along_axis(draw: Draw) -> Call:
    x = draw.operand(NUMBERS, most=2 << 20)
    axis = draw.axis(x)
    extent = x.shape[axis]
    indices = _indices(_with_extent(x.shape, axis, draw.one_of(1, extent, draw.size(1, extent))), extent)
    return Call(
        [x, indices],
        lambda x, i: x.gather(axis, i),
        lambda x, i: np.take_along_axis(x, i, axis),
        {"axis": axis},
    )


@recipe("scatter")
def scatter(draw: Draw) -> Call:
    x = draw.operand(NUMBERS, most=2 << 20)
    axis = draw.axis(x)
    shape = _with_extent(x.shape, axis, draw.size(1, x.shape[axis]))
    # The peers do not say which of two values for one element stays.
    indices = replace(_indices(shape, x.shape[axis]), distinct_along=axis)

    def in_numpy(x: Any, i: Any, values: Any) -> Any:
        out = x.copy()
        np.put_along_axis(out, i, values, axis)
        return out

    return Call(
        [x, indices, Operand(x.dtype, shape)], lambda x, i, v: x.scatter(axis, i, v), in_numpy, {"axis": axis}
    )


@recipe("scatter_add")
def scatter_add(draw: Draw) -> Call:
    values = draw.operand({**WIDE_FLOATS, "i32": 1, "i64": 1}, most=2 << 20)
    axis = draw.axis(values)
    bins = draw.size(2, 2 * values.shape[axis])
    x = Operand(values.dtype, _with_extent(values.shape, axis, bins))
    if draw.chance(0.6):
        inputs = [x, _indices(values.shape, bins), values]
        return Call(inputs, lambda x, i, v: x.scatter_add(axis, i, v), None, {"axis": axis})
    line = _with_extent((1,) * len(x.shape), axis, values.shape[axis])
    return Call(
        [x, _indices(line, bins), values],
        lambda x, i, v: x.index_add(axis, i.view(-1), v),
        None,
        {"axis": axis},
    )


@recipe("nonzero")
def nonzero(draw: Draw) -> Call:
    x = replace(
        draw.operand({"bool": 3, "f32": 1, "i32": 1}, most=2 << 20), density=draw.one_of(0.01, 0.1, 0.5)
    )
    # NumPy gives a tuple of arrays, which it is not made to join.
    return Call([x], lambda x: x.nonzero().T, lambda x: [np.nonzero(x)])


@recipe("histogram")
def histogram(draw: Draw) -> Call:
    x, bins = draw.operand(WIDE_FLOATS), 2 ** draw.size(3, 10)
    return Call(
        [x],
        lambda x: torch.histc(x, bins, -4, 4),
        lambda x: np.histogram(x, bins, (-4, 4))[0],
        {"bins": bins, "min": -4, "max": 4},
    )


@recipe("concat")
def concat(draw: Draw) -> Call:
    x = draw.operand(NUMBERS, most=1 << 20)
    axis = draw.axis(x)
    parts = [x] * draw.one_of(2, 2, 3, 4)
    return Call(
        parts, lambda *parts: torch.cat(parts, axis), lambda *parts: np.concat(parts, axis), {"axis": axis}
    )


@recipe("pad")
def pad(draw: Draw) -> Call:
    x = draw.operand(rank=3)
    widths = [min(draw.size(1, 4), extent - 1) for extent in x.shape[2:]]
    mode = draw.one_of("constant", "constant", "reflect", "replicate", "circular")
    flat = [width for width in reversed(widths) for _ in range(2)]
    pairs = [(width, width) for width in (0, 0, *widths)]
    numpy_mode: Any = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    attributes = {"before": widths, "after": widths, "mode": mode}
    return Call(
        [x], lambda x: functional.pad(x, flat, mode), lambda x: np.pad(x, pairs, numpy_mode), attributes
    )


@recipe("tile")
def tile(draw: Draw) -> Call:
    x = draw.operand(NUMBERS, most=1 << 19)
    counts = _with_extent((1,) * len(x.shape), draw.axis(x), draw.size(2, 8))
    return Call([x], lambda x: x.repeat(counts), lambda x: np.tile(x, counts), {"repetitions": counts})


@recipe("tril", "triu")
def triangle(draw: Draw) -> Call:
    return Call([draw.operand(NUMBERS, rank=2)], getattr(torch, draw.op), getattr(np, draw.op))


@recipe("full")
def full(draw: Draw) -> Call:
    shape = draw.shape()
    if draw.is_backward:
        row = Operand(draw.dtype(WIDE_FLOATS), shape[-1:])
        return Call([row], lambda x: x.expand(shape), None, {"shape": shape})
    return Call(
        [1.5], partial(torch.full, shape), lambda value: np.full(shape, value, np.float32), {"shape": shape}
    )


@recipe("arange")
def arange(draw: Draw) -> Call:
    dtype = TYPES[draw.one_of("i64", "i64", "i32", "f32")]
    name = str(dtype).removeprefix("torch.")
    return Call(
        [draw.size(8, 1 << 21)],
        partial(torch.arange, dtype=dtype),
        partial(np.arange, dtype=name),
        {"dtype": name},
    )
