import numpy as np
import pytest
from drawing import assert_same_bits, elements, laid_out, shape_of
from numpy.testing import assert_array_equal, assert_array_max_ulp

SIZES = ["uint8", "float16", "float32", "int64"]


@pytest.mark.parametrize("dtype", SIZES)
def test_a_copy_between_any_layouts_writes_its_elements_and_no_others(tier, rng, dtype):
    for _ in range(120):
        x = elements(rng, shape_of(rng), dtype)
        out = laid_out(rng, np.zeros_like(x))
        tier.copy(laid_out(rng, x), out=out)
        assert_same_bits(out, x)
        assert np.count_nonzero(out.base) == np.count_nonzero(x)


@pytest.mark.parametrize("source", SIZES)
def test_a_cast_between_any_layouts(tier, rng, source):
    for _ in range(60):
        x = elements(rng, shape_of(rng), source)
        out = laid_out(rng, np.zeros(x.shape, rng.choice(["float32", "float64"])))
        assert_same_bits(tier.cast(laid_out(rng, x), out=out), x.astype(out.dtype))


@pytest.mark.parametrize("dtype", SIZES)
def test_operands_of_different_layouts_that_broadcast(tier, rng, dtype):
    for _ in range(80):
        shape = shape_of(rng)
        x, y, condition = (
            laid_out(rng, elements(rng, [n if i == 0 or rng.random() < 0.7 else 1 for n in shape], each))
            for i, each in enumerate((dtype, dtype, bool))
        )
        assert_same_bits(tier.where(condition, x, y), np.where(condition, x, y))
        assert_same_bits(tier.less(y, x), y < x)
        expected = x - y
        assert_same_bits(tier.subtract(x, y), expected)
        assert_same_bits(tier.subtract(x, y, out=x), expected)


@pytest.mark.parametrize("shape", [(1531, 2203), (3, 1_100_003), (1_100_003, 3), (70_001, 7, 7)])
def test_transposes_that_do_not_fit_the_cache(tier, rng, shape):
    x = elements(rng, shape, "int32").swapaxes(-1, -2)
    assert np.array_equal(tier.copy(x), x)
    assert np.array_equal(tier.negative(x), -x)


@pytest.mark.parametrize("power", [2, 3, 0.5, -1])
def test_common_powers_have_the_special_cases_of_c(tier, rng, power):
    x = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-42, 3e38, *rng.standard_normal(999)])
    with np.errstate(all="ignore"):
        # An array of powers, since NumPy takes a square root for the scalar 0.5.
        expected = np.float32([np.float_power(each, [power, 1])[0] for each in np.float64(x)])
    for given in (power, np.full_like(x, power)):
        found = tier.pow(x, given)
        numbers = ~np.isnan(expected)
        assert_array_equal(np.isnan(found), ~numbers)
        assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))
        assert_array_max_ulp(found[numbers], expected[numbers], 1)


@pytest.mark.parametrize("op", ["tril", "triu"])
def test_triangles(tier, rng, op):
    for _ in range(60):
        x = elements(rng, shape_of(rng, rank=rng.integers(2, 4)), rng.choice(SIZES))
        k = int(rng.integers(-x.shape[-2] - 1, x.shape[-1] + 2))
        assert_same_bits(getattr(tier, op)(laid_out(rng, x), k=k), getattr(np, op)(x, k))
