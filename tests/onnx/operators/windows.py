"""Convolutions and pooling."""

import itertools
import math

from graph import maps

from tensorops import ops

from .common import arange


def spans(kernel, dilations):
    return [(k - 1) * d + 1 for k, d in zip(kernel, dilations or [1] * len(kernel), strict=True)]


def split_padding(totals, auto_pad):
    before = [total // 2 if auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
    return before + [total - first for total, first in zip(totals, before, strict=True)]


def windows(x, kernel, *, auto_pad, dilations=None, pads=None, strides=None):
    ones = [1] * len(kernel)
    if auto_pad.startswith("SAME"):
        axes = zip(x.shape[2:], strides or ones, spans(kernel, dilations), strict=True)
        pads = split_padding([max((n - 1) // step * step + span - n, 0) for n, step, span in axes], auto_pad)
    return {"stride": strides or ones, "padding": pads or [0, 0] * len(kernel), "dilation": dilations or ones}


@maps("Conv")
def conv(x, weight, bias=None, *, group, kernel_shape=None, **given):
    return ops.conv(x, weight, bias, groups=group, **windows(x, weight.shape[2:], **given))


@maps("ConvTranspose")
def conv_transpose(
    x,
    weight,
    bias=None,
    *,
    auto_pad,
    group,
    dilations=None,
    kernel_shape=None,
    output_padding=None,
    output_shape=None,
    pads=None,
    strides=None,
):
    rank = x.ndim - 2
    if output_shape or auto_pad.startswith("SAME"):
        axes = list(zip(x.shape[2:], strides or [1] * rank, spans(weight.shape[2:], dilations), strict=True))
        wanted = output_shape or [n * step for n, step, _ in axes]
        excess = [(n - 1) * step + span - size for (n, step, span), size in zip(axes, wanted, strict=True)]
        output_padding = [
            max(given, -over) for given, over in zip(output_padding or [0] * rank, excess, strict=True)
        ]
        pads = split_padding(
            [over + more for over, more in zip(excess, output_padding, strict=True)], auto_pad
        )
    return ops.conv_transpose(
        x,
        weight,
        bias,
        stride=strides,
        padding=pads,
        dilation=dilations,
        groups=group,
        output_padding=output_padding,
    )


def pooling(x, *, kernel_shape, ceil_mode, **given):
    # With an auto_pad, ONNX's number of windows does not depend on ceil_mode.
    rounds_up = bool(ceil_mode) and given["auto_pad"] == "NOTSET"
    return {"kernel": kernel_shape, "ceil_mode": rounds_up, **windows(x, kernel_shape, **given)}


def places_of(maxima, x, by_columns, *, kernel, stride, padding, dilation, ceil_mode):
    places = arange(math.prod(x.shape))
    if by_columns:
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).permute(0, 1, *range(x.ndim - 1, 1, -1))
    else:
        places = places.reshape(*x.shape)
    margins = {"before": padding[: len(kernel)], "after": spans(kernel, dilation)}
    x, places = ops.pad(x, **margins), ops.pad(places, -1, **margins)
    found = -1
    for taps in reversed(list(itertools.product(*map(range, kernel)))):
        axes = zip(taps, dilation, stride, maxima.shape[2:], strict=True)
        at = (..., *(slice(tap * gap, tap * gap + count * step, step) for tap, gap, step, count in axes))
        holds = ops.logical_and(ops.equal(x[at], maxima), ops.greater_equal(places[at], 0))
        found = ops.where(holds, places[at], found)
    return found


@maps("MaxPool")
def max_pool(x, *, output_count, storage_order, **given):
    maxima = ops.max_pool(x, **pooling(x, **given))
    return (
        maxima if output_count == 1 else (maxima, places_of(maxima, x, storage_order, **pooling(x, **given)))
    )


@maps("AveragePool")
def average_pool(x, *, count_include_pad, **given):
    return ops.average_pool(x, count_include_pad=bool(count_include_pad), **pooling(x, **given))


@maps("GlobalMaxPool")
def global_max_pool(x):
    return ops.max_pool(x, kernel=x.shape[2:])


@maps("GlobalAveragePool")
def global_average_pool(x):
    return ops.average_pool(x, kernel=x.shape[2:])
