"""The recipes of the factorisations and solvers."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import linalg as scipy_linalg

from .operands import Draw, Operand
from .recipes import Call, Function, recipe

TYPES = {"f32": 3, "f64": 2}


@dataclass(frozen=True)
class Conditioned(Operand):
    """Noise on a diagonal that outweighs it, so that pivots and signs do not depend on roundings."""

    is_symmetric: bool = False

    def _elements(self) -> torch.Tensor:
        x = super()._elements()
        x = (x + x.mT if self.is_symmetric else x) / (8 * math.sqrt(max(self.shape[-2:])))
        x.diagonal(0, -2, -1).add_(torch.linspace(1, 3, min(self.shape[-2:])))
        return x


def _matrices(draw: Draw, *, is_square: bool = True, is_symmetric: bool = False, most: int = 500) -> Operand:
    """One tiny or large matrix, or a batch of tiny or middling ones."""
    size = draw.size
    *batch, rows = draw.one_of(
        [size(2, 8)], [size(32, most)], [size(100, 4000), size(2, 8)], [size(4, 64), size(10, most / 8)]
    )
    others = [rows] if is_square else [rows, size(2, rows), size(rows, 2 * rows)]
    shape = (*batch, rows, draw.one_of(*others))
    # The gradient of an eigenvalue or a singular value loses digits as the gaps between those shrink.
    is_crowded = draw.is_backward and draw.op.startswith(("eig", "svd")) and rows > 8
    return Conditioned(
        "f64" if is_crowded else draw.dtype(TYPES), shape, draw.layout(shape), is_symmetric=is_symmetric
    )


def _part(function: Function, index: int, **options: object) -> Function:
    return lambda x: function(x, **options)[index]


@recipe("cholesky", "eigvalsh")
def hermitian(draw: Draw) -> Call:
    x = _matrices(draw, is_symmetric=True)
    return Call([x], getattr(torch.linalg, draw.op), getattr(np.linalg, draw.op))


@recipe("eigh")
def eigh(draw: Draw) -> Call:
    x = _matrices(draw, is_symmetric=True, most=300)
    return Call([x], _part(torch.linalg.eigh, 0), _part(np.linalg.eigh, 0))


@recipe("eig", "eigvals")
def eig(draw: Draw) -> Call:
    def peer(library: Any) -> Function:
        function: Function = library.eigvals if draw.op == "eigvals" else _part(library.eig, 0)
        return function

    return Call(
        [_matrices(draw, most=160)],
        peer(torch.linalg),
        peer(np.linalg),
        summary=None if draw.is_backward else lambda values: values.abs().sum(-1),
        has_free_order=True,
    )


@recipe("qr")
def qr(draw: Draw) -> Call:
    return Call([_matrices(draw, is_square=False)], _part(torch.linalg.qr, 0), _part(np.linalg.qr, 0))


@recipe("lu")
def lu(draw: Draw) -> Call:
    return Call([_matrices(draw, is_square=False)], _part(torch.linalg.lu, 2), output=2)


@recipe("svd")
def svd(draw: Draw) -> Call:
    options = {"full_matrices": False}
    peers = [_part(library.svd, 1, **options) for library in (torch.linalg, np.linalg)]
    return Call([_matrices(draw, is_square=False, most=300)], peers[0], peers[1], options, output=1)


@recipe("svdvals")
def svdvals(draw: Draw) -> Call:
    return Call([_matrices(draw, is_square=False, most=300)], torch.linalg.svdvals, np.linalg.svdvals)


@recipe("inv")
def inv(draw: Draw) -> Call:
    return Call([_matrices(draw)], torch.linalg.inv, np.linalg.inv)


@recipe("slogdet")
def slogdet(draw: Draw) -> Call:
    return Call([_matrices(draw)], _part(torch.linalg.slogdet, 1), _part(np.linalg.slogdet, 1), output=1)


@recipe("solve", "solve_triangular")
def solve(draw: Draw) -> Call:
    a = _matrices(draw)
    b = draw.shaped(a.dtype, *a.shape[:-1], draw.one_of(1, draw.size(2, 16), a.shape[-1]))
    if draw.op == "solve":
        return Call([a, b], torch.linalg.solve, np.linalg.solve)
    upper = draw.chance(0.5)
    by_scipy = partial(scipy_linalg.solve_triangular, lower=not upper, check_finite=False)
    return Call(
        [a, b],
        partial(torch.linalg.solve_triangular, upper=upper),
        attributes={"upper": upper},
        others={"SciPy": by_scipy} if len(a.shape) == 2 else {},
    )
