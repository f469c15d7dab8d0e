"""Row-wise distances, all pairs and nearest neighbours."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

import tensorops
from tensorops import ops

from ..arrays import as_torch, error_ratio, on_gpu, random
from ..rows import PEER_ALLOWANCE, Case, Contender, Group, Row, Size, Work
from .torch_peers import MINKOWSKI_P, MISMATCH_EPS, SIMILARITIES

WIDTH, ODD_WIDTH, K, LARGE_K = 384, 131, 10, 10_000
TOLERANCE = 1e-5
OTHER_DATA = ["f16", "bf16", "i8", "clustered f32"]
CLUSTERS, SPREAD = 16, 0.01
# The references are slow, so at full size they cover about this many pairs, spread over the result.
CHECKED_PAIRS = 100_000
BITS = torch.tensor([value.bit_count() for value in range(256)], dtype=torch.float64)


def _peers() -> ModuleType:
    """Imported late, since a machine has the peers of only one kind of device."""
    return import_module(".gpu_peers" if on_gpu() else ".cpu_peers", __package__)


def _cosine(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x * y).sum(-1) / ((x * x).sum(-1) * (y * y).sum(-1)).sqrt()


# Each metric by its definition, for float64 operands.
DEFINITIONS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "dot": lambda x, y: (x * y).sum(-1),
    "manhattan": lambda x, y: (x - y).abs().sum(-1),
    "euclidean": lambda x, y: (x - y).square().sum(-1).sqrt(),
    "sqeuclidean": lambda x, y: (x - y).square().sum(-1),
    "chebyshev": lambda x, y: (x - y).abs().amax(-1),
    "minkowski": lambda x, y: (x - y).abs().pow(MINKOWSKI_P).sum(-1).pow(1 / MINKOWSKI_P),
    "cosine_similarity": _cosine,
    "cosine_distance": lambda x, y: 1 - _cosine(x, y),
    "jaccard": lambda x, y: 1 - x.minimum(y).sum(-1) / x.maximum(y).sum(-1),
    "hamming": lambda x, y: (x != y).double().mean(-1),
    "bit_hamming": lambda x, y: BITS.to(x.device)[x.long() ^ y.long()].sum(-1),
    "mismatches": lambda x, y: ((x - y).abs() > MISMATCH_EPS).double().sum(-1),
}


def _vectors(metric: str, data: str, counts: tuple[int, int], size: Size) -> list[torch.Tensor]:
    width = size.fixed(WIDTH, ODD_WIDTH)
    if data == "clustered f32":
        centres = random("f32", CLUSTERS, width)
        return [
            random("f32", n, width).mul_(SPREAD).add_(centres[torch.randint(CLUSTERS, (n,))]) for n in counts
        ]
    vectors = [random(data, count, width) for count in counts]
    if metric == "jaccard":
        return [each.abs_() for each in vectors]
    return [each.round_() for each in vectors] if metric in ("hamming", "mismatches") else vectors


def _reference(metric: str, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The distances of matching rows, and the magnitudes that their errors are measured against."""
    values, magnitudes = [], []
    piece = 65536 if on_gpu() else 256
    for a, b in zip(torch.split(x.expand_as(y), piece), torch.split(y, piece), strict=True):
        a, b = a.double(), b.double()
        values.append(DEFINITIONS[metric](a, b))
        magnitudes.append((a * b).abs().sum(-1) if metric == "dot" else values[-1])
    value = torch.cat(values)
    return value, torch.ones_like(value) if metric.startswith(("cosine", "jaccard")) else torch.cat(
        magnitudes
    )


