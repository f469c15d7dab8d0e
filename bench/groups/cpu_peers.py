"""The best ways to each distance on a CPU: PyTorch's, and those of NumPy, SciPy, faiss and NumKong."""

from functools import partial
from typing import Any

import faiss
import numkong
import numpy as np
import torch
from scipy.spatial import distance as scipy_distance

from ..arrays import as_numkong, as_numpy, as_torch, in_numpy, on_threads, unthreaded, writing
from ..rows import THREADS, Contender
from . import torch_peers
from .torch_peers import BY_PRODUCTS, MINKOWSKI_P, Entries, Peers

FAISS_METRICS = {
    "manhattan": faiss.METRIC_L1,
    "euclidean": faiss.METRIC_L2,
    "sqeuclidean": faiss.METRIC_L2,
    "chebyshev": faiss.METRIC_Linf,
    "minkowski": faiss.METRIC_Lp,
    "jaccard": faiss.METRIC_Jaccard,
}
SCIPY_METRICS = {
    "manhattan": "cityblock",
    "euclidean": "euclidean",
    "sqeuclidean": "sqeuclidean",
    "chebyshev": "chebyshev",
    "minkowski": "minkowski",
    "cosine_distance": "cosine",
    "hamming": "hamming",
}
NUMKONG_METRICS = {
    "dot": "dot",
    "euclidean": "euclidean",
    "sqeuclidean": "sqeuclidean",
    "cosine_distance": "angular",
}
NUMKONG_PACKED = {
    "dot": "dots_packed",
    "euclidean": "euclideans_packed",
    "cosine_distance": "angulars_packed",
}


def _float_array(x: torch.Tensor) -> Any:
    return x.float().numpy()


def _numpy_rows(metric: str, x: Any, y: Any, out: Any) -> None:
    if metric == "euclidean":
        difference = np.subtract(x, y, dtype=np.float32)
        np.sqrt(np.vecdot(difference, difference), out=out)
        return
    x, y = x.astype(np.float32, copy=False), y.astype(np.float32, copy=False)
    np.vecdot(x, y, out=out)
    if metric != "dot":
        np.subtract(1, out / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y)), out=out)


