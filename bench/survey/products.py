"""The recipes of einsum and grouped_matmul."""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from .layers import MAX_MULTIPLY_ADDS, PRODUCT_TYPES
from .operands import Draw, Operand
from .recipes import Call, recipe

EQUATIONS = (
    "ij,jk->ik",
    "bij,bjk->bik",
    "bqhd,bkhd->bhqk",
    "bhqk,bkhd->bqhd",
    "btd,dhe->bthe",
    "bchw,bdhw->bcd",
    "abcd,cedf->abef",
    "ij,ij->i",
    "bi,bj->bij",
    "bii->b",
    "bi,oij,bj->bo",
    "ij,jk,kl->il",
    "ijk,ai,bj,ck->abc",
)


@recipe("einsum")
def einsum(draw: Draw) -> Call:
    equation, dtype = draw.one_of(*EQUATIONS), draw.dtype(PRODUCT_TYPES)
    labels = sorted(filter(str.isalpha, set(equation)))
    # No operand and no result is to have more than a few million elements.
    widest = max(map(len, equation.replace("->", ",").split(",")))
    most = min(MAX_MULTIPLY_ADDS ** (1 / len(labels)), 2 ** (22 / widest))
    low, high = draw.one_of((2, 6), (2, most), (most / 4, most), (most / 4, most))
    extents = {label: draw.size(low, high) for label in labels}
    terms = equation.split("->")[0].split(",")
    return Call(
        [draw.shaped(dtype, *(extents[label] for label in term)) for term in terms],
        partial(torch.einsum, equation),
        partial(np.einsum, equation, optimize=math.prod(extents.values()) > 1 << 16),
        {"equation": equation},
    )


@dataclass(frozen=True)
class Offsets(Operand):
    """Where groups of random sizes end."""

    rows: int = 0

    def make(self) -> torch.Tensor:
        (groups,) = self.shape
        return torch.bincount(torch.randint(groups, (self.rows,)), minlength=groups).cumsum(0).int()


def _each_group(a: torch.Tensor, b: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    """PyTorch's own op takes no float64, and only rows of whole 16 bytes."""
    if a.dtype != torch.float64 and all(
        1 in x.stride()[-2:] and all(n == 1 or n % 8 == 0 for n in x.stride()) for x in (a, b)
    ):
        return torch._grouped_mm(a, b, offsets)
    spans = itertools.pairwise([0, *offsets.tolist()])
    return torch.cat([a[start:end] @ matrix for (start, end), matrix in zip(spans, b.unbind(), strict=True)])


@recipe("grouped_matmul")
def grouped_matmul(draw: Draw) -> Call:
    dtype, groups = draw.dtype(PRODUCT_TYPES), draw.size(2, 64)
    most = math.sqrt((4 << 20) / groups) / 8
    inner, columns = 8 * draw.size(2, most), 8 * draw.size(2, most)
    rows = draw.size(2, min(4096, MAX_MULTIPLY_ADDS / (inner * columns)))
    a, b = draw.shaped(dtype, rows, inner), draw.shaped(dtype, groups, inner, columns)
    return Call([a, b, Offsets("i32", (groups,), rows=rows)], _each_group)
