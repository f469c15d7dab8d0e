"""Casts, and linear quantisation."""

from exchange import TYPES
from graph import maps

from tensorops import ops

from .common import arange, on_axis


def is_float8(dtype):
    return dtype.startswith("float8")


def convert(x, dtype, saturate):
    """ONNX's `saturate` speaks only of float8, and its `round_mode` only of a type that we lack."""
    return ops.cast(x, dtype=dtype, saturate=bool(saturate) and is_float8(dtype))


@maps("Cast")
def cast(x, *, to, saturate=1, round_mode=None):
    return convert(x, TYPES[to], saturate)


@maps("CastLike")
def cast_like(x, like, *, saturate=1, round_mode=None):
    return convert(x, like.dtype, saturate)


def along_axis(parameter, x, axis, block_size):
    """A scale or a zero point, of the whole, an axis or blocks, as float32 that broadcasts to x."""
    parameter = ops.cast(parameter, dtype="float32")
    if block_size:
        return ops.take(parameter, ops.floor_divide(arange(x.shape[axis]), block_size), axis=axis)
    return on_axis(parameter, axis, x.ndim) if parameter.size > 1 else parameter.reshape(())


@maps("QuantizeLinear")
def quantize(x, scale, zero=None, *, axis=1, block_size=0, output_dtype=0, saturate=1, precision=0):
    assert not precision
    dtype = zero.dtype if zero is not None else TYPES.get(output_dtype, "uint8")
    steps = ops.divide(x, along_axis(scale, x, axis, block_size))
    if not is_float8(dtype):
        steps = ops.round(steps)
    if zero is not None:
        steps = ops.add(steps, along_axis(zero, x, axis, block_size))
    return convert(steps, dtype, saturate)


@maps("DequantizeLinear")
def dequantize(x, scale, zero=None, *, axis, block_size=0, output_dtype=0):
    steps = ops.cast(x, dtype="float32")
    if zero is not None:
        steps = ops.subtract(steps, along_axis(zero, x, axis, block_size))
    values = ops.multiply(steps, along_axis(scale, x, axis, block_size))
    return ops.cast(values, dtype=TYPES.get(output_dtype, scale.dtype))


@maps("DynamicQuantizeLinear")
def quantize_dynamically(x):
    low, high = ops.minimum(ops.min(x), 0), ops.maximum(ops.max(x), 0)
    scale = ops.where(ops.equal(low, high), 1, ops.divide(ops.subtract(high, low), 255))
    zero = ops.cast(ops.round(ops.divide(ops.negative(low), scale)), dtype="uint8")
    return quantize(x, scale, zero), scale, zero
