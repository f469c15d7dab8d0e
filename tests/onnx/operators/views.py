"""Operators that only change how elements are addressed."""

import math
from itertools import accumulate, zip_longest

from exchange import to_tensor
from graph import maps, maps_each

from tensorops import ops

from .common import along, integers, reshape, unsqueeze

maps_each(
    Identity=ops.copy,
    Shape=lambda x, *, start=0, end=None: to_tensor(x.shape[start:end], "int64"),
    Size=lambda x: to_tensor(x.size, "int64"),
    Transpose=lambda x, *, perm=None: x.T if perm is None else x.permute(perm),
    Flatten=lambda x, *, axis: reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]),
)


@maps("Reshape")
def reshape_to(x, shape, *, allowzero=0):
    extents = enumerate(integers(shape))
    return reshape(x, [extent if extent or allowzero else x.shape[axis] for axis, extent in extents])


@maps("Squeeze")
def squeeze(x, axes=None):
    if axes is None:
        return x.reshape([extent for extent in x.shape if extent != 1])
    dropped = {axis % x.ndim for axis in integers(axes)}
    return x.reshape([extent for axis, extent in enumerate(x.shape) if axis not in dropped])


@maps("Unsqueeze")
def unsqueeze_all(x, axes):
    axes = integers(axes)
    axes = [axes] if isinstance(axes, int) else axes
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = unsqueeze(x, axis)
    return x


@maps("Expand")
def expand(x, shape):
    pairs = zip_longest(x.shape[::-1], integers(shape)[::-1], fillvalue=1)
    return x.broadcast_to([own if asked == 1 else asked for own, asked in pairs][::-1])


@maps("Slice")
def slice_axes(x, starts, ends, axes=None, steps=None):
    starts, ends = integers(starts), integers(ends)
    axes = range(len(starts)) if axes is None else integers(axes)
    steps = [1] * len(starts) if steps is None else integers(steps)
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        x = along(x, axis, slice(*bounds))
    return x


@maps("Split")
def split_axis(x, split=None, *, axis, output_count, num_outputs=None):
    sizes = [math.ceil(x.shape[axis] / output_count)] * output_count if split is None else integers(split)
    return [
        along(x, axis, slice(end - size, end)) for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


@maps("DepthToSpace")
def depth_to_space(x, *, blocksize, mode):
    batch, depth, height, width = x.shape
    channels, block = depth // blocksize**2, [blocksize, blocksize]
    parts, order = {
        "DCR": ([*block, channels], [0, 3, 4, 1, 5, 2]),
        "CRD": ([channels, *block], [0, 1, 4, 2, 5, 3]),
    }[mode]
    blocks = reshape(x, [batch, *parts, height, width]).permute(order)
    return reshape(blocks, [batch, channels, height * blocksize, width * blocksize])


@maps("SpaceToDepth")
def space_to_depth(x, *, blocksize, mode="DCR"):
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
    order = {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]}[mode]
    return reshape(blocks.permute(order), [batch, channels * blocksize**2, rows, columns])
