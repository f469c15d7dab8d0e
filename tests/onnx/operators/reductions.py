"""Reductions, and normalisations that are one reduction and a division."""

from graph import maps, maps_each

from tensorops import ops

from .common import arange, integers, on_axis, widened


def reduction(op):
    def reduce(x, axes=None, *, keepdims, noop_with_empty_axes=0):
        # To us an empty list means no axes, and to ONNX all of them unless the flag is set.
        axes = integers(axes) or ([] if noop_with_empty_axes else None)
        return op(x, axes=axes, keepdims=bool(keepdims))

    return reduce


maps_each(
    ReduceL1=reduction(lambda x, **over: ops.vector_norm(x, ord=1, **over)),
    ReduceL2=reduction(ops.vector_norm),
    ReduceLogSum=reduction(lambda x, **over: ops.log(ops.sum(x, **over))),
    ReduceLogSumExp=reduction(ops.logsumexp),
    ReduceMax=reduction(lambda x, **over: (ops.any if x.dtype == "bool" else ops.max)(x, **over)),
    ReduceMean=reduction(ops.mean),
    ReduceMin=reduction(lambda x, **over: (ops.all if x.dtype == "bool" else ops.min)(x, **over)),
    ReduceProd=reduction(lambda x, **over: ops.prod(x, dtype=x.dtype, **over)),
    ReduceSum=reduction(lambda x, **over: ops.sum(x, dtype=x.dtype, **over)),
    ReduceSumSquare=reduction(lambda x, **over: ops.sum(ops.square(x), dtype=x.dtype, **over)),
)


def place(op):
    def find(x, *, axis, keepdims, select_last_index=0):
        if not select_last_index:
            return op(x, axis=axis, keepdims=bool(keepdims))
        return ops.subtract(x.shape[axis] - 1, op(x.flip(axis), axis=axis, keepdims=bool(keepdims)))

    return find


maps_each(ArgMax=place(ops.argmax), ArgMin=place(ops.argmin))


@maps("Hardmax", since=13)
def hardmax(x, *, axis):
    places = on_axis(arange(x.shape[axis]), axis, x.ndim)
    return ops.cast(ops.equal(places, ops.argmax(x, axis=axis, keepdims=True)), dtype=x.dtype)


@maps("MeanVarianceNormalization")
def standardize(x, *, axes, epsilon=1e-9):
    wide, over = widened(x), {"axes": axes or None, "keepdims": True}
    centred = ops.subtract(wide, ops.mean(wide, **over))
    return ops.cast(ops.divide(centred, ops.add(ops.std(wide, **over), epsilon)), dtype=x.dtype)


@maps("LpNormalization")
def normalize(x, *, axis, p):
    return ops.divide_no_nan(x, ops.vector_norm(x, ord=p, axes=[axis], keepdims=True))
