"""Operators that put a tensor together, from others or from numbers."""

import math

from exchange import TYPES, to_tensor
from graph import maps, maps_each

from tensorops import ops

from .common import arange, integers, made

maps_each(
    Concat=ops.concat,
    Tile=lambda x, repeats: ops.tile(x, repetitions=integers(repeats)),
)

CONSTANT_TYPES = {"float": "float32", "floats": "float32", "int": "int64", "ints": "int64"}
PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


@maps("Constant")
def constant(**attributes):
    ((name, value),) = attributes.items()
    return value if name == "value" else to_tensor(value, CONSTANT_TYPES[name.removeprefix("value_")])


@maps("ConstantOfShape")
def constant_of_shape(shape, *, value=None):
    return made(ops.full, 0.0 if value is None else value.reshape(()), shape=integers(shape))


@maps("Range")
def count(start, limit, delta, *, stash_type=None):
    """We always count in 64 bits."""
    return made(ops.arange, start.item(), limit.item(), delta.item(), dtype=start.dtype)


@maps("Trilu")
def triangle(x, k=None, *, upper):
    return (ops.triu if upper else ops.tril)(x, k=0 if k is None else k.item())


@maps("EyeLike")
def eye_like(x, *, k, dtype=0):
    ones = made(ops.full, 1, shape=x.shape, dtype=TYPES.get(dtype, x.dtype))
    return ops.tril(ops.triu(ones, k=k), k=k)


def per_axis(rank, axes, widths):
    given = dict(zip((axis % rank for axis in axes), widths, strict=True))
    return [given.get(axis, 0) for axis in range(rank)]


@maps("Pad")
def pad(x, pads, value=None, axes=None, *, mode):
    axes, pads = range(x.ndim) if axes is None else integers(axes), integers(pads)
    before, after = per_axis(x.ndim, axes, pads[: len(axes)]), per_axis(x.ndim, axes, pads[len(axes) :])
    value = value.item() if value is not None and mode == "constant" else None
    return ops.pad(x, value, before=before, after=after, mode=PAD_MODES[mode])


@maps("CenterCropPad")
def crop_or_pad(x, shape, *, axes=None):
    axes = axes or range(x.ndim)
    growth = [extent - x.shape[axis] for axis, extent in zip(axes, integers(shape), strict=True)]
    before = [math.trunc(each / 2) for each in growth]
    after = [each - first for each, first in zip(growth, before, strict=True)]
    return ops.pad(x, before=per_axis(x.ndim, axes, before), after=per_axis(x.ndim, axes, after))


def cosine_window(weights, size, *, periodic, output_datatype):
    """The sum over k of weights[k] cos(k t), as t goes once round."""
    period = size.item() - (0 if periodic else 1)
    angles = ops.multiply(arange(size.item(), "float32"), 2 * math.pi / period)
    waves = ops.cos(ops.multiply(angles[:, None], arange(len(weights), "float32")))
    total = ops.sum(ops.multiply(waves, to_tensor(weights, "float32")), axes=[1])
    return ops.cast(total, dtype=TYPES[output_datatype])


maps_each(
    BlackmanWindow=lambda size, **rest: cosine_window([0.42, -0.5, 0.08], size, **rest),
    HannWindow=lambda size, **rest: cosine_window([0.5, -0.5], size, **rest),
    # Before opset 29 the weights are fixed.
    HammingWindow=lambda size, alpha=25 / 46, beta=21 / 46, **rest: cosine_window(
        [alpha, -beta], size, **rest
    ),
)
