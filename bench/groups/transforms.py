"""Casts, same-type unary ops, comparisons and the rotary ops."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import torch

from tensorops import ops

from ..arrays import (
    TYPES,
    array_library,
    as_numkong,
    exactly,
    on_gpu,
    random,
    unthreaded,
    within,
    writing,
)
from ..rows import Case, Group, Row, Size
from .cases import COUNTS, ODD_COUNT, TOLERANCE, forward_case, numpy_peers

CASTS = [
    ("f32", "f16"), ("f16", "f32"), ("f32", "bf16"), ("bf16", "f32"), ("f16", "bf16"),
    ("u8", "f32"), ("f32", "u8"), ("i32", "f32"), ("f32", "i32"), ("i32", "u8"),
]  # fmt: skip
UNARY = [
    ("abs", "f32"), ("sign", "f32"), ("floor", "f32"), ("square", "f32"), ("reciprocal", "f32"),
    ("negative", "i32"), ("square", "bf16"),
]  # fmt: skip
COMPARISONS = [("less", "f32"), ("equal", "f32"), ("less", "i64"), ("equal", "i64")]
TORCH_NAMES = {"equal": "eq"}


def _cast_case(x: torch.Tensor, target: str) -> Case:
    out = torch.empty(x.shape, dtype=TYPES[target])
    peers = {
        "PyTorch": lambda: out.copy_(x),
        **numpy_peers(lambda np, a, b: np.copyto(b, a, "unsafe"), x, out),
    }
    name = str(out.dtype).removeprefix("torch.")
    # NumKong rounds where a cast truncates.
    if not on_gpu() and (out.is_floating_point() or not x.is_floating_point()):
        numkong = import_module("numkong")
        peers |= unthreaded("NumKong", lambda a, b: numkong.astype(a, name, out=b), as_numkong, x, out)
    return forward_case(ops.cast, [x], out, peers, exactly(x.to(out.dtype)))


def cast(source: str, target: str, count: int, size: Size) -> Case:
    count = size.scaled(count, ODD_COUNT)
    # Values that the target holds, since the peers leave the rest undefined.
    x = (torch.rand(count) * 255 if target == "u8" or source == "u8" else torch.randn(count) * 100).to(
        TYPES[source]
    )
    return _cast_case(x, target)


def transposing_cast(size: Size) -> Case:
    return _cast_case(random("f32", size.fixed(4096, 131), size.scaled(4096, 257)).T, "f16")


def image_cast(size: Size) -> Case:
    images = random("u8", size.scaled(64, 3), size.fixed(224, 37), size.fixed(224, 53), 3)
    return _cast_case(images.permute(0, 3, 1, 2), "f32")


def _elementwise(name: str, inputs: Sequence[torch.Tensor]) -> Case:
    function, ufunc = getattr(torch, TORCH_NAMES.get(name, name)), getattr(array_library(), name)
    expected = function(*inputs)
    out = torch.empty_like(expected)
    peers = {
        "PyTorch": lambda: function(*inputs, out=out),
        **numpy_peers(lambda _, *arrays: ufunc(*arrays), *inputs, out),
    }
    if name == "square":
        peers["PyTorch mul"] = lambda: torch.mul(inputs[0], inputs[0], out=out)
    return forward_case(getattr(ops, name), inputs, out, peers, exactly(expected))


def unary(name: str, dtype: str, count: int, size: Size) -> Case:
    return _elementwise(name, [random(dtype, size.scaled(count, ODD_COUNT))])


def times_one_minus(count: int, size: Size) -> Case:
    x = random("f32", size.scaled(count, ODD_COUNT))
    out, one = torch.empty_like(x), torch.ones(1).expand_as(x)
    peers = {
        "PyTorch addcmul": lambda: torch.addcmul(x, x, x, value=-1, out=out),
        "PyTorch sigmoid_backward": lambda: torch.ops.aten.sigmoid_backward.grad_input(
            one, x, grad_input=out
        ),
        **numpy_peers(lambda np, a, b: np.multiply(a, np.subtract(1, a, out=b), out=b), x, out),
    }
    judge = within(x.double() * (1 - x.double()), TOLERANCE * (x.abs() + x * x))
    return forward_case(ops.times_one_minus, [x], out, peers, judge)


def comparison(name: str, dtype: str, count: int, size: Size) -> Case:
    x, y = (random(dtype, size.scaled(count, ODD_COUNT)) for _ in range(2))
    y[::3] = x[::3]
    return _elementwise(name, [x, y])


def broadcast_comparison(size: Size) -> Case:
    width = size.fixed(4096, 257)
    return _elementwise("greater", [random("bf16", size.scaled(4096, 131), width), random("bf16", width)])


def isclose(size: Size) -> Case:
    x = random("f32", size.scaled(4 << 20, ODD_COUNT))
    # Well inside or well outside the tolerance, so that rounding decides nothing.
    y = torch.where(torch.rand_like(x) < 0.5, x * (1 + 1e-6), x + 0.01)
    expected = torch.isclose(x.double(), y.double())
    out = torch.empty_like(expected)
    peers = {
        "PyTorch": lambda: torch.isclose(x, y),
        **numpy_peers(lambda np, a, b, c: np.copyto(c, np.isclose(a, b)), x, y, out),
    }
    return forward_case(ops.isclose, [x, y], out, peers, exactly(expected))


def _heads(size: Size) -> torch.Tensor:
    return random("f32", size.scaled(32, 3), size.fixed(2048, 37), size.fixed(128, 22))


def rotate_half(size: Size) -> Case:
    x = _heads(size)
    out, half = torch.empty_like(x), x.shape[-1] // 2
    low, high = x[..., :half], x[..., half:]

    def in_two_steps(library: Any, source: Any, target: Any) -> None:
        library.negative(source[..., half:], out=target[..., :half])
        target[..., half:] = source[..., :half]

    peers = {
        "PyTorch cat": lambda: torch.cat((-high, low), -1, out=out),
        "PyTorch halves": writing(out, partial(in_two_steps, torch, x, out)),
        **numpy_peers(in_two_steps, x, out),
    }
    return forward_case(ops.rotate_half, [x], out, peers, exactly(torch.cat((-high, low), -1)), negate=True)


def rope(with_tables: bool, size: Size) -> Case:
    """The peers always get their tables for nothing."""
    x = _heads(size)
    out, half = torch.empty_like(x), x.shape[-1] // 2
    positions = torch.arange(x.shape[1])
    angles = positions[:, None] * 10000.0 ** (-torch.arange(half, dtype=torch.float64) / half)
    cos, sin = angles.cos().float(), angles.sin().float()
    wide_cos, wide_sin = cos.repeat(1, 2), sin.repeat(1, 2)
    (a, b), (low, high) = x.chunk(2, -1), out.chunk(2, -1)

    def by_halves() -> None:
        torch.mul(x, wide_cos, out=out)
        low.addcmul_(b, sin, value=-1)
        high.addcmul_(a, sin)

    peers = {
        "PyTorch, as in Transformers": lambda: torch.add(
            x * wide_cos, torch.cat((-b, a), -1) * wide_sin, out=out
        ),
        "PyTorch halves": writing(out, by_halves),
    }
    expected = torch.cat((a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()), -1)
    judge = within(expected, TOLERANCE * (a.abs() + b.abs()).repeat(1, 1, 2))
    return forward_case(ops.rope, [x, None, cos, sin] if with_tables else [x, positions], out, peers, judge)


def _rows_of(label: str, count: int) -> list[Row]:
    return [
        *(Row(f"cast {a} to {b}, {label}", partial(cast, a, b, count)) for a, b in CASTS),
        *(Row(f"{op} {dtype}, {label}", partial(unary, op, dtype, count)) for op, dtype in UNARY),
        Row(f"times_one_minus f32, {label}", partial(times_one_minus, count)),
        *(Row(f"{op} {dtype}, {label}", partial(comparison, op, dtype, count)) for op, dtype in COMPARISONS),
    ]


GROUP = Group(
    "Transforms",
    [
        *(row for label, count in COUNTS.items() for row in _rows_of(label, count)),
        Row("transposing cast f32 to f16, 4096x4096", transposing_cast),
        Row("cast u8 NHWC to f32 NCHW, 64x224x224x3", image_cast),
        Row("greater bf16, 4096x4096 with one row", broadcast_comparison),
        Row("isclose f32, 4M", isclose),
        Row("rotate_half f32, 32x2048x128", rotate_half),
        Row("rope f32 from tables, 32x2048x128", partial(rope, True)),
        Row("rope f32 from positions, 32x2048x128", partial(rope, False)),
    ],
)
