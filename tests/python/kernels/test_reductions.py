import numpy as np
import pytest
from drawing import assert_same_bits, elements, laid_out, shape_of
from numpy.testing import assert_allclose, assert_array_equal

import tensorops


def draw_axes(rng, x):
    return tuple(int(axis) for axis in rng.choice(x.ndim, rng.integers(1, x.ndim + 1), replace=False))


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float32", "float64"])
def test_one_element_anywhere_decides_any_and_all(tier, rng, dtype):
    for _ in range(80):
        rare = np.zeros(shape_of(rng, 400_000), bool)
        rare.flat[rng.choice([0, -1, *rng.integers(rare.size, size=3)], rng.integers(3))] = True
        zero, other = (
            (-0.0, rng.choice([np.nan, np.finfo(dtype).smallest_subnormal])) if "f" in dtype else (0, 256)
        )
        zero, other = np.array([zero, other]).astype(dtype)
        axes = draw_axes(rng, rare)
        x = laid_out(rng, np.where(rare, other, zero))
        assert_array_equal(tier.any(x, axes=axes), rare.any(axes))
        assert_array_equal(tier.count_nonzero(x, axes=axes), rare.sum(axes))
        x = laid_out(rng, np.where(rare, zero, other))
        assert_array_equal(tier.all(x, axes=axes), ~rare.any(axes))
        assert_array_equal(tier.count_nonzero(x, axes=axes), (~rare).sum(axes))


def test_sums_scans_and_norms_along_any_axes(tier, rng):
    for _ in range(100):
        x = laid_out(rng, rng.integers(-9, 10, shape_of(rng)).astype(np.float32))
        wide, axes = np.float64(x), draw_axes(rng, x)
        assert_array_equal(tier.sum(x, axes=axes), wide.sum(axes))
        assert_array_equal(tier.cumulative_sum(x, axis=axes[0]), wide.cumsum(axes[0]))
        assert_array_equal(tier.vector_norm(x, axes=axes, ord=1), abs(wide).sum(axes))
        assert_array_equal(tier.vector_norm(x, axes=axes, ord=np.inf), abs(wide).max(axes))
        assert_allclose(tier.vector_norm(x, axes=axes), np.sqrt((wide**2).sum(axes)), rtol=3e-7)


def test_a_product_that_leaves_the_range_on_the_way(tier):
    x = np.full((1000, 4), 2, np.float32)
    x[333], x[777] = 2.0 ** np.array([100, 100, -100, -99]), 2.0 ** np.array([-100, -100, 100, 99])
    expected = np.float64(x).prod(1)
    assert_array_equal(tier.prod(x, axes=1), expected)
    assert_array_equal(tier.prod(x.T.copy(), axes=0), expected)


@pytest.mark.parametrize("op", ["softmax", "log_softmax", "layer_norm", "rms_norm"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_short_row_has_the_same_bits_alone_and_among_many(tier, rng, dtype, op):
    function = getattr(tier, op)

    def both_passes(x, g):
        y = function(x)
        return y, function.backward(grads=[g], inputs=[x], outputs=[y], want="x")[0]

    for width in [*range(1, 20), 31, 32, 33, 47, 63, 64, 65]:
        x, g = (elements(rng, (203, width), dtype) for _ in range(2))
        x[3] += 1000
        x[50] *= np.finfo(dtype).max / 16
        x[90] *= np.finfo(dtype).tiny
        g[120] = 1
        together = both_passes(laid_out(rng, x), laid_out(rng, g))
        for row in (0, 2, 3, 50, 51, 90, 120, 202):
            for found, alone in zip(together, both_passes(x[row], g[row]), strict=True):
                assert_same_bits(found[row], alone)


def test_a_long_product_of_factors_near_one_does_not_drift(tier, rng):
    x = rng.uniform(0.998, 1.002, 1_000_003).astype("f4")
    assert tier.prod(x) == pytest.approx(x.astype("f8").prod(), rel=1e-6)


def test_a_long_product_has_the_same_bits_in_a_plan(rng):
    def product(x):
        return tensorops.ops.prod(tensorops.ops.add(x, 1.0), axes=[1])

    x = rng.uniform(-0.002, 0.002, (2, 200_003)).astype("f4")
    assert tensorops.compile(product).plan(x)(x).tolist() == product(x).tolist()
