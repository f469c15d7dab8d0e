"""The recipes of products, convolutions, norms, attention, rotations and distances."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import faiss
import numpy as np
import torch
from scipy import special
from scipy.spatial import distance as scipy_distance
from torch.nn import functional

from .operands import FLOATS, WIDE_FLOATS, Draw, Operand, Types
from .recipes import Call, Function, recipe

# On most processors PyTorch takes minutes over a large product in float16.
PRODUCT_TYPES: Types = {"f32": 12, "f64": 2, "bf16": 2}
MAX_MULTIPLY_ADDS = 1 << 28


@recipe("matmul")
def matmul(draw: Draw) -> Call:
    size, dtype = draw.size, draw.dtype({**PRODUCT_TYPES, "i32": 1, "i64": 1})
    side = draw.one_of(2, 3, 4, 8, 16, 32, 64)
    extents = [size(16, 2048), size(16, 2048), size(16, 2048)]
    extents[draw.one_of(0, 1, 2)] = size(1, 8)
    long = [size(2, 8), size(2, 8), size(2, 8)]
    long[draw.one_of(0, 0, 1, 2)] = size(4096, 200_000)
    *batch, rows, inner, columns = draw.one_of(
        [size(2, 12), size(2, 12), size(2, 12)],
        [size(24, 128)] * 3,
        [size(50, 600), size(50, 600), size(50, 600)],
        extents,
        long,
        [size(64, 200_000 / side**2 + 64), side, side, side],
        [size(2, 32), size(8, 128), size(8, 128), size(8, 128)],
    )
    a, b = draw.shaped(dtype, *batch, rows, inner), draw.shaped(dtype, *batch, inner, columns)
    return Call([a, b], torch.matmul, np.matmul)


def _quantised(draw: Draw, rows: int, width: int) -> tuple[Operand, Operand | None, str]:
    """Blocks, their scales if the format needs any, and the format."""
    name = draw.one_of("q8_0", "uint4", "uint8")
    if name == "q8_0":
        # Bytes below 60 make float16 scales below 1.
        return Operand("u8", (rows, width // 32 * 34)).within(0, 60), None, name
    scales = Operand("f32", (rows, draw.one_of(1, width // 32))).without_gradient()
    return Operand("u8", (rows, width // 2 if name == "uint4" else width)).within(0, 256), scales, name


def _dequantised(name: str, blocks: torch.Tensor, scales: torch.Tensor | None) -> torch.Tensor:
    if scales is None:
        blocks = blocks.reshape(len(blocks), -1, 34)
        return (blocks[..., :2].view(torch.float16).float() * blocks[..., 2:].view(torch.int8)).flatten(1)
    codes = torch.stack([blocks & 15, blocks >> 4], -1).flatten(1) if name == "uint4" else blocks
    return (codes.reshape(*scales.shape, -1) * scales[..., None]).flatten(1)


@recipe("quantize")
def quantize(draw: Draw) -> Call:
    # Dividing by a power of two is exact in any type, so the peers meet the same ties.
    return Call(
        [draw.operand({"f32": 6, "f16": 1, "bf16": 1}), 1 / 32, 128],
        lambda x, scale, zero: (x / scale).round_().add_(zero).clamp_(0, 255).to(torch.uint8),
        lambda x, scale, zero: np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8),
        {"format": "uint8"},
    )


@recipe("dequantize")
def dequantize(draw: Draw) -> Call:
    blocks, scales, name = _quantised(draw, draw.size(1, 2048), 32 * draw.size(1, 64))
    return Call([blocks, scales], partial(_dequantised, name), None, {"format": name})


@recipe("quantized_matmul")
def quantized_matmul(draw: Draw) -> Call:
    width = 32 * draw.size(1, 64)
    blocks, scales, name = _quantised(draw, draw.size(16, 2048), width)
    # The peer does not round x, and the judge allows nothing for that.
    return Call(
        [Operand("f32", (draw.size(1, 64), width)), blocks, None, scales],
        lambda x, blocks, _, scales: functional.linear(x, _dequantised(name, blocks, scales).to(x.dtype)),
        None,
        {"format": name, "exact": True},
    )


def images(draw: Draw, types: Types, channels: int = 0, most: int = 1 << 20) -> Operand:
    shape: tuple[int, ...] = (draw.one_of(1, 1, 4, 16), channels or draw.one_of(3, 8, 16, 24, 64, 128, 256))
    side = draw.size(7, 128)
    shape += draw.one_of((side, side), (side, side), (side, draw.size(7, 128)), (draw.size(64, 4096),))
    if math.prod(shape) > most:
        return images(draw, types, channels, most)
    return Operand(draw.dtype(types), shape, draw.one_of("", "channels-last") if len(shape) == 4 else "")


def spatial(name: str, x: Operand) -> Function:
    function: Function = getattr(functional, f"{name}{len(x.shape) - 2}d")
    return function


@recipe("conv", "conv_transpose")
def conv(draw: Draw) -> Call:
    x = images(draw, PRODUCT_TYPES)
    channels, rank, is_transposed = x.shape[1], len(x.shape) - 2, draw.op == "conv_transpose"
    side = draw.one_of(2, 3, 4) if is_transposed else draw.one_of(1, 3, 3, 3, 5, 7)
    groups = channels if side > 1 and not is_transposed and draw.chance(0.25) else 1
    outputs = channels if groups > 1 else draw.one_of(3, 8, 16, 32, 64, 128)
    if math.prod(x.shape) * outputs // groups * side**rank > MAX_MULTIPLY_ADDS:
        return conv(draw)
    pairs = (channels, outputs) if is_transposed else (outputs, channels // groups)
    weight, bias = Operand(x.dtype, (*pairs, *[side] * rank)), Operand(x.dtype, (outputs,))
    stride = 2 if is_transposed else draw.one_of(1, 1, 2)
    attributes = {"stride": stride, "padding": (side - 1) // 2, "groups": groups}
    return Call([x, weight, bias], partial(spatial(draw.op, x), **attributes), None, attributes)


@recipe("max_pool", "average_pool")
def pool(draw: Draw) -> Call:
    x = images(draw, FLOATS)
    side, stride, padding = draw.one_of((2, 2, 0), (3, 2, 1), (3, 1, 1), (4, 4, 0))
    function = spatial(draw.op.replace("average", "avg"), x)
    return Call(
        [x],
        lambda x: function(x, side, stride, padding),
        None,
        {"kernel": side, "stride": stride, "padding": padding},
    )


@recipe("upsample")
def upsample(draw: Draw) -> Call:
    x, mode = images(draw, FLOATS, most=1 << 19), draw.one_of("nearest", "linear")
    factor = draw.one_of(2, 2, 1.5, 0.5)
    size = [int(extent * factor) for extent in x.shape[2:]]
    named = "bilinear" if mode == "linear" and len(size) == 2 else mode
    return Call(
        [x], lambda x: functional.interpolate(x, size, mode=named), None, {"size": size, "mode": mode}
    )


@recipe("attention")
def attention(draw: Draw) -> Call:
    dtype, width = draw.dtype(PRODUCT_TYPES), draw.one_of(16, 32, 64, 128)
    heads, keys = (draw.one_of(1, 1, 4, 16), draw.one_of(2, 8, 12)), draw.size(8, 2048)
    queries = draw.one_of(1, keys, keys, draw.size(2, keys))
    if math.prod(heads) * max(queries, 32) * keys * width > MAX_MULTIPLY_ADDS:
        return attention(draw)
    causal, k = queries == keys and draw.chance(0.5), Operand(dtype, (*heads, keys, width))
    in_torch = partial(functional.scaled_dot_product_attention, is_causal=causal)
    return Call([Operand(dtype, (*heads, queries, width)), k, k], in_torch, None, {"causal": causal})


@recipe("softmax", "log_softmax")
def softmax(draw: Draw) -> Call:
    x = draw.operand()
    axis = draw.one_of(draw.axis(x), len(x.shape) - 1)
    in_torch, in_scipy = getattr(torch, draw.op), getattr(special, draw.op)
    return Call(
        [x], lambda x: in_torch(x, axis), None, {"axis": axis}, {"SciPy": lambda x: in_scipy(x, axis)}
    )


@recipe("layer_norm", "rms_norm")
def row_norm(draw: Draw) -> Call:
    x = draw.operand(rank=2)
    count = draw.one_of(1, 1, len(x.shape) - 1)
    shape, function = x.shape[-count:], getattr(functional, draw.op)
    parameters = [Operand(x.dtype, shape)] * (2 if draw.op == "layer_norm" else 1)
    attributes = {"axes": tuple(range(-count, 0)), "eps": 1e-5}
    return Call([x, *parameters], lambda x, *rest: function(x, shape, *rest, eps=1e-5), None, attributes)


@recipe("batch_norm")
def batch_norm(draw: Draw) -> Call:
    x = draw.operand(rank=2)
    each = Operand(x.dtype, x.shape[1:2])
    if draw.chance(0.6):
        return Call(
            [x, each, each], lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True)
        )
    given = [each.without_gradient(), each.without_gradient().within(0.5, 2)]
    return Call([x, each, each, *given], lambda x, w, b, mean, var: functional.batch_norm(x, mean, var, w, b))


@recipe("group_norm")
def group_norm(draw: Draw) -> Call:
    x = images(draw, FLOATS, draw.one_of(16, 32, 64, 128, 320))
    groups, each = math.gcd(x.shape[1], draw.one_of(1, 8, 32, 0)), Operand(x.dtype, x.shape[1:2])
    return Call(
        [x, each, each], lambda x, w, b: functional.group_norm(x, groups, w, b), None, {"groups": groups}
    )


@recipe("cross_entropy")
def cross_entropy(draw: Draw) -> Call:
    x = draw.operand(rank=2)
    classes = Operand("i64", (x.shape[0], *x.shape[2:])).within(0, x.shape[1])
    return Call([x, classes], functional.cross_entropy)


def _heads(draw: Draw) -> Operand:
    shape = draw.one_of(1, 4), draw.one_of(4, 12), draw.size(1, 512), draw.one_of(16, 64, 128)
    return Operand(draw.dtype(FLOATS), shape)


def _rotated(x: torch.Tensor) -> torch.Tensor:
    low, high = x.chunk(2, -1)
    return torch.cat((-high, low), -1)


@recipe("rotate_half")
def rotate_half(draw: Draw) -> Call:
    return Call([_heads(draw)], _rotated, None, {"negate": True})


@recipe("rope")
def rope(draw: Draw) -> Call:
    x = _heads(draw)
    table = Operand(x.dtype, (x.shape[2], x.shape[3] // 2), has_gradient=False).within(-1, 1)

    def in_torch(x: torch.Tensor, _: None, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        a, b = x.chunk(2, -1)
        return torch.cat(((a * cos).addcmul(b, sin, value=-1), (b * cos).addcmul(a, sin)), -1)

    return Call([x, None, table, table], in_torch)


@recipe("complex_multiply")
def complex_multiply(draw: Draw) -> Call:
    x = replace(_heads(draw), dtype="f32")

    def in_torch(*factors: torch.Tensor) -> torch.Tensor:
        a, b = (torch.view_as_complex(torch.unflatten(each, -1, (-1, 2))) for each in factors)
        return torch.view_as_real(a * b).flatten(-2)

    return Call([x, draw.one_of(x, replace(x, shape=x.shape[2:]))], in_torch)


POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}


def _pairs(metric: str, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if metric in POWERS:
        return torch.cdist(x, y, POWERS[metric])
    return 1 - functional.normalize(x, dim=-1) @ functional.normalize(y, dim=-1).mT


@recipe("distance")
def distance(draw: Draw) -> Call:
    x, metric = draw.operand(WIDE_FLOATS), draw.one_of("euclidean", "manhattan", "dot", "cosine_similarity")
    axis = draw.one_of(draw.axis(x), len(x.shape) - 1)
    in_torch: dict[str, Function] = {
        "dot": lambda x, y: torch.linalg.vecdot(x, y, dim=axis),
        "cosine_similarity": lambda x, y: torch.cosine_similarity(x, y, axis),
    }
    return Call(
        [x, x],
        in_torch.get(metric, lambda x, y: torch.linalg.vector_norm(x - y, POWERS[metric], axis)),
        partial(np.vecdot, axis=axis) if metric == "dot" else None,
        {"metric": metric, "axes": axis},
    )


def _points(draw: Draw, few: int, many: int) -> tuple[Operand, Operand]:
    dtype, width = draw.dtype(WIDE_FLOATS), draw.one_of(2, 3, 16, 50, 128, 768)
    queries, rows = draw.size(1, few), draw.size(32, many)
    if max(queries, 16) * rows * max(width, 32) > MAX_MULTIPLY_ADDS / 4:
        return _points(draw, few, many)
    return Operand(dtype, (queries, width)), Operand(dtype, (rows, width))


@recipe("cdist")
def cdist(draw: Draw) -> Call:
    metric = draw.one_of("euclidean", "euclidean", "cosine_distance", *POWERS)
    if draw.chance(0.25):
        dtype, batch, width = draw.dtype(WIDE_FLOATS), draw.size(4, 2000), draw.one_of(2, 3, 16, 50)
        stacks = [Operand(dtype, (batch, draw.size(2, 50), width)) for _ in range(2)]
        return Call(stacks, partial(_pairs, metric), None, {"metric": metric, "batch_axes": 0})
    x, y = _points(draw, 1024, 4096)
    named = {"manhattan": "cityblock", "cosine_distance": "cosine"}.get(metric, metric)
    others = {"SciPy": partial(scipy_distance.cdist, metric=named)}
    return Call([x, y], partial(_pairs, metric), None, {"metric": metric}, others)


@recipe("knn")
def knn(draw: Draw) -> Call:
    k, (x, y) = draw.size(1, 32), _points(draw, 512, 100_000)
    others = {"faiss": lambda x, y: np.sqrt(faiss.knn(x, y, k)[0])} if x.dtype == "f32" else {}
    return Call([x, y], lambda x, y: torch.cdist(x, y).topk(k, largest=False)[0], None, {"k": k}, others)


@recipe("radius_search")
def radius_search(draw: Draw) -> Call:
    x, y = (replace(each, dtype="f64") if draw.is_backward else each for each in _points(draw, 512, 20_000))
    # About one pair in a hundred is that near.
    radius = round(math.sqrt(2 * special.chdtri(x.shape[1], 0.99)), 2)

    def in_torch(x: torch.Tensor, y: torch.Tensor) -> Any:
        values = torch.cdist(x, y)
        return values[(values <= radius).nonzero(as_tuple=True)]

    # Rounding decides the pairs at the very radius, so only the nearest are compared.
    nearest = None if draw.is_backward else lambda values: values.sort()[0][:10].square().add(1)
    return Call([x, y], in_torch, None, {"radius": radius}, summary=nearest)
