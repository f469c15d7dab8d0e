"""Chains of elementwise ops, compiled, against the same ops one by one in PyTorch."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

import tensorops
from tensorops import Tensor, ops

from ..arrays import as_numpy, exactly, random, within, writing
from ..rows import THREADS, Case, Contender, Group, Judge, Row, Size
from .cases import TOLERANCE, work_of
from .general import SUM_TOLERANCE

NUMEXPR, INDUCTOR = "numexpr", "torch.compile"
Out = torch.Tensor | None


def _matrices(size: Size, count: int) -> list[torch.Tensor]:
    return [random("f32", size.scaled(4096, 131), size.fixed(4096, 257)) for _ in range(count)]


def _numexpr(formula: str, out: torch.Tensor, **operands: torch.Tensor | float) -> Contender:
    """Numbers come as operands, since one in the formula would make it compute in float64."""
    numexpr = import_module("numexpr")
    numexpr.set_num_threads(THREADS)
    names = {
        name: np.float32(v) if isinstance(v, float | int) else as_numpy(v) for name, v in operands.items()
    }
    return writing(out, partial(numexpr.evaluate, formula, names, out=as_numpy(out), casting="unsafe"))


def _case(
    ours: Callable[..., Tensor],
    eager: Callable[..., torch.Tensor],
    numexpr: Contender,
    inputs: list[torch.Tensor],
    out: torch.Tensor,
    judge: Judge,
) -> Case:
    compiled = tensorops.compile(ours)
    tensors, target = [tensorops.from_dlpack(each) for each in inputs], tensorops.from_dlpack(out)
    # All rows share the code of this lambda, and PyTorch compiles one piece of code only a few times.
    torch.compiler.reset()
    inductor = torch.compile(lambda out, *inputs: out.copy_(eager(*inputs)), fullgraph=True, dynamic=False)
    bystanders: Mapping[str, Contender] = {NUMEXPR: numexpr, INDUCTOR: partial(inductor, out, *inputs)}
    peers = {"PyTorch": partial(eager, *inputs, out=out)}
    return Case(
        partial(compiled, *tensors, out=target), peers, judge, work_of(inputs, [out]), [out], bystanders
    )


def _cast(x: torch.Tensor, dtype: torch.dtype, out: Out) -> torch.Tensor:
    return x.to(dtype) if out is None else out.copy_(x)


def moving_average(size: Size) -> Case:
    def ours(mean: Tensor, g: Tensor) -> Any:
        return ops.add(ops.multiply(mean, 0.99), ops.multiply(ops.square(g), 0.01))

    def eager(mean: torch.Tensor, g: torch.Tensor, out: Out = None) -> torch.Tensor:
        return torch.add(mean * 0.99, g.square() * 0.01, out=out)

    mean, g = _matrices(size, 2)
    out = torch.empty_like(g)
    judge = within(eager(mean.double(), g.double()), TOLERANCE * eager(mean.abs(), g))
    numexpr = _numexpr("mean * a + g * g * b", out, mean=mean, g=g, a=0.99, b=0.01)
    return _case(ours, eager, numexpr, [mean, g], out, judge)


def normalise(size: Size) -> Case:
    def ours(x: Tensor, mean: Tensor, scale: Tensor, bias: Tensor) -> Any:
        return ops.relu(ops.add(ops.multiply(ops.subtract(x, mean), scale), bias))

    def eager(x: Any, mean: Any, scale: Any, bias: Any, out: Out = None) -> torch.Tensor:
        return torch.clamp_min((x - mean) * scale + bias, 0, out=out)

    (x,) = _matrices(size, 1)
    mean, scale, bias = random("f32", 3, x.shape[1])
    out = torch.empty_like(x)
    allowed = TOLERANCE * eager(x.abs(), -mean.abs(), scale.abs(), bias.abs())
    judge = within(eager(x.double(), mean, scale, bias), allowed)
    formula = "maximum((x - mean) * scale + bias, zero)"
    numexpr = _numexpr(formula, out, x=x, mean=mean, scale=scale, bias=bias, zero=0)
    return _case(ours, eager, numexpr, [x, mean, scale, bias], out, judge)


def gate(size: Size) -> Case:
    def ours(x: Tensor, y: Tensor) -> Any:
        return ops.multiply(ops.multiply(x, ops.sigmoid(ops.multiply(x, 1.702))), y)

    def eager(x: torch.Tensor, y: torch.Tensor, out: Out = None) -> torch.Tensor:
        return torch.mul(x * torch.sigmoid(x * 1.702), y, out=out)

    x, y = _matrices(size, 2)
    out, expected = torch.empty_like(x), eager(x.double(), y.double())
    # The sigmoid's tail magnifies the rounding of its argument by the argument's size.
    judge = within(expected, TOLERANCE * expected.abs() * (2 + x.abs()))
    numexpr = _numexpr("x / (one + exp(x * k)) * y", out, x=x, y=y, k=-1.702, one=1)
    return _case(ours, eager, numexpr, [x, y], out, judge)


def pinball(size: Size) -> Case:
    def ours(x: Tensor, y: Tensor) -> Any:
        d = ops.subtract(x, y)
        return ops.where(ops.greater(d, 0), ops.multiply(d, 0.9), ops.multiply(d, -0.1))

    def eager(x: torch.Tensor, y: torch.Tensor, out: Out = None) -> torch.Tensor:
        d = x - y
        return torch.where(d > 0, d * 0.9, d * -0.1, out=out)

    x, y = _matrices(size, 2)
    out, expected = torch.empty_like(x), eager(x.double(), y.double())
    numexpr = _numexpr("(x - y) * where(x > y, a, b)", out, x=x, y=y, a=0.9, b=-0.1)
    return _case(ours, eager, numexpr, [x, y], out, within(expected, TOLERANCE * expected))


def quantise(size: Size) -> Case:
    def ours(x: Tensor, scale: Tensor) -> Any:
        level = ops.add(ops.round(ops.divide(x, scale)), 128)
        return ops.cast(ops.clip(level, 0, 255), dtype="uint8")

    def eager(x: torch.Tensor, scale: torch.Tensor, out: Out = None) -> torch.Tensor:
        return _cast(((x / scale).round() + 128).clamp(0, 255), torch.uint8, out)

    (x,) = _matrices(size, 1)
    scale = 0.02 + 0.01 * torch.rand(len(x), 1)
    out = torch.empty_like(x, dtype=torch.uint8)
    formula = "minimum(maximum(round(x / scale) + middle, low), high)"
    numexpr = _numexpr(formula, out, x=x, scale=scale, middle=128, low=0, high=255)
    return _case(ours, eager, numexpr, [x, scale], out, exactly(eager(x, scale)))


def images(size: Size) -> Case:
    def ours(x: Tensor, mean: Tensor, std: Tensor) -> Any:
        unit = ops.multiply(ops.cast(x, dtype="float32"), 1 / 255)
        return ops.cast(ops.divide(ops.subtract(unit, mean), std), dtype="float16")

    def eager(x: torch.Tensor, mean: torch.Tensor, std: torch.Tensor, out: Out = None) -> torch.Tensor:
        return _cast((x.float() * (1 / 255) - mean) / std, torch.float16, out)

    side = size.fixed(224, 37)
    x = random("u8", size.scaled(112, 5), 3, side, side)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)
    out, expected = torch.empty_like(x, dtype=torch.float16), (x.double() / 255 - mean) / std
    judge = within(expected, 2.0**-11 * expected.abs() + TOLERANCE / std)
    numexpr = _numexpr("(x * k - mean) / std", out, x=x, k=1 / 255, mean=mean, std=std)
    return _case(ours, eager, numexpr, [x, mean, std], out, judge)


def _numexpr_then(
    reduce: Callable[[Any], object], formula: str, terms: torch.Tensor, out: torch.Tensor, **operands: Any
) -> Contender:
    """numexpr's own reductions take one thread and are slower than this, which its users write instead."""
    evaluate, array = _numexpr(formula, terms, **operands), as_numpy(terms)
    return writing(out, lambda: (evaluate(), reduce(array)))


