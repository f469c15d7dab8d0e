"""Scans, and operators that sort."""

import math

from graph import maps, maps_each

from tensorops import ops

from .common import along, arange, move_axis, reshape, widened


def scan(op):
    def accumulate(x, axis, *, exclusive, reverse):
        axis = axis.item()
        result = op(x.flip(axis) if reverse else x, axis=axis, dtype=x.dtype, include_initial=bool(exclusive))
        result = along(result, axis, slice(x.shape[axis]))
        return result.flip(axis) if reverse else result

    return accumulate


maps_each(CumSum=scan(ops.cumulative_sum), CumProd=scan(ops.cumulative_prod))


@maps("LogCumSumExp")
def log_cumulative_sum_exp(x, *, axis):
    """Each pass doubles how far back an element has summed."""
    sums, reach = widened(x), 1
    while reach < x.shape[axis]:
        done = along(sums, axis, slice(reach))
        rest = ops.logaddexp(along(sums, axis, slice(reach, None)), along(sums, axis, slice(-reach)))
        sums, reach = ops.concat(done, rest, axis=axis), 2 * reach
    return ops.cast(sums, dtype=x.dtype)


@maps("TopK")
def top(x, k, *, axis, largest, sorted):
    """Ours are always sorted, which is one of the orders that `sorted=0` allows."""
    return ops.topk(x, k=k.item(), axis=axis, largest=bool(largest))


def take(x, indices):
    return ops.take(x, indices, axis=0)


@maps("Unique")
def unique(x, *, sorted, axis=None):
    if axis is None:
        x, axis = reshape(x, [-1]), 0
    rows = reshape(move_axis(x, axis, 0), [x.shape[axis], math.prod(x.shape) // x.shape[axis]])
    # Stable sorts, from the last column to the first, put the rows in order and equal ones by their index.
    order = arange(len(rows))
    for column in rows.T[::-1]:
        order = take(order, ops.argsort(take(column, order)))
    rows = take(rows, order)
    is_new = ops.pad(ops.any(ops.not_equal(rows[1:], rows[:-1]), axes=[1]), True, before=[1])

    firsts = take(order, ops.nonzero(is_new)[0])
    groups = ops.scatter(order, order, ops.subtract(ops.cumulative_sum(is_new), 1))
    if not sorted:
        groups, firsts = take(ops.argsort(ops.argsort(firsts)), groups), ops.sort(firsts)
    counts = ops.histogram(groups, bins=len(firsts), min=0, max=len(firsts))
    return ops.take(x, firsts, axis=axis), firsts, groups, counts
