"""Gathers and scatters."""

import math

from graph import maps, maps_each

from tensorops import ops

from .common import along, arange, made, on_axis, reshape, unsqueeze

maps_each(
    ArrayFeatureExtractor=lambda x, indices: ops.take(x, indices, axis=-1),
    Gather=ops.take,
    NonZero=ops.nonzero,
)

COMBINERS = {"mul": ops.multiply, "max": ops.maximum, "min": ops.minimum}


def from_start(indices, extent):
    return ops.where(ops.less(indices, 0), ops.add(indices, extent), indices)


@maps("GatherElements")
def gather_elements(x, indices, *, axis):
    """Off the axis, ONNX's indices may cover just a corner of x."""
    corner = [slice(None if each == axis % x.ndim else extent) for each, extent in enumerate(indices.shape)]
    return ops.take_along_axis(x[tuple(corner)], indices, axis=axis)


@maps("Compress")
def compress(x, condition, *, axis=None):
    if axis is None:
        x, axis = reshape(x, [-1]), 0
    return ops.take(x, ops.nonzero(condition)[0], axis=axis)


@maps("OneHot")
def one_hot(indices, depth, values, *, axis):
    depth = int(depth)
    indices = unsqueeze(from_start(ops.cast(indices, dtype="int64"), depth), axis)
    return ops.where(ops.equal(indices, on_axis(arange(depth), axis, indices.ndim)), values[1], values[0])


@maps("ReverseSequence")
def reverse_sequences(x, lengths, *, batch_axis, time_axis):
    times = on_axis(arange(x.shape[time_axis]), time_axis, x.ndim)
    mirrored = ops.subtract(on_axis(ops.subtract(lengths, 1), batch_axis, x.ndim), times)
    return ops.take_along_axis(x, ops.where(ops.less(mirrored, 0), times, mirrored), axis=time_axis)


@maps("Scatter", "ScatterElements")
def scatter_elements(x, indices, updates, *, axis, reduction="none"):
    if reduction == "none":
        return ops.scatter(x, indices, updates, axis=axis)
    if reduction == "add":
        return ops.scatter_add(x, indices, updates, axis=axis)
    if reduction == "mean":
        # In 64 bits a sum of narrower integers cannot wrap.
        integral = "int" in x.dtype
        wide, terms = (ops.cast(each, dtype="int64") if integral else each for each in (x, updates))
        sums = ops.scatter_add(wide, indices, terms, axis=axis)
        counts = ops.scatter_add(ops.ones_like(wide), indices, 1, axis=axis)
        return ops.cast((ops.floor_divide if integral else ops.divide)(sums, counts), dtype=x.dtype)
    # Within one layer of the indices no place repeats.
    for layer in range(indices.shape[axis]):
        places, values = (along(each, axis, slice(layer, layer + 1)) for each in (indices, updates))
        combined = COMBINERS[reduction](ops.take_along_axis(x, places, axis=axis), values)
        x = ops.scatter(x, places, combined, axis=axis)
    return x


def flat_indices(tuples, extents):
    """Where each tuple of the last axis points, once axes of these extents are made one."""
    flat = made(ops.full, 0, shape=tuples.shape[:-1], dtype=tuples.dtype)
    for n, extent in enumerate(extents):
        flat = ops.add(ops.multiply(flat, extent), from_start(tuples[..., n], extent))
    return flat


@maps("GatherND")
def gather_tuples(x, indices, *, batch_dims):
    end = batch_dims + indices.shape[-1]
    batches, indexed, rest = math.prod(x.shape[:batch_dims]), x.shape[batch_dims:end], x.shape[end:]
    rows = reshape(x, [batches, math.prod(indexed), math.prod(rest)])
    taken = ops.take_along_axis(rows, reshape(flat_indices(indices, indexed), [batches, -1, 1]), axis=1)
    return reshape(taken, [*indices.shape[:-1], *rest])


@maps("ScatterND")
def scatter_tuples(x, indices, updates, *, reduction="none"):
    indexed, width = x.shape[: indices.shape[-1]], math.prod(x.shape[indices.shape[-1] :])
    places = reshape(flat_indices(indices, indexed), [-1, 1])
    rows, values = reshape(x, [-1, width]), reshape(updates, [-1, width])
    return reshape(scatter_elements(rows, places, values, axis=0, reduction=reduction), x.shape)


@maps("TensorScatter")
def update_cache(cache, update, starts=None, *, axis, mode):
    places = on_axis(arange(update.shape[axis]), axis, cache.ndim)
    if starts is not None:
        places = ops.add(places, on_axis(starts, 0, cache.ndim))
    if mode == "circular":
        places = ops.remainder(places, cache.shape[axis])
    return ops.scatter(cache, places, update, axis=axis)
