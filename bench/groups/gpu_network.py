"""The ops of networks, in the types and at the sizes that people run on a card."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from tensorops import ops

from ..arrays import exactly, random, within
from ..rows import Case, Group, Judge, Row, Size
from .cases import TOLERANCE, backward_case, forward_case
from .network import autograd

Function = Callable[..., torch.Tensor]
Tensors = Sequence[torch.Tensor]
Problem = tuple[Any, Function, Tensors, dict[str, object]]

# Terms cancel, so an element is judged beside the largest of its tensor.
TOLERANCES = {torch.float32: 32 * TOLERANCE, torch.float16: 2.0**-9, torch.bfloat16: 2.0**-6}


def _widened(tensors: Tensors) -> list[torch.Tensor]:
    return [
        each.to(torch.float64 if each.dtype == torch.float32 else torch.float32)
        if each.is_floating_point()
        else each
        for each in tensors
    ]


def _near(expected: torch.Tensor, dtype: torch.dtype) -> Judge:
    return within(expected, TOLERANCES[dtype] * expected.abs().max())


def forward(pose: Callable[[Size], Problem], size: Size) -> Case:
    op, function, inputs, attributes = pose(size)
    out = torch.empty_like(function(*inputs))
    judge = _near(function(*_widened(inputs)), out.dtype)
    return forward_case(op, inputs, out, {"PyTorch": lambda: function(*inputs)}, judge, **attributes)


def backward(pose: Callable[[Size], Problem], size: Size) -> Case:
    op, function, inputs, attributes = pose(size)
    result = function(*inputs)
    g, outs = torch.randn_like(result), [torch.empty_like(each) for each in inputs]
    judge = _near(autograd(function, _widened(inputs), *_widened([g]))(), g.dtype)
    given = {"grads": [g], "inputs": inputs, "outputs": [result]}
    return backward_case(op, given, outs, {"PyTorch": autograd(function, inputs, g)}, judge, **attributes)


def _shape(size: Size, *extents: int) -> list[int]:
    """The first extent scales. The odd shape keeps small extents, which carry meaning."""
    first, *rest = extents
    return [
        size.scaled(first, min(first, 5)),
        *(size.fixed(n, min(n, 37 + 2 * i)) for i, n in enumerate(rest)),
    ]


def linear(dtype: str, rows: int, width: int, outputs: int, size: Size) -> Problem:
    x = random(dtype, *_shape(size, rows, width))
    return ops.matmul, torch.matmul, [x, random(dtype, size.fixed(outputs, 67), x.shape[1]).T], {}


def stacks(dtype: str, size: Size) -> Problem:
    a = random(dtype, *_shape(size, 256, 512, 64))
    return ops.matmul, torch.matmul, [a, torch.randn_like(a).mT], {}


def attention(dtype: str, shape: Sequence[int], groups: int, keys: int, causal: bool, size: Size) -> Problem:
    batch, heads, queries, width = size.scaled(shape[0], 3), shape[1], *shape[2:]
    q = random(dtype, batch, heads, size.fixed(queries, min(queries, 131)), width)
    k, v = (random(dtype, batch, groups, size.fixed(keys, 131), width) for _ in range(2))
    function = partial(functional.scaled_dot_product_attention, is_causal=causal, enable_gqa=groups < heads)
    return ops.attention, function, [q, k, v], {"causal": causal}


def _images(dtype: str, shape: Sequence[int], size: Size) -> torch.Tensor:
    """16-bit images are channels-last, which is what tensor cores want."""
    x = random(dtype, *_shape(size, *shape))
    return x if dtype == "f32" else x.contiguous(memory_format=torch.channels_last)


def conv(
    dtype: str, shape: Sequence[int], outputs: int, kernel: int, stride: int, depthwise: bool, size: Size
) -> Problem:
    x = _images(dtype, shape, size)
    groups = x.shape[1] if depthwise else 1
    weight = random(
        dtype, groups if depthwise else size.fixed(outputs, 19), x.shape[1] // groups, kernel, kernel
    )
    if dtype != "f32":
        weight = weight.contiguous(memory_format=torch.channels_last)
    options = {"stride": stride, "padding": kernel // 2, "groups": groups}
    return ops.conv, partial(functional.conv2d, **options), [x, weight], {**options}


def norm(name: str, dtype: str, rows: int, width: int, size: Size) -> Problem:
    x = random(dtype, *_shape(size, rows, width))
    weight, bias = (random(dtype, x.shape[1]) for _ in range(2))
    problems: dict[str, tuple[Function, Tensors]] = {
        "softmax": (partial(torch.softmax, dim=-1), [x]),
        "layer_norm": (lambda x, *more: functional.layer_norm(x, x.shape[1:], *more), [x, weight, bias]),
        "rms_norm": (lambda x, weight: functional.rms_norm(x, x.shape[1:], weight), [x, weight]),
    }
    return getattr(ops, name), *problems[name], {}


def batch_norm(dtype: str, size: Size) -> Problem:
    x = _images(dtype, (64, 64, 112, 112), size)
    inputs = [x, *(random(dtype, x.shape[1]) for _ in range(2))]
    return (
        ops.batch_norm,
        lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
        inputs,
        {},
    )


def max_pool(size: Size) -> Problem:
    function = partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1)
    x = _images("f32", (64, 64, 112, 112), size)
    return ops.max_pool, function, [x], {"kernel": 3, "stride": 2, "padding": 1}


def cross_entropy(size: Size) -> Problem:
    x = random("f32", *_shape(size, 4096, 32000))
    return ops.cross_entropy, functional.cross_entropy, [x, torch.randint(x.shape[1], x.shape[:1])], {}


def running_sum(shape: Sequence[int], size: Size) -> Problem:
    x = random("f32", *_shape(size, *shape))
    return ops.cumulative_sum, partial(torch.cumsum, dim=-1), [x], {"axis": -1}


def embedding(size: Size) -> Problem:
    table = random("bf16", *_shape(size, 32000, 4096))
    tokens = torch.randint(len(table), (size.fixed(16384, 131),))
    return ops.take, lambda table, tokens: functional.embedding(tokens, table), [table, tokens], {"axis": 0}


def scatter_add(size: Size) -> Problem:
    x = random("f32", size.scaled(1 << 20, 131))
    values = random("f32", 4 * len(x))
    inputs = [x, torch.randint(len(x), values.shape), values]
    return ops.scatter_add, lambda x, *more: x.scatter_add(0, *more), inputs, {}


def argsort(shape: Sequence[int], size: Size) -> Case:
    x = random("f32", *_shape(size, *shape))
    function = partial(torch.argsort, x, stable=True)
    expected = function()
    return forward_case(
        ops.argsort, [x], torch.empty_like(expected), {"PyTorch": function}, exactly(expected)
    )


def topk(shape: Sequence[int], size: Size) -> Case:
    x = random("f32", *_shape(size, *shape))
    k = size.fixed(50, 5)
    expected = x.topk(k)
    outs = [torch.empty_like(each) for each in expected]
    judge = exactly(expected[0])
    return forward_case(ops.topk, [x], outs, {"PyTorch": lambda: x.topk(k)}, lambda r: judge(r[0]), k=k)


def _both(name: str, rest: str, pose: Callable[[Size], Problem]) -> list[Row]:
    return [
        Row(f"{name} {rest}", partial(forward, pose)),
        Row(f"{name} backward {rest}", partial(backward, pose)),
    ]


def _forward(name: str, pose: Callable[[Size], Problem]) -> Row:
    return Row(name, partial(forward, pose))


GROUP = Group(
    "Network ops",
    [
        *_both("matmul", "f32, 4096x4096x4096", partial(linear, "f32", 4096, 4096, 4096)),
        *_both("matmul", "bf16, 8192x4096x4096", partial(linear, "bf16", 8192, 4096, 4096)),
        _forward("matmul f16, 256 of 512x64x512", partial(stacks, "f16")),
        _forward("matmul bf16, 1x4096x14336", partial(linear, "bf16", 1, 4096, 14336)),
        _forward("matmul bf16, 16x4096x4096", partial(linear, "bf16", 16, 4096, 4096)),
        *_both(
            "causal attention",
            "bf16, 4x32x2048x128",
            partial(attention, "bf16", (4, 32, 2048, 128), 32, 2048, True),
        ),
        *_both(
            "attention", "f16, 32x12x512x64", partial(attention, "f16", (32, 12, 512, 64), 12, 512, False)
        ),
        *_both(
            "causal attention", "f32, 4x8x1024x64", partial(attention, "f32", (4, 8, 1024, 64), 8, 1024, True)
        ),
        _forward(
            "attention bf16, 8x32x1x128 on 8x4096 keys",
            partial(attention, "bf16", (8, 32, 1, 128), 8, 4096, False),
        ),
        *_both("3x3 conv", "f32, 32x64x56x56", partial(conv, "f32", (32, 64, 56, 56), 64, 3, 1, False)),
        *_both(
            "3x3 conv", "bf16, 128x128x28x28", partial(conv, "bf16", (128, 128, 28, 28), 128, 3, 1, False)
        ),
        _forward("1x1 conv f16, 128x256x56x56", partial(conv, "f16", (128, 256, 56, 56), 64, 1, 1, False)),
        *_both(
            "7x7 conv by 2", "f16, 64x3x224x224", partial(conv, "f16", (64, 3, 224, 224), 64, 7, 2, False)
        ),
        _forward("depthwise conv f16, 64x144x56x56", partial(conv, "f16", (64, 144, 56, 56), 0, 3, 1, True)),
        *(
            row
            for name in ("softmax", "layer_norm", "rms_norm")
            for dtype, rows, width in (("f32", 32768, 1024), ("bf16", 16384, 4096))
            for row in _both(name, f"{dtype}, {rows}x{width}", partial(norm, name, dtype, rows, width))
        ),
        _forward("softmax f32, 1024x50257", partial(norm, "softmax", "f32", 1024, 50257)),
        _forward("softmax f16, 262144x128", partial(norm, "softmax", "f16", 262144, 128)),
        *_both("batch_norm", "f32, 64x64x112x112", partial(batch_norm, "f32")),
        _forward("batch_norm bf16, 64x64x112x112", partial(batch_norm, "bf16")),
        *_both("max_pool", "f32, 64x64x112x112", max_pool),
        _forward("cross_entropy f32, 4096x32000", cross_entropy),
        _forward("take bf16, 16384 of 32000x4096", embedding),
        _forward("scatter_add f32, 4M into 1M", scatter_add),
        _forward("cumulative_sum f32, 32M", partial(running_sum, (32 << 20,))),
        _forward("cumulative_sum f32, 8192x4096", partial(running_sum, (8192, 4096))),
        Row("argsort f32, 16M", partial(argsort, (16 << 20,))),
        Row("argsort f32, 8192x1024", partial(argsort, (8192, 1024))),
        Row("topk f32, 50 of 256x128256", partial(topk, (256, 128256))),
    ],
)
