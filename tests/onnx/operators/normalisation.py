"""Softmax and the norms."""

from graph import maps

from tensorops import ops

from .common import widened


@maps("Softmax", since=13)
def softmax(x, *, axis):
    return ops.softmax(x, axis=axis)


@maps("LogSoftmax", since=13)
def log_softmax(x, *, axis):
    return ops.log_softmax(x, axis=axis)


def axes_from(axis, x):
    return list(range(axis % x.ndim, x.ndim))


# `stash_type` asks for statistics in at least float32, which ours always are.


@maps("RMSNormalization")
def rms_norm(x, weight, *, axis, epsilon, stash_type):
    return ops.rms_norm(x, weight, axes=axes_from(axis, x), eps=epsilon)


@maps("LayerNormalization")
def layer_norm(x, weight, bias=None, *, axis, epsilon, stash_type):
    axes = axes_from(axis, x)
    mean, var = (op(widened(x), axes=axes, keepdims=True) for op in (ops.mean, ops.var))
    return ops.layer_norm(x, weight, bias, axes=axes, eps=epsilon), mean, ops.rsqrt(ops.add(var, epsilon))


@maps("GroupNormalization", since=21)
def group_norm(x, weight, bias, *, num_groups, epsilon, stash_type):
    return ops.group_norm(x, weight, bias, groups=num_groups, eps=epsilon)


@maps("InstanceNormalization")
def instance_norm(x, weight, bias, *, epsilon):
    return ops.group_norm(x, weight, bias, groups=x.shape[1], eps=epsilon)


@maps("BatchNormalization", since=14)
def batch_norm(x, weight, bias, mean, var, *, epsilon, momentum, training_mode):
    if not training_mode:
        return ops.batch_norm(x, weight, bias, mean, var, eps=epsilon)
    axes = [0, *range(2, x.ndim)]
    running = [
        ops.add(ops.multiply(old, momentum), ops.multiply(op(x, axes=axes, dtype=old.dtype), 1 - momentum))
        for op, old in ((ops.mean, mean), (ops.var, var))
    ]
    return ops.batch_norm(x, weight, bias, eps=epsilon), *running
