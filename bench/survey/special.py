"""The recipes of the special functions, and of the ops that draw random integers."""

import numpy as np
import torch
from scipy import special

from .operands import WIDE_FLOATS, Draw, Operand
from .recipes import Call, recipe

# The range of the operand, and SciPy's function.
UNARY = {
    "lgamma": ((0.05, 20), special.gammaln),
    "digamma": ((0.05, 20), special.digamma),
    "erfinv": ((-0.98, 0.98), special.erfinv),
}


@recipe(*UNARY)
def unary(draw: Draw) -> Call:
    values, in_scipy = UNARY[draw.op]
    x = draw.operand(most=1 << 20).within(*values)
    return Call([x], getattr(torch, draw.op), in_scipy if x.dtype in WIDE_FLOATS else None)


@recipe("igamma", "igammac")
def incomplete_gamma(draw: Draw) -> Call:
    x = draw.operand(WIDE_FLOATS, most=1 << 18).within(0.25, draw.one_of(4, 15))
    # PyTorch has no gradient by a.
    a = draw.partner(x).within(0.5, draw.one_of(4, 15)).without_gradient()
    return Call(
        [a, x], getattr(torch, draw.op), special.gammainc if draw.op == "igamma" else special.gammaincc
    )


@recipe("nextafter")
def next_after(draw: Draw) -> Call:
    # Rounding could make two 16-bit floats equal, and PyTorch passes no gradient then.
    x = draw.operand().within(0.25, 9)
    y = draw.partner(x).within(*draw.one_of((-9, 0), (10, 20))).without_gradient()
    return Call([x, y], torch.nextafter, np.nextafter if x.dtype in WIDE_FLOATS else None)


@recipe("random_integers")
def random_integers(draw: Draw) -> Call:
    count, high, generator = draw.size(4096, 1 << 20), draw.size(2, 1 << 30), np.random.default_rng(0)
    return Call(
        [0, high],
        lambda low, high: torch.randint(low, high, (count,)),
        lambda low, high: generator.integers(low, high, count),
        {"shape": (count,), "seed": 1},
        summary=lambda drawn: ((drawn.double().mean() + 0.5) * 8 / high).round(),
    )


@recipe("random_permutation")
def random_permutation(draw: Draw) -> Call:
    n, generator = draw.size(16, 1 << 21), np.random.default_rng(0)
    return Call(
        [],
        lambda: torch.randperm(n),
        lambda: generator.permutation(n),
        {"n": n, "seed": 1},
        summary=torch.msort,
    )


@recipe("multinomial")
def multinomial(draw: Draw) -> Call:
    classes, replacement = draw.size(10, 100_000), draw.chance(0.5)
    rows = draw.size(1, max(2, 500_000 // classes))
    samples = (
        draw.size(1, max(1, 100_000 // rows)) if replacement else draw.one_of(1, draw.size(2, classes // 4))
    )
    return Call(
        [Operand(draw.dtype(WIDE_FLOATS), (rows, classes), values=(0.01, 1))],
        lambda weights: torch.multinomial(weights, samples, replacement),
        None,
        {"num_samples": samples, "replacement": replacement, "seed": 1},
        summary=lambda drawn: ((drawn >= 0) & (drawn < classes)).sum(-1),
    )
