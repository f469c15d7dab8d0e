"""Views and argument handling that the families share."""

from exchange import DEVICE

import tensorops
from tensorops import ops


def integers(values):
    """Later opsets give as an input what earlier ones give as an attribute."""
    return values.tolist() if isinstance(values, tensorops.Tensor) else values


def made(op, *inputs, **attributes):
    """Calls an op that has no tensor operand to say which device it runs on."""
    return op(*inputs, stream=tensorops.default_stream(DEVICE), **attributes)


def arange(count, dtype="int64"):
    return made(ops.arange, count, dtype=dtype)


def reshape(x, shape):
    return (x if x.is_contiguous else ops.copy(x)).reshape(shape)


def along(x, axis, key):
    return x[(slice(None),) * (axis % x.ndim) + (key,)]


def unsqueeze(x, axis):
    return x[(slice(None),) * (axis % (x.ndim + 1)) + (None,)]


def move_axis(x, source, target):
    axes = list(range(x.ndim))
    axes.insert(target % x.ndim, axes.pop(source))
    return x.permute(axes)


def on_axis(line, axis, rank):
    """A vector, shaped to broadcast along one axis of a tensor of that rank."""
    return reshape(line, [line.size if each == axis % rank else 1 for each in range(rank)])


def stack(parts, axis=0):
    return ops.concat(*(unsqueeze(part, axis) for part in parts), axis=axis)


def widened(x):
    """For a composition whose steps must not each round to 16 bits."""
    return ops.cast(x, dtype="float32") if x.dtype in ("float16", "bfloat16") else x