def row_wise(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    peers = torch_peers.row_wise(metric, x, y)
    if in_numpy(x):
        peers |= unthreaded("NumPy", partial(_numpy_rows, metric), as_numpy, x, y, out)
    function = getattr(numkong, NUMKONG_METRICS[metric])
    return peers | unthreaded("NumKong", lambda a, b, c: function(a, b, out=c), as_numkong, x, y, out)


def _numpy_pairs(metric: str, x: Any, y: Any, out: Any) -> Any:
    x, y = x.astype(np.float32, copy=False), y.astype(np.float32, copy=False)
    x_squares, y_squares = np.vecdot(x, x)[:, None], np.vecdot(y, y)
    if metric.startswith("cosine"):
        np.matmul(x / np.sqrt(x_squares), y.T, out=out)
        out /= np.sqrt(y_squares)
        return out if metric == "cosine_similarity" else np.subtract(1, out, out=out)
    np.matmul(-2 * x, y.T, out=out)
    out += x_squares
    out += y_squares
    np.maximum(out, 0, out=out)
    return np.sqrt(out, out=out) if metric == "euclidean" else out


def _by_numkong(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Entries:
    a, b = as_numkong(x), as_numkong(y)
    if metric in NUMKONG_METRICS:
        yield (
            "NumKong cdist",
            writing(
                out, partial(numkong.cdist, a, b, NUMKONG_METRICS[metric], threads=THREADS, out=out.numpy())
            ),
        )
    if metric in NUMKONG_PACKED and len(x) >= THREADS:
        function = getattr(numkong, NUMKONG_PACKED[metric])
        # It writes only its own choice of type.
        own_type = as_torch(function(as_numkong(x[:1]), numkong.dots_pack(as_numkong(y[:1])))).dtype
        target = torch.empty_like(out, dtype=own_type)

        def packed() -> Any:
            matrix = numkong.dots_pack(b)
            return on_threads(lambda rows, part: function(rows, matrix, out=part), as_numkong, x, target)()

        yield "NumKong packed, split", packed


def _faiss_pairs(metric: str, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    matrix = torch.from_numpy(
        faiss.pairwise_distances(_float_array(x), _float_array(y), FAISS_METRICS[metric], MINKOWSKI_P)
    )
    if metric == "jaccard":
        return torch.sub(torch.ones(()), matrix, out=matrix)
    roots = {"euclidean": 1 / 2, "minkowski": 1 / MINKOWSKI_P}
    return matrix.pow_(roots[metric]) if metric in roots else matrix


def _scipy_pairs(metric: str, x: torch.Tensor, y: torch.Tensor) -> Contender:
    keywords = {"p": MINKOWSKI_P} if metric == "minkowski" else {}
    target = torch.empty(len(x), len(y), dtype=torch.float64)

    def run() -> Any:
        cdist = partial(scipy_distance.cdist, XB=y.double().numpy(), metric=SCIPY_METRICS[metric], **keywords)
        return on_threads(lambda rows, part: cdist(rows, out=part), as_numpy, x.double(), target)()

    return run


def _bit_hamming(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    # faiss counts whole 64-bit words.
    a, b = (np.pad(each.numpy(), ((0, 0), (0, -x.shape[1] % 8))) for each in (x, y))
    counts = torch.empty_like(out, dtype=torch.int32)
    other = y.numpy()

    def with_faiss(rows: Any, part: Any) -> None:
        faiss.hammings(
            faiss.swig_ptr(rows), faiss.swig_ptr(b), len(rows), len(b), b.shape[1], faiss.swig_ptr(part)
        )

    def packed() -> Any:
        matrix = numkong.hammings_pack(other, dtype="uint1")
        on_threads(
            lambda rows, part: numkong.hammings_packed(rows, matrix, out=part),
            as_numkong,
            x,
            counts.view(torch.uint32),
        )()
        return counts

    return {
        **unthreaded("faiss", with_faiss, as_numpy, torch.from_numpy(a), counts),
        "NumKong cdist": writing(
            out,
            partial(
                numkong.cdist, x.numpy(), other, "hamming", dtype="uint1", threads=THREADS, out=out.numpy()
            ),
        ),
        "NumKong packed, split": packed,
    }


def _matrices(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Entries:
    yield from torch_peers.matrices(metric, x, y, out)
    if metric == "dot":
        yield "NumPy matmul", lambda: np.matmul(_float_array(x), _float_array(y).T, out=out.numpy())
    elif metric in BY_PRODUCTS and in_numpy(x):
        yield "NumPy matmul", partial(_numpy_pairs, metric, x.numpy(), y.numpy(), out.numpy())
    yield from _by_numkong(metric, x, y, out)


def all_pairs(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    if metric == "mismatches":
        return torch_peers.mismatches(x, y, out)
    if metric == "bit_hamming":
        return _bit_hamming(x, y, out)
    peers = dict(_matrices(metric, x, y, out))
    if metric in FAISS_METRICS:
        peers["faiss"] = partial(_faiss_pairs, metric, x, y)
    if metric in SCIPY_METRICS:
        peers["SciPy, split"] = _scipy_pairs(metric, x, y)
    return peers


def _faiss_knn(metric: str, queries: torch.Tensor, base: torch.Tensor, k: int) -> tuple[Any, Any]:
    a, b = _float_array(queries), _float_array(base)
    if metric == "cosine_distance":
        a, b = a.copy(), b.copy()
        faiss.normalize_L2(a)
        faiss.normalize_L2(b)
    values, found = faiss.knn(
        a, b, k, faiss.METRIC_L2 if metric == "euclidean" else faiss.METRIC_INNER_PRODUCT
    )
    return np.sqrt(values) if metric == "euclidean" else values if metric == "dot" else 1 - values, found


def _faiss_knn_direct(metric: str, queries: torch.Tensor, base: torch.Tensor, k: int) -> tuple[Any, Any]:
    usual = faiss.cvar.distance_compute_blas_threshold
    faiss.cvar.distance_compute_blas_threshold = 2**31 - 1
    try:
        return _faiss_knn(metric, queries, base, k)
    finally:
        faiss.cvar.distance_compute_blas_threshold = usual


def _numkong_one_query(metric: str, query: torch.Tensor, base: torch.Tensor, out: torch.Tensor) -> Contender:
    function, vector = getattr(numkong, NUMKONG_METRICS[metric]), as_numkong(query[0])
    return writing(
        out, on_threads(lambda rows, part: function(rows, vector, out=part), as_numkong, base, out[0])
    )


def knn(metric: str, queries: torch.Tensor, base: torch.Tensor, k: int) -> Peers:
    """All but faiss make the whole matrix, and PyTorch's topk picks from it."""
    scores = torch.empty(len(queries), len(base))
    matrices = dict(_matrices(metric, queries, base, scores))
    if len(queries) == 1:
        matrices["NumKong, split"] = _numkong_one_query(metric, queries, base, scores)

    peers = torch_peers.best_of(metric, matrices, k)
    peers["faiss"] = partial(_faiss_knn, metric, queries, base, k)
    if len(queries) > 1 and metric == "euclidean" and base.dtype == torch.float32:
        peers["faiss, direct"] = partial(_faiss_knn_direct, metric, queries, base, k)
    return peers
