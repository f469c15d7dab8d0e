"""The recipes of resizing, sampling at points and nms. The peers of roi_align and nms are compositions."""

from dataclasses import replace
from functools import partial

import torch
from torch.nn import functional

from .layers import images, spatial
from .operands import FLOATS, WIDE_FLOATS, Draw, Operand, Types
from .recipes import Call, recipe


def _photographs(draw: Draw, dtype: str) -> Operand:
    shape = (draw.one_of(1, 2), 3, draw.size(100, 500), draw.size(100, 500))
    return Operand(dtype, shape, draw.one_of("", "channels-last"))


def _planes(draw: Draw, types: Types) -> Operand:
    """Feature maps, or a few photographs."""
    x = images(draw, types, most=1 << 19)
    return x if len(x.shape) == 4 else _photographs(draw, x.dtype)


@recipe("resize")
def resize(draw: Draw) -> Call:
    mode = draw.one_of("nearest", "linear", "linear", "cubic")
    antialias = mode != "nearest" and draw.chance(0.4)
    if not draw.is_backward and draw.chance(0.25):
        # PyTorch clamps between the two axes. No cubic takes these values past the type's range.
        x = _photographs(draw, "u8").within(64, 192)
    elif not antialias and mode != "cubic" and draw.chance(0.3):
        x = Operand(draw.dtype(FLOATS), (draw.one_of(1, 4), draw.one_of(1, 3, 16, 64), draw.size(64, 4096)))
    else:
        x = _planes(draw, WIDE_FLOATS if antialias else FLOATS)
    # PyTorch's nearest coordinates are rounded, which these factors leave exact.
    factor = draw.one_of(2, 0.5) if mode == "nearest" else draw.one_of(2, 1.5, 0.7, 0.4)
    ours: dict[str, object] = {"scales": factor, "mode": mode}
    if mode == "nearest":
        ours |= {"coordinates": "asymmetric", "rounding": "floor"}
    if antialias:
        ours |= {"antialias": True, "exclude_outside": True, "cubic_a": -0.5}
    named = mode if mode == "nearest" or len(x.shape) == 3 else f"bi{mode}"
    peer = partial(functional.interpolate, scale_factor=factor, mode=named, antialias=antialias)
    return Call([x], peer, None, ours, integer_error=0 if mode == "nearest" else 1)


@recipe("adaptive_average_pool")
def adaptive_average_pool(draw: Draw) -> Call:
    x, size = images(draw, FLOATS), draw.one_of(1, 1, 2, 6, 7)
    return Call([x], partial(spatial("adaptive_avg_pool", x), output_size=size), None, {"size": size})


@recipe("grid_sample")
def grid_sample(draw: Draw) -> Call:
    x = _planes(draw, WIDE_FLOATS)
    # These coordinates are exact in float32. Others may round past a pixel, where the slope differs.
    grid = Operand(x.dtype, (x.shape[0], *x.shape[2:], 2), step=2**-12).within(-1.1, 1.1)
    mode, padding = draw.one_of("linear", "linear", "cubic"), draw.one_of("zeros", "border", "reflection")
    peer = partial(functional.grid_sample, mode=f"bi{mode}", padding_mode=padding, align_corners=False)
    return Call([x, grid], peer, None, {"mode": mode, "padding": padding})


def _roi_align(size: int, x: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
    """For boxes within one image, and two samples along each side of a bin."""
    steps = (torch.arange(2 * size, dtype=x.dtype) + 0.5) / (2 * size)
    columns, rows = (
        torch.lerp(boxes[:, n, None], boxes[:, n + 2, None], steps) * (2 / x.shape[3 - n]) - 1 for n in (0, 1)
    )
    grid = torch.stack(
        [each.expand(-1, 2 * size, 2 * size) for each in (columns[:, None], rows[:, :, None])], -1
    )
    samples = functional.grid_sample(x, grid.flatten(0, 1)[None], padding_mode="border", align_corners=False)
    return functional.avg_pool2d(torch.unflatten(samples[0], 1, (len(boxes), -1)).transpose(0, 1), 2)


@recipe("roi_align")
def roi_align(draw: Draw) -> Call:
    side, size = draw.size(14, 100), draw.one_of(7, 7, 14)
    x = Operand(draw.dtype(WIDE_FLOATS), (1, draw.one_of(8, 64, 256), side, side))
    boxes = Operand(x.dtype, (draw.size(2, 100), 4)).within(0, side).without_gradient()
    attributes = {"size": size, "sampling_ratio": 2, "aligned": True}
    return Call(
        [replace(x, layout=draw.one_of("", "channels-last")), boxes],
        partial(_roi_align, size),
        None,
        attributes,
    )


def _nms(boxes: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    order = scores.argsort(descending=True, stable=True)
    low, high = boxes[order].view(-1, 2, 2).aminmax(dim=1)
    shared = (high[:, None].minimum(high) - low[:, None].maximum(low)).clamp(min=0).prod(2)
    areas = (high - low).prod(1)
    overlaps = (shared / (areas[:, None] + areas - shared) > 0.5).triu(1).numpy()
    is_kept = torch.ones(len(order), dtype=torch.bool)
    flags = is_kept.numpy()
    for i, row in enumerate(overlaps):
        if flags[i]:
            flags[row] = False
    return order[is_kept]


@recipe("nms")
def nms(draw: Draw) -> Call:
    # Whole coordinates make each overlap fall on the same side of the threshold in any float.
    count = draw.size(10, 2000)
    boxes = Operand(draw.dtype(WIDE_FLOATS), (count, 4), values=(0, 200), distinct_along=1)
    return Call([boxes, Operand(boxes.dtype, (count,))], _nms)
