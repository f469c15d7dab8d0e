"""The peers' best ways to each distance.

Every contender starts from the same vectors, so converting, packing and taking norms are timed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faiss
import numkong
import numpy as np
import torch
from scipy.spatial import distance as scipy_distance

from ..arrays import as_numkong, as_numpy, in_numpy, on_threads, unthreaded, writing
from ..rows import THREADS, Contender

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

Peers = dict[str, Contender]
Entries = Iterator[tuple[str, Contender]]


def _norms(x: torch.Tensor) -> torch.Tensor:
    norms: torch.Tensor = torch.linalg.vector_norm(x, dim=-1)
    return norms


def _is_half(x: torch.Tensor) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def _float_array(x: torch.Tensor) -> Any:
    return x.float().numpy()


def _torch_rows(metric: str, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if metric == "euclidean":
        return _norms(x - y)
    dots = torch.bmm(x[:, None, :], y[:, :, None]).view(-1)
    return dots if metric == "dot" else 1 - dots / (_norms(x) * _norms(y))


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
    if in_numpy(x):
        peers |= unthreaded("NumPy", partial(_numpy_rows, metric), as_numpy, x, y, out)
    function = getattr(numkong, NUMKONG_METRICS[metric])
    return peers | unthreaded("NumKong", lambda a, b, c: function(a, b, out=c), as_numkong, x, y, out)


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
    def through(multiply: Callable[..., object], target: torch.Tensor) -> torch.Tensor:
        a, b = x.to(target.dtype), y.to(target.dtype)
        multiply(a, b.T, out=target)
        return _from_products(metric, target, a, b)

    def numpy_product(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        np.matmul(a.numpy(), b.numpy(), out=out.numpy())

    def integer_product() -> torch.Tensor:
        products = torch._int_mm(x, y.T)
        return (
            products if metric == "dot" else _from_products(metric, out.copy_(products), x.float(), y.float())
        )

    yield "PyTorch mm", partial(through, torch.mm, out)
    if metric == "dot":
        yield "NumPy matmul", partial(through, numpy_product, out)
    elif in_numpy(x):
        yield "NumPy matmul", partial(_numpy_pairs, metric, x.numpy(), y.numpy(), out.numpy())
    if metric == "euclidean":
        yield (
            "PyTorch cdist by mm",
            lambda: torch.cdist(x.float(), y.float(), compute_mode="use_mm_for_euclid_dist"),
        )
    if metric == "euclidean" and x.dtype == torch.float32:
        yield "PyTorch mm in float64", partial(through, torch.mm, torch.empty_like(out, dtype=torch.float64))
    if x.dtype == torch.bfloat16:  # its float16 product takes minutes on most processors
        yield "PyTorch mm, 16-bit result", partial(through, torch.mm, torch.empty_like(out, dtype=x.dtype))
    if x.dtype == torch.int8:
        yield "PyTorch _int_mm", integer_product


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
        own_type = torch.from_dlpack(function(as_numkong(x[:1]), numkong.dots_pack(as_numkong(y[:1])))).dtype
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


def _torch_direct(metric: str, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    matrix = torch.cdist(x.float(), y.float(), TORCH_POWERS[metric], "donot_use_mm_for_euclid_dist")
    return matrix.div_(x.shape[1]) if metric == "hamming" else matrix


def _scipy_pairs(metric: str, x: torch.Tensor, y: torch.Tensor) -> Contender:
    keywords = {"p": MINKOWSKI_P} if metric == "minkowski" else {}
    target = torch.empty(len(x), len(y), dtype=torch.float64)

    def run() -> Any:
        cdist = partial(scipy_distance.cdist, XB=y.double().numpy(), metric=SCIPY_METRICS[metric], **keywords)
        return on_threads(lambda rows, part: cdist(rows, out=part), as_numpy, x.double(), target)()

    return run


def _mismatches(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    """No peer has this metric, so they take one row of x at a time."""

    def with_torch() -> None:
        scratch = torch.empty_like(y)
        for row, target in zip(x, out, strict=True):
            torch.sum(torch.sub(y, row, out=scratch).abs_().gt_(MISMATCH_EPS), -1, out=target)

    return {"PyTorch, row by row": writing(out, with_torch)}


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
    if metric in BY_PRODUCTS:
        yield from _by_products(metric, x, y, out)
    if metric in TORCH_POWERS:
        yield "PyTorch cdist, direct", partial(_torch_direct, metric, x, y)
    yield from _by_numkong(metric, x, y, out)


def all_pairs(metric: str, x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> Peers:
    if metric == "mismatches":
        return _mismatches(x, y, out)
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

    def best_of(matrix: Contender) -> Any:
        return torch.as_tensor(matrix()).topk(k, largest=metric in SIMILARITIES)

    peers: Peers = {name: partial(best_of, matrix) for name, matrix in matrices.items()}
    peers["faiss"] = partial(_faiss_knn, metric, queries, base, k)
    if len(queries) > 1 and metric == "euclidean" and base.dtype == torch.float32:
        peers["faiss, direct"] = partial(_faiss_knn_direct, metric, queries, base, k)
    return peers