def _sampled_reference(
    metric: str, x: torch.Tensor, y: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Some rows of x, and the reference for each of them against all of y."""
    count = min(len(x), max(4, CHECKED_PAIRS // len(y)))
    rows = torch.linspace(0, len(x) - 1, count).round().long()
    values, magnitudes = zip(*(_reference(metric, x[row], y) for row in rows), strict=True)
    return rows, torch.stack(values), torch.stack(magnitudes)


def _error(result: torch.Tensor, expected: torch.Tensor, magnitudes: torch.Tensor) -> float:
    # A peer that answers in a 16-bit type is held only to that type's precision.
    is_narrow = result.dtype in (torch.float16, torch.bfloat16)
    tolerance = 2 * torch.finfo(result.dtype).eps / PEER_ALLOWANCE if is_narrow else TOLERANCE
    return error_ratio(result, expected, tolerance * magnitudes)


def _work(x: torch.Tensor, y: torch.Tensor, pairs: int, written: int, metric: str) -> Work:
    terms = pairs * x.shape[1]
    # One FMA for each pair of elements, whatever the metric; for bits, each pair of 32-bit words.
    return Work(terms, x.nbytes + y.nbytes, written, terms // 4 if metric == "bit_hamming" else terms)


def row_wise(metric: str, data: str, size: Size) -> Case:
    count = size.scaled(65536, 1031)
    x, y = _vectors(metric, data, (count, count), size)
    out = torch.empty(count)
    a, b, target = map(tensorops.from_dlpack, (x, y, out))
    reference = _reference(metric, x, y)
    return Case(
        lambda: ops.distance(a, b, metric=metric, axes=-1, out=target),
        _peers().row_wise(metric, x, y, out),
        lambda result: _error(as_torch(result), *reference),
        _work(x, y, count, out.nbytes, metric),
        [out],
    )


def all_pairs(metric: str, data: str, size: Size) -> Case:
    x, y = _vectors(metric, data, (size.scaled(2048, 67), size.fixed(2048, 259)), size)
    out = torch.empty(len(x), len(y))
    a, b, target = map(tensorops.from_dlpack, (x, y, out))
    rows, expected, magnitudes = _sampled_reference(metric, x, y)

    def judge(result: Any) -> float:
        matrix = as_torch(result)
        return float("nan") if matrix.isnan().any() else _error(matrix[rows], expected, magnitudes)

    return Case(
        lambda: ops.cdist(a, b, metric=metric, p=MINKOWSKI_P if metric == "minkowski" else 2, out=target),
        _peers().all_pairs(metric, x, y, out),
        judge,
        _work(x, y, out.numel(), out.nbytes, metric),
        [out],
    )


def _cdist_and_topk(metric: str, queries: torch.Tensor, base: torch.Tensor, k: int) -> Contender:
    a, b, matrix = map(tensorops.from_dlpack, (queries, base, torch.empty(len(queries), len(base))))
    return lambda: ops.topk(ops.cdist(a, b, metric=metric, out=matrix), k=k, largest=metric in SIMILARITIES)


def knn(metric: str, data: str, count: int, most: int, size: Size, *, constant: bool = False) -> Case:
    queries, base = _vectors(
        metric, data, (size.fixed(count, min(count, 37)), size.scaled(100_000, 2503)), size
    )
    k = min(most, len(base))
    distances, indices = torch.empty(len(queries), k), torch.empty(len(queries), k, dtype=torch.int64)
    a, b, *targets = map(tensorops.from_dlpack, (queries, base, distances, indices))
    b = tensorops.constant(b) if constant else b
    rows, expected, magnitudes = _sampled_reference(metric, queries, base)
    best, places = expected.topk(k, largest=metric in SIMILARITIES)
    scale = magnitudes.gather(1, places)
    work = _work(queries, base, len(queries) * len(base), distances.nbytes + indices.nbytes, metric)

    def judge(result: Any) -> float:
        """Neighbours are right if their true distances are the best, so near ties may fall either way."""
        values, found = map(as_torch, result)
        if found.min() < 0 or found.max() >= len(base) or (found.sort().values.diff() == 0).any():
            return float("inf")
        return max(_error(values[rows], best, scale), _error(expected.gather(1, found[rows]), best, scale))

    return Case(
        lambda: ops.knn(a, b, k=k, metric=metric, out=targets),
        _peers().knn(metric, queries, base, k),
        judge,
        # A constant base is read as bytes.
        replace(work, bytes_read=base.numel()) if constant else work,
        [distances, indices],
        {"cdist and topk": _cdist_and_topk(metric, queries, base, k)} if most == LARGE_K else {},
    )


ROW_WISE = [
    ("dot", "f32"),
    ("euclidean", "f32"),
    ("cosine_distance", "f32"),
    ("dot", "f16"),
    ("cosine_distance", "bf16"),
    ("euclidean", "i8"),
]
ALL_PAIRS = [
    *((metric, "u8" if metric == "bit_hamming" else "f32") for metric in DEFINITIONS),
    *(("dot", data) for data in ("bf16", "i8")),
    *(("euclidean", data) for data in OTHER_DATA),
]
SEARCHES = [
    ("euclidean", "f32"),
    ("dot", "f32"),
    ("cosine_distance", "f32"),
    *(("euclidean", data) for data in OTHER_DATA),
]
CONSTANT_SEARCHES = [
    ("euclidean", "f32"),
    ("dot", "f32"),
    ("cosine_distance", "f16"),
    ("euclidean", "clustered f32"),
]

GROUP = Group(
    "Distances",
    [
        *(Row(f"row-wise {metric} {data}", partial(row_wise, metric, data)) for metric, data in ROW_WISE),
        *(Row(f"cdist {metric} {data}", partial(all_pairs, metric, data)) for metric, data in ALL_PAIRS),
        *(
            Row(f"knn {metric} {data}, {label}", partial(knn, metric, data, count, K))
            for count, label in ((1, "1 query"), (512, "512 queries"))
            for metric, data in SEARCHES
        ),
        *(
            Row(f"knn {metric} f32, {count} queries", partial(knn, metric, "f32", count, K))
            for count in (4, 8, 16, 32)
            for metric in ("euclidean", "dot")
        ),
        *(
            Row(
                f"knn {metric} {data}, constant base, {label}",
                partial(knn, metric, data, count, K, constant=True),
            )
            for count, label in ((1, "1 query"), (4, "4 queries"), (32, "32 queries"))
            for metric, data in CONSTANT_SEARCHES
        ),
        Row("knn euclidean f32, 128 queries, k = 10,000", partial(knn, "euclidean", "f32", 128, LARGE_K)),
    ],
)
