"""PyTorch's best ways to each distance, on any device.

Every contender starts from the same vectors, so converting, packing and taking norms are timed.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from ..arrays import writing
from ..rows import Contender

MINKOWSKI_P = 3.0
MISMATCH_EPS = 1e-5
SIMILARITIES = ("dot", "cosine_similarity")
# These follow from dot products.
BY_PRODUCTS = ("dot", "euclidean", "sqeuclidean", "cosine_similarity", "cosine_distance")

TORCH_POWERS = {
    "manhattan": 1.0,
    "euclidean": 2.0,
    "chebyshev": float("inf"),
    "minkowski": MINKOWSKI_P,
    "hamming": 0.0,
}

Peers = dict[str, Contender]
Entries = Iterator[tuple[str, Contender]]


def _norms(x: torch.Tensor) -> torch.Tensor:
    norms: torch.Tensor = torch.linalg.vector_norm(x, dim=-1)
    return norms


def _is_half(x: torch.Tensor) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def _torch_rows(metric: str, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if metric == "euclidean":
        return _norms(x - y)
    dots = torch.bmm(x[:, None, :], y[:, :, None]).view(-1)
    return dots if metric == "dot" else 1 - dots / (_norms(x) * _norms(y))


def row_wise(metric: str, x: torch.Tensor, y: torch.Tensor) -> Peers:
    builtins: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
        "dot": torch.linalg.vecdot,
        "euclidean": partial(torch.pairwise_distance, eps=0),
        "cosine_distance": lambda a, b: 1 - torch.cosine_similarity(a, b),
    }
    peers: Peers = {}
    for name, call in (("PyTorch", builtins[metric]), ("PyTorch by parts", partial(_torch_rows, metric))):
        peers[name] = partial(lambda call: call(x.float(), y.float()), call)
        if _is_half(x):
            peers[f"{name}, 16-bit result"] = partial(call, x, y)
    return peers


def _from_products(metric: str, products: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Turns the dot products of all pairs into the metric, in place."""
    if metric.startswith("cosine"):
        products.div_(_norms(x)[:, None]).div_(_norms(y))
        return (
            products
            if metric == "cosine_similarity"
            else torch.sub(products.new_ones(()), products, out=products)
        )
    if metric != "dot":
        torch.add(_norms(y).square_(), products, alpha=-2, out=products).add_(
            _norms(x).square_()[:, None]
        ).clamp_(min=0)
    return products.sqrt_() if metric == "euclidean" else products


def _by_products(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Entries:
    def through(target: torch.Tensor) -> torch.Tensor:
        a, b = x.to(target.dtype), y.to(target.dtype)
        return _from_products(metric, torch.mm(a, b.T, out=target), a, b)

    def integer_product() -> torch.Tensor:
        products = torch._int_mm(x, y.T)
        return (
            products if metric == "dot" else _from_products(metric, out.copy_(products), x.float(), y.float())
        )

    yield "PyTorch mm", partial(through, out)
    if metric == "euclidean":
        yield (
            "PyTorch cdist by mm",
            lambda: torch.cdist(x.float(), y.float(), compute_mode="use_mm_for_euclid_dist"),
        )
    if metric == "euclidean" and x.dtype == torch.float32:
        yield "PyTorch mm in float64", partial(through, torch.empty_like(out, dtype=torch.float64))
    # Its float16 product takes minutes on most processors.
    if x.dtype == torch.bfloat16 or (x.dtype == torch.float16 and x.is_cuda):
        yield "PyTorch mm, 16-bit result", partial(through, torch.empty_like(out, dtype=x.dtype))
    # On a GPU it takes only some shapes.
    if x.dtype == torch.int8 and (not x.is_cuda or (len(x) > 16 and len(y) % 8 == x.shape[1] % 8 == 0)):
        yield "PyTorch _int_mm", integer_product


def _torch_direct(metric: str, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    matrix = torch.cdist(x.float(), y.float(), TORCH_POWERS[metric], "donot_use_mm_for_euclid_dist")
    return matrix.div_(x.shape[1]) if metric == "hamming" else matrix


def matrices(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Entries:
    if metric in BY_PRODUCTS:
        yield from _by_products(metric, x, y, out)
    if metric in TORCH_POWERS:
        yield "PyTorch cdist, direct", partial(_torch_direct, metric, x, y)


def mismatches(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    """No peer has this metric, so they take one row of x at a time."""

    def with_torch() -> None:
        scratch = torch.empty_like(y)
        for row, target in zip(x, out, strict=True):
            torch.sum(torch.sub(y, row, out=scratch).abs_().gt_(MISMATCH_EPS), -1, out=target)

    return {"PyTorch, row by row": writing(out, with_torch)}


def best_of(metric: str, whole_matrices: Mapping[str, Contender], k: int) -> Peers:
    def pick(matrix: Contender) -> Any:
        return torch.as_tensor(matrix()).topk(k, largest=metric in SIMILARITIES)

    return {name: partial(pick, matrix) for name, matrix in whole_matrices.items()}
