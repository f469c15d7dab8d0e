import numpy as np
import pytest
from drawing import assert_same_bits, elements, extent, laid_out, shape_of
from numpy.testing import assert_array_equal
from support import refused


def whole_numbers(rng, shape, dtype):
    """Their sums are exact in any order."""
    return laid_out(rng, rng.integers(-2, 3, shape).astype(dtype))


def draw_indices(rng, shape, axis):
    """Few or many for the table, and perhaps shared by whole rows. Also NumPy's index for them."""
    listed = list(shape)
    listed[axis] = extent(rng, max(2, 60_000 * shape[axis] // np.prod(shape)))
    shared = rng.random() < 0.4
    own = [1 if shared and i != axis else n for i, n in enumerate(listed)]
    indices = rng.integers(-shape[axis], shape[axis], own).astype(rng.choice(["int32", "int64"]))
    places = list(np.indices(listed, sparse=True))
    places[axis] = np.broadcast_to(indices, listed)
    return laid_out(rng, indices), tuple(places)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_scatters_and_gathers(tier, rng, dtype):
    for _ in range(60):
        x = whole_numbers(rng, shape_of(rng), dtype)
        axis = int(rng.integers(x.ndim))
        indices, places = draw_indices(rng, x.shape, axis)
        values = whole_numbers(rng, places[axis].shape, dtype)
        assert_same_bits(tier.take_along_axis(x, indices, axis=axis), x[places])

        sums = np.zeros(x.shape)
        np.add.at(sums, places, np.float64(values))
        assert_array_equal(tier.scatter_add(x, indices, values, axis=axis), (x + sums).astype(dtype))

        numbers = np.arange(values.size).reshape(values.shape)
        last = np.full(x.shape, -1)
        np.maximum.at(last, places, numbers)
        expected = np.where(last < 0, x, values.ravel()[last])
        assert_same_bits(tier.scatter(x, indices, values, axis=axis), expected)
        if x.dtype.kind == "f":
            (found, _) = tier.take_along_axis.backward(grads=[values], inputs=[x, indices], axis=axis)
            assert_array_equal(found, sums.astype(dtype))
            g = laid_out(rng, elements(rng, x.shape, dtype))
            by_x, _, by_values = tier.scatter.backward(grads=[g], inputs=[x, indices, values], axis=axis)
            assert_array_equal(by_x, np.where(last < 0, g, 0))
            assert_array_equal(by_values, np.where(last[places] == numbers, g[places], 0))


@pytest.mark.parametrize("bins", [1, 50, 100_000, 5_000_000])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scatter_add_loses_no_small_terms(tier, dtype, bins):
    half_an_ulp = np.finfo(dtype).eps / 2
    found = tier.scatter_add(np.ones(bins, dtype), np.full(1024, -1), np.full(1024, half_an_ulp, dtype))
    assert found[-1] == 1 + 1024 * half_an_ulp
    assert (found[:-1] == 1).all()


@pytest.mark.parametrize("bad", [10, -11, -(2**63)])
@pytest.mark.parametrize("place", [0, 77_777, -1])
def test_one_bad_index_among_many_writes_nothing(tier, place, bad):
    x, indices = np.zeros(10, np.float32), np.zeros(100_003, np.int64)
    indices[place] = bad
    with refused("ARGUMENT", str(bad)):
        tier.scatter_add(x, indices, 1.0, out=x)
    assert not x.any()
