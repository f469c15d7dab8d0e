import numpy as np
import pytest
from drawing import assert_same_bits, elements, extent, laid_out
from numpy.testing import assert_allclose, assert_array_equal

from tensorops import constant, ops


def draw_factors(rng, dtype):
    m, k, n = rng.permutation([extent(rng, 12), extent(rng, 70), extent(rng, 1500)])
    stack = extent(rng, max(2, 200_000 // (m * k * n)))
    a = elements(rng, (stack, m, k), dtype)
    b = elements(rng, (rng.choice([1, stack]), k, n), dtype)
    return laid_out(rng, a), laid_out(rng, b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_products_have_the_bits_of_a_large_one_that_holds_them(tier, rng, dtype):
    for _ in range(60):
        a, b = draw_factors(rng, dtype)
        found = tier.matmul(a, b)
        wide = np.float64(a) @ np.float64(b)
        assert (abs(found - wide) <= 100 * np.finfo(dtype).eps * (abs(a) @ abs(b))).all()
        if a.shape[2] > 1:
            # A constant is packed.
            large = tier.matmul(np.pad(a[-1], [(0, 70), (0, 0)]), constant(np.pad(b[-1], [(0, 0), (0, 200)])))
            assert_same_bits(found[-1], large[: a.shape[1], : b.shape[2]])


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_wide_integers_wrap(tier, rng, dtype):
    for _ in range(50):
        a, b = draw_factors(rng, dtype)
        assert_array_equal(tier.matmul(a, b, dtype=dtype), a @ b)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "dot", "cosine_distance"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_search_of_a_constant_base_ranks_by_the_values_of_cdist(tier, rng, dtype, metric):
    for count in (1, 2, 5, 7, 33):
        base = elements(rng, (rng.integers(1024, 4000), rng.integers(230, 300)), dtype) + rng.choice(
            [0, 30]
        ).astype(dtype)
        base[rng.integers(len(base), size=20)] = base[7]
        base[11], base[12, 0], base[13, 1] = 0, 3e4, np.nan
        queries = base[7 : 7 + count] + elements(rng, (count, base.shape[1]), dtype) / 64
        values = tier.cdist(queries, base, metric=metric, dtype="float32")
        nearest = np.argsort(-values if metric == "dot" else values, axis=1, kind="stable")[:, :9]
        kept = constant(base)
        for given in (base, kept, kept):
            distances, indices = tier.knn(queries, given, k=9, metric=metric, dtype="float32")
            assert_array_equal(indices, nearest)
            assert_array_equal(distances, np.take_along_axis(values, nearest, 1))
        assert kept.derived_bytes > 0 or tier.name == "neon"
        if metric == "euclidean":
            radius = float(np.sort(values[0])[40])
            i, j, _ = tier.radius_search(queries, kept, radius=radius, dtype="float32")
            assert_array_equal([i, j], np.nonzero(values <= radius))
        assert_array_equal(kept, base)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_gradient_of_cdist_of_narrow_rows(tier, rng, metric):
    for width in (1, 2, 3, 5, 8, 13, 17):
        x, y = (elements(rng, (extent(rng, 600), width), "float32") for _ in range(2))
        y[0] = x[0]
        g = elements(rng, (len(x), len(y)), "float32")
        differences = np.float64(x)[:, None] - y
        lengths = (
            np.linalg.norm(differences, axis=2, keepdims=True) if metric == "euclidean" else abs(differences)
        )
        terms = g[..., None] * differences / np.where(lengths == 0, 1, lengths)
        inputs = [laid_out(rng, x), laid_out(rng, y)]
        by_x, by_y = tier.cdist.backward(grads=[laid_out(rng, g)], inputs=inputs, metric=metric)
        assert_allclose(by_x, terms.sum(1), rtol=0, atol=1e-6 * abs(terms).sum(1).max())
        assert_allclose(by_y, -terms.sum(0), rtol=0, atol=1e-6 * abs(terms).sum(0).max())


METRICS = ["dot", "manhattan", "euclidean", "sqeuclidean", "chebyshev", "minkowski", "cosine_similarity"]
METRICS += ["cosine_distance", "jaccard", "hamming", "mismatches"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_batch_of_small_cdists_has_the_bits_of_each_alone(tier, rng, dtype, metric):
    attributes = {"metric": metric, "p": 3} if metric == "minkowski" else {"metric": metric}
    limits = np.finfo(dtype)
    for rows, columns, width in [(8, 8, 3), (1, 1, 64), (3, 37, 5), (18, 2, 17), (2, 3, 100)]:
        x, y = (elements(rng, (21, count, width), dtype) for count in (rows, columns))
        # Equal rows, zeros, a NaN, and sums that leave the range.
        y[:, 0], x[1], x[2, 0, 0] = x[:, 0], 0, np.nan
        for side in (x, y):
            side[3] *= limits.max / 64
            side[4] *= limits.tiny
        inputs = [laid_out(rng, x), laid_out(rng, y)]
        values = tier.cdist(*inputs, batch_axes=0, **attributes)
        g = elements(rng, values.shape, values.dtype.name)
        gradients = tier.cdist.backward(grads=[laid_out(rng, g)], inputs=inputs, batch_axes=0, **attributes)
        for n in (0, 1, 2, 3, 4, 20):
            assert_same_bits(values[n], tier.cdist(x[n], y[n], **attributes))
            alone = tier.cdist.backward(grads=[g[n]], inputs=[x[n], y[n]], **attributes)
            for found, expected in zip(gradients, alone, strict=True):
                assert_array_equal(found[n], expected)


# The second scale makes subnormal products, which an instruction for bfloat16 would flush.
@pytest.mark.parametrize("scale", [1, 1e-20])
@pytest.mark.parametrize("terms", [65, 96, 113, 1030])
def test_bfloat16_times_a_row_major_matrix_has_the_bits_of_float32(tier, rng, terms, scale):
    a, b = (
        ops.cast(np.float32(scale * rng.standard_normal(shape)), dtype="bfloat16")
        for shape in [(9, terms), (terms, 150)]
    )
    wide = [ops.cast(x, dtype="float32") for x in (a, b)]
    assert_same_bits(tier.matmul(a, b, dtype="float32"), tier.matmul(*wide))
