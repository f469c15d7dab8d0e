"""Factorisations and solvers, of one large matrix and of many small ones. Every contender allocates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import linalg as scipy_linalg

import tensorops
from tensorops import ops

from ..arrays import TYPES, as_torch
from ..rows import Case, Contender, Group, Row, Size, Work

Function = Callable[..., Any]
# Of the largest element of the matrix, for each row or column that it has.
ULPS = 16


class Method(NamedTuple):
    """The residual takes the inputs and then the outputs, in double precision."""

    residual: Callable[..., torch.Tensor]
    torch: Function
    numpy: Function | None
    scipy: Function | None
    is_definite: bool = False


def _eigen_residual(x: torch.Tensor, values: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
    vectors = vectors / vectors.norm(dim=-2, keepdim=True)
    return x.to(vectors.dtype) @ vectors - vectors * values[..., None, :]


def _solve_residual(a: torch.Tensor, b: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return (a @ x - b) / x.abs().amax((-2, -1), keepdim=True)


def _scipy(name: str, **options: object) -> Function:
    return partial(getattr(scipy_linalg, name), check_finite=False, **options)


METHODS = {
    "cholesky": Method(
        lambda x, low: low @ low.mH - x,
        torch.linalg.cholesky,
        np.linalg.cholesky,
        _scipy("cholesky", lower=True),
        is_definite=True,
    ),
    "qr": Method(lambda x, q, r: q @ r - x, torch.linalg.qr, np.linalg.qr, _scipy("qr", mode="economic")),
    "lu": Method(lambda x, p, low, up: p.to(x.dtype) @ low @ up - x, torch.linalg.lu, None, _scipy("lu")),
    "svd": Method(
        lambda x, u, s, vh: u * s[..., None, :] @ vh - x, torch.linalg.svd, np.linalg.svd, _scipy("svd")
    ),
    "eigh": Method(
        _eigen_residual, torch.linalg.eigh, np.linalg.eigh, _scipy("eigh", driver="evd"), is_definite=True
    ),
    "eig": Method(_eigen_residual, torch.linalg.eig, np.linalg.eig, _scipy("eig")),
    "solve": Method(_solve_residual, torch.linalg.solve, np.linalg.solve, _scipy("solve")),
    "solve_triangular": Method(
        lambda a, b, x: _solve_residual(a.tril(), b, x),
        partial(torch.linalg.solve_triangular, upper=False),
        None,
        _scipy("solve_triangular", lower=True),
        is_definite=True,
    ),
    "inv": Method(
        lambda a, x: _solve_residual(a, torch.eye(a.shape[-1]), x),
        torch.linalg.inv,
        np.linalg.inv,
        _scipy("inv"),
    ),
    "slogdet": Method(
        lambda x, sign, log: sign * (log - torch.linalg.slogdet(x)[1]).exp() - torch.linalg.slogdet(x)[0],
        torch.linalg.slogdet,
        np.linalg.slogdet,
        None,
        is_definite=True,
    ),
}


def _widened(values: Sequence[Any]) -> list[torch.Tensor]:
    tensors = [as_torch(np.array(each) if isinstance(each, np.generic) else each) for each in values]
    return [each.to(torch.promote_types(each.dtype, torch.float64)) for each in tensors]


def _case(op: str, dtype: str, count: int, shape: Sequence[int], size: Size) -> Case:
    """`shape` has the matrix's extents, and then the columns of a right-hand side."""
    method = METHODS[op]
    batch = [size.scaled(count, 5)] if count > 1 else []
    rows, columns, *sides = (size.fixed(extent, min(extent, 37)) for extent in shape)
    x = torch.randn(*batch, rows, columns, dtype=TYPES[dtype])
    if method.is_definite:
        x = x @ x.mH / rows + torch.eye(rows)
    inputs = [x, *(torch.randn(*batch, rows, each, dtype=x.dtype) for each in sides)]
    arrays = [each.numpy() for each in inputs]
    peers: dict[str, Contender] = {"PyTorch": partial(method.torch, *inputs)}
    if method.numpy is not None:
        peers["NumPy"] = partial(method.numpy, *arrays)
    # For most of these SciPy goes through a batch in Python.
    if method.scipy is not None and (not batch or op in {"inv", "solve", "cholesky"}):
        peers["SciPy"] = partial(method.scipy, *arrays)
    allowed = ULPS * max(rows, columns) * torch.finfo(x.dtype).eps * float(x.abs().max())

    def judge(results: Any) -> float:
        outputs = results if isinstance(results, tuple) else [results]
        return float(method.residual(*_widened([*inputs, *outputs])).abs().max()) / allowed

    ours = partial(getattr(ops, op), *map(tensorops.from_dlpack, inputs))
    return Case(ours, peers, judge, Work(x.numel()))


def _row(op: str, dtype: str, count: int, *shape: int) -> Row:
    times = "\N{MULTIPLICATION SIGN}"
    batch = f"{count}{times}" if count > 1 else ""
    sides = f" by {shape[2]}" if len(shape) > 2 else ""
    return Row(
        f"{op} {dtype} {batch}{shape[0]}{times}{shape[1]}{sides}", partial(_case, op, dtype, count, shape)
    )


GROUP = Group(
    "Linear algebra",
    [
        _row("cholesky", "f32", 1, 2048, 2048),
        _row("lu", "f64", 1, 1024, 1024),
        _row("solve", "f64", 1, 1500, 1500, 1),
        _row("solve_triangular", "f32", 1, 1024, 1024, 512),
        _row("inv", "c64", 1, 700, 700),
        _row("qr", "f32", 1, 1024, 1024),
        _row("qr", "f64", 1, 20000, 64),
        _row("svd", "f32", 1, 512, 512),
        _row("eigh", "f64", 1, 768, 768),
        _row("eig", "f64", 1, 300, 300),
        _row("cholesky", "f64", 2000, 16, 16),
        _row("solve", "f32", 1000, 32, 32, 4),
        _row("inv", "f32", 20000, 4, 4),
        _row("slogdet", "f64", 10000, 6, 6),
        _row("qr", "f32", 2000, 16, 8),
        _row("svd", "f32", 5000, 3, 3),
        _row("eigh", "c64", 200, 32, 32),
        _row("eig", "f32", 1000, 8, 8),
    ],
)