def weighted_error(size: Size) -> Case:
    def ours(x: Tensor, y: Tensor, w: Tensor) -> Any:
        return ops.sum(ops.multiply(ops.square(ops.subtract(x, y)), w), axes=1)

    def eager(x: torch.Tensor, y: torch.Tensor, w: torch.Tensor, out: Out = None) -> torch.Tensor:
        return torch.sum((x - y).square() * w, 1, out=out)

    x, y = _matrices(size, 2)
    w, out = torch.rand(x.shape[1]), torch.empty(len(x))
    expected = eager(x.double(), y.double(), w)
    add_up = partial(np.sum, axis=1, out=as_numpy(out))
    numexpr = _numexpr_then(add_up, "(x - y) ** 2 * w", torch.empty_like(x), out, x=x, y=y, w=w)
    return _case(ours, eager, numexpr, [x, y, w], out, within(expected, SUM_TOLERANCE * expected))


def outliers(size: Size) -> Case:
    def ours(x: Tensor, y: Tensor) -> Any:
        return ops.count_nonzero(ops.greater(ops.abs(ops.subtract(x, y)), 2))

    def eager(x: torch.Tensor, y: torch.Tensor, out: Out = None) -> torch.Tensor:
        return _cast(torch.count_nonzero((x - y).abs() > 2), torch.int64, out)

    x, y = _matrices(size, 2)
    out, far = torch.empty((), dtype=torch.int64), torch.empty_like(x, dtype=torch.bool)
    numexpr = _numexpr_then(
        lambda a: out.fill_(int(np.count_nonzero(a))), "abs(x - y) > t", far, out, x=x, y=y, t=2
    )
    return _case(ours, eager, numexpr, [x, y], out, exactly(eager(x, y)))


GROUP = Group(
    "Fused chains",
    [
        Row("moving average of squares, 4 ops", moving_average),
        Row("normalise columns and relu, 4 ops", normalise),
        Row("quick GELU gate, 4 ops", gate),
        Row("pinball loss by where, 5 ops", pinball),
        Row("quantise rows to u8, 5 ops", quantise),
        Row("u8 images to normalised f16, 5 ops", images),
        Row("weighted squared error by row, 4 ops", weighted_error),
        Row("count of outliers, 4 ops", outliers),
    ],
    columns=(NUMEXPR, INDUCTOR),
)
