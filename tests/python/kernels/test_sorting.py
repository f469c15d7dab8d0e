import numpy as np
import pytest
from drawing import assert_same_bits, elements, extent, laid_out, shape_of
from numpy.testing import assert_array_equal


def stable_order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def check(tier, rng, x, axis):
    descending = bool(rng.integers(2))
    order = stable_order(x, axis, descending)
    expected = np.take_along_axis(x, order, axis)
    assert_array_equal(tier.argsort(x, axis=axis, descending=descending), order)
    assert_same_bits(tier.sort(x, axis=axis, descending=descending), expected)
    k = extent(rng, x.shape[axis])
    values, indices = tier.topk(x, k=k, axis=axis, largest=descending)
    assert_array_equal(indices, order.take(range(k), axis))
    assert_same_bits(values, expected.take(range(k), axis))
    if x.dtype.kind == "f":
        g = laid_out(rng, elements(rng, x.shape, x.dtype))
        (gradient,) = tier.sort.backward(grads=[g], inputs=[x], axis=axis, descending=descending)
        assert_array_equal(np.take_along_axis(gradient, order, axis), g)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64", "int64", *"efd"])
def test_ties_keep_their_order_and_nan_is_greatest(tier, rng, dtype):
    for _ in range(40):
        x = elements(rng, shape_of(rng, 20_000), dtype)
        if rng.random() < 0.5:
            x = rng.choice(x.ravel()[: extent(rng, 100)], x.shape)
        if x.dtype.kind == "f" and rng.random() < 0.5:
            specials = np.array([0, -0.0, np.nan, -np.nan, np.inf, -np.inf], dtype)
            x = np.where(rng.random(x.shape) < 0.1, rng.choice(specials, x.shape), x)
        check(tier, rng, laid_out(rng, x), int(rng.integers(x.ndim)))


PATTERNS = {
    "random": lambda rng, n: rng.standard_normal(n, np.float32),
    "sorted": lambda _, n: np.arange(n, dtype=np.int32),
    "organ pipe": lambda _, n: abs(np.arange(n) - n // 2).astype(np.float64),
    "mostly the greatest": lambda rng, n: np.minimum(rng.standard_normal(n, np.float32), -1),
    "extremes": lambda rng, n: rng.choice([-(2**63), 2**63 - 1, 0], n),
    "differing in the last bits": lambda rng, n: (rng.integers(-3, 3, n) << 61) + rng.integers(999, size=n),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_line_that_threads_share(tier, rng, pattern):
    check(tier, rng, PATTERNS[pattern](rng, 150_001), 0)
