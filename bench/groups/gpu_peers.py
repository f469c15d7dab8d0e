"""The best ways to each distance on a GPU: PyTorch's, and CuPy's. Neither is allowed TF32."""

from functools import partial

import cupy
import torch

from ..arrays import as_numpy, writing
from . import torch_peers
from .torch_peers import Entries, Peers


def row_wise(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    peers = torch_peers.row_wise(metric, x, y)
    if x.dtype == torch.float32 and metric != "cosine_distance":
        a, b = as_numpy(x), as_numpy(y)
        peers["CuPy"] = lambda: (
            cupy.einsum("ij,ij->i", a, b) if metric == "dot" else cupy.linalg.norm(a - b, axis=1)
        )
    return peers


def _bit_hamming(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """As a product of signs, on the tensor cores. It is even and at most 4096, so float16 holds it."""
    a, b = (
        (each[..., None] >> torch.arange(8, dtype=torch.uint8) & 1).flatten(1).half() * 2 - 1
        for each in (x, y)
    )
    return torch.mm(a, b.T).float().mul_(-0.5).add_(a.shape[1] / 2)


def _jaccard(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    apart = torch.cdist(x, y, 1.0)
    return apart.div_((apart + x.sum(1)[:, None]).add_(y.sum(1))).mul_(2)


def _matrices(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Entries:
    yield from torch_peers.matrices(metric, x, y, out)
    if metric == "dot" and x.dtype == torch.float32:
        yield "CuPy matmul", writing(out, partial(cupy.matmul, as_numpy(x), as_numpy(y).T, out=as_numpy(out)))


def all_pairs(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    if metric == "mismatches":
        return torch_peers.mismatches(x, y, out)
    if metric == "bit_hamming":
        return {"PyTorch mm of signs": partial(_bit_hamming, x, y)}
    if metric == "jaccard":
        return {"PyTorch, from cdist": partial(_jaccard, x, y)}
    return dict(_matrices(metric, x, y, out))


def knn(metric: str, queries: torch.Tensor, base: torch.Tensor, k: int) -> Peers:
    scores = torch.empty(len(queries), len(base))
    return torch_peers.best_of(metric, dict(_matrices(metric, queries, base, scores)), k)
