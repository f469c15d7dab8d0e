"""The searches, unique, quantile, the repeats, one_hot and scatter_reduce, against NumPy and PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import refused

import tensorops
from tensorops import ops

METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
OPTIONAL = ["indices", "inverse_indices", "counts"]


@pytest.fixture
def rng():
    return np.random.default_rng(22)


def assert_same(ours, theirs):
    assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


def assert_same_with_gradients(ours, theirs, *arrays):
    """Eagerly, compiled, and the gradients of all the arrays."""
    leaves = [torch.tensor(each, requires_grad=True) for each in arrays]
    expected = theirs(*leaves)
    for function in (ours, tensorops.compile(ours)):
        assert_allclose(np.asarray(function(*arrays)), expected.detach().numpy(), rtol=1e-12, strict=True)
    g = np.random.default_rng(0).standard_normal(tuple(expected.shape))
    loss = lambda *inputs: ops.sum(ops.multiply(ours(*inputs), g))  # noqa: E731
    gradients = tensorops.grad(loss, tuple(range(len(arrays))))(*arrays)
    wanted = torch.autograd.grad(expected, leaves, torch.tensor(g), materialize_grads=True)
    for found, right in zip(gradients, wanted, strict=True):
        assert_allclose(np.asarray(found), right.numpy(), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(rng, side):
    x, values = rng.integers(-9, 9, 50) / 2, rng.integers(-12, 12, (7, 99)) / 2
    x[:3], values[0, :2] = (np.nan, np.nan, np.inf), (np.nan, -np.inf)
    expected = np.searchsorted(np.sort(x), values, side)
    assert_same(ops.searchsorted(np.sort(x), values, side=side), expected)
    assert_same(ops.searchsorted(x, values, np.argsort(x), side=side), expected)
    lines = np.sort(rng.integers(-5, 5, (7, 13)))
    expected = torch.searchsorted(torch.tensor(lines), torch.tensor(values), side=side)
    assert_same(ops.searchsorted(lines, values, side=side), expected)


def test_searches_compare_true_values():
    x = np.int64([-1, 2**60, 2**60 + 1, 2**63 - 1])
    assert ops.searchsorted(x, np.float64([2**60, 2**63, -1.5]), side="right").tolist() == [2, 4, 0]
    assert ops.isin(x, np.float64([2**60, 2**63])).tolist() == [False, True, False, False]
    assert ops.isin(x, np.uint64([2**64 - 1, 2**60 + 1])).tolist() == [False, False, True, False]


@pytest.mark.parametrize(("count", "high"), [*itertools.product([3, 500], [40, 2000, 2**31])])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
def test_isin(rng, dtype, count, high):
    tests = rng.integers(-high, high, count).astype(dtype)
    x = np.concatenate([rng.integers(-high, high, 3000).astype(dtype), tests[::2]])
    assert_same(ops.isin(x, tests), np.isin(x, tests))
    assert_same(ops.isin(x, tests, invert=True), np.isin(x, tests, invert=True))


def test_isin_of_numbers_that_all_have_one_hash():
    inverse = pow(0x9E3779B97F4A7C15, -1, 2**64)
    mixed = [n * inverse % 2**64 for n in range(400)]
    x = np.uint64([key ^ key >> 29 ^ key >> 58 for key in mixed])
    assert_same(ops.isin(x, x[::2]), np.isin(x, x[::2]))


@pytest.mark.parametrize("high", [3, 700, 2**40])
@pytest.mark.parametrize("dtype", ["int8", "int64", "float32"])
def test_unique(rng, dtype, high):
    x = rng.integers(-high, high, (40, 25)).astype(dtype).T
    expected = dict(zip(["values", *OPTIONAL], np.unique_all(x), strict=True))
    assert_same(ops.unique(x), expected["values"])
    for count in (1, 2, 3):
        for want in itertools.combinations(OPTIONAL, count):
            found = ops.unique(x, want=want)
            for ours, name in zip(found, ["values", *want], strict=True):
                assert_same(ours, expected[name])
    values, first, inverse, counts = map(np.asarray, ops.unique(x, sorted=False, want=OPTIONAL))
    assert_same(first, np.sort(expected["indices"]))
    assert_same(values[inverse], x)
    assert_same(counts, expected["counts"][np.argsort(expected["indices"])])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unique_slices_and_runs(rng, axis):
    x = np.moveaxis(rng.integers(0, 2, (60, 2, 2)), 0, axis)
    for ours, theirs in zip(
        ops.unique(x, axis=axis, want=OPTIONAL), np.unique(x, True, True, True, axis), strict=True
    ):
        assert_same(ours, theirs)
    for along in (axis, None):
        values, _, inverse, counts = ops.unique(x, axis=along, consecutive=True, want=OPTIONAL)
        expected = torch.unique_consecutive(torch.tensor(x), True, True, along)
        for ours, theirs in zip((values, inverse, counts), expected, strict=True):
            assert_same(ours, theirs)


def test_unique_of_nan():
    x = np.float32([np.nan, 1, np.nan, 0])
    assert_same(ops.unique(x), np.unique(x, equal_nan=False))
    assert_same(ops.unique(x, equal_nan=True), np.unique(x))


def test_a_plan_learns_sizes_in_each_run():
    def sums(x):
        values, _, inverse, counts = ops.unique(x, want=OPTIONAL)
        return ops.repeat_interleave(values, counts), ops.take(counts, inverse)

    plan = tensorops.compile(sums).plan(np.zeros(5))
    for x in ([3.0, 1, 3, 3, 2], [7.0] * 5):
        ordered, counts = plan(np.float64(x))
        assert (ordered.tolist(), counts.tolist()) == (sorted(x), [x.count(each) for each in x])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("axes", [None, (0,), (2,), (2, 0)])
def test_quantile(rng, method, axes):
    x = rng.standard_normal((9, 4, 301))
    x[3, 2, 5] = 0 if axes is None else np.nan
    for q in (0.5, 1, rng.random(40)):
        found = ops.quantile(x, q, axes=axes, method=method, keepdims=True)
        expected = np.quantile(x, q, axes, method=method, keepdims=True)
        assert_allclose(np.asarray(found), expected, atol=1e-14, strict=True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("axis", [0, 1])
def test_quantile_gradients(rng, method, axis):
    assert_same_with_gradients(
        lambda x, q: ops.quantile(x, q, axes=axis, method=method),
        lambda x, q: torch.quantile(x, q, axis, interpolation=method),
        rng.standard_normal((6, 200)),
        rng.random(3),
    )


@pytest.mark.parametrize("shape", [(2500, 1), (70, 11), (300, 9)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_quantile_gradients_among_some_ties(rng, shape, order):
    x = np.asarray(rng.integers(0, shape[0], shape), np.float64, order=order)
    ranks = np.array([0, 7.25, 20.5, 33.75, 50.5])
    q, lower = ranks / (shape[0] - 1), ranks.astype(int)
    fractions = torch.tensor(ranks - lower)[:, None]

    def by_stable_sort(x):
        ordered = x.sort(dim=0, stable=True)[0]
        return ordered[lower].lerp(ordered[lower + 1], fractions)

    assert_same_with_gradients(lambda x: ops.quantile(x, q, axes=0), by_stable_sort, x)


def test_the_last_nan_gets_the_gradient_of_a_quantile():
    x = np.array([1, np.nan, 0, np.nan, 2])
    assert tensorops.grad(lambda x: ops.quantile(x, 0.0))(x).tolist() == [0, 0, 0, 1, 0]


def test_quantile_of_extremes():
    assert ops.quantile(np.float64([-1.5e308, 1.5e308]), 0.5).item() == 0
    assert ops.quantile(np.float32([1, 2, np.inf]), np.float32([0.5, 0.75, 1])).tolist() == [
        2,
        np.inf,
        np.inf,
    ]
    for q in (1.5, np.float32([0.5, np.nan])):
        with refused("ARGUMENT", "q must be from 0 to 1"):
            ops.quantile(np.ones(3), q)


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_repeats(rng, axis):
    x = rng.standard_normal((5, 4, 6)).T
    counts = rng.integers(0, 12, x.size if axis is None else x.shape[axis])
    assert_same_with_gradients(
        lambda x: ops.repeat(x, 3, axis=axis), lambda x: x.repeat_interleave(3, axis), x
    )
    assert_same_with_gradients(
        lambda x: ops.repeat_interleave(x, counts, axis=axis),
        lambda x: x.repeat_interleave(torch.tensor(counts), axis),
        x,
    )


def test_the_gradients_of_repeats_stay_apart():
    x, counts = np.ones(20), np.arange(20) % 3
    g = np.ones(counts.sum())
    g[1] = np.nan
    (found,) = ops.repeat_interleave.backward(grads=[g], inputs=[x, counts], want=["x"])[:1]
    assert_same(found, np.where(np.arange(20) == 2, np.nan, counts))
    with refused("ARGUMENT", "the sum of repeats is 19"):
        ops.repeat_interleave.backward(grads=[g[1:]], inputs=[x, counts], want=["x"])


@pytest.mark.parametrize(("shift", "axes"), [(7, None), (-1, 1), ((2, -5), (0, 2)), ((1, 1), (1, 1))])
def test_roll(rng, shift, axes):
    assert_same_with_gradients(
        lambda x: ops.roll(x, shift=shift, axes=axes),
        lambda x: torch.roll(x, shift, () if axes is None else axes),
        rng.standard_normal((5, 4, 6)).T,
    )


def test_roll_of_many_axes():
    x = np.arange(2**10).reshape([2] * 10)
    assert_same(ops.roll(x, shift=1, axes=range(10)), np.flip(x))


def test_one_hot(rng):
    indices = rng.integers(0, 6, (3, 5))
    expected = torch.nn.functional.one_hot(torch.tensor(indices), 6)
    assert_same(ops.one_hot(indices, classes=6), expected)
    smoothed = np.where(expected.numpy(), np.float32(0.9), np.float32(0.02)).swapaxes(1, 2)
    assert_same(ops.one_hot(indices - 6, 0.9, 0.02, classes=6, axis=1), smoothed)
    assert ops.one_hot(np.int64([2, -3, 1]), classes=2, ignore_out_of_range=True).tolist() == [
        [0, 0],
        [0, 0],
        [0, 1],
    ]


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "max", "min"])
@pytest.mark.parametrize("width", [1, 20])
def test_scatter_reduce(rng, width, reduce, include_self):
    # There are ties and zeros. But PyTorch shares a gradient with an equal element of x that is left out.
    x = rng.integers(-2, 3, (9, 20)) + (0 if include_self else 0.5)
    values, indices = rng.integers(-2, 3, (14, 20)), rng.integers(0, 8, (14, width))
    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)

    def ours(x, values):
        return ops.scatter_reduce(x, indices, values, reduce=reduce, axis=0, include_self=include_self)

    def theirs(x, values):
        return x.scatter_reduce(
            0, torch.tensor(indices).expand(14, 20), values, name, include_self=include_self
        )

    assert_same_with_gradients(ours, theirs, x.astype(float), values.astype(float))
    assert_same(ours(x.astype(int), values), theirs(torch.tensor(x.astype(int)), torch.tensor(values)))


def test_histogram_with_edges_and_weights(rng):
    x, weights = rng.integers(-20, 20, (2, 30, 50)) / 4
    edges = np.float64([-4, -1, 0, 0, 0.25, 3])
    assert_same(ops.histogram(x, edges), np.histogram(x, edges)[0])
    assert_same(ops.histogram(x, edges, weights), np.histogram(x, edges, weights=weights)[0])
    assert_same(
        ops.histogram(x, weights=weights, bins=8, min=-4, max=4),
        np.histogram(x, 8, (-4, 4), weights=weights)[0],
    )
    with refused("ARGUMENT", "edges must rise"):
        ops.histogram(x, edges[::-1])


def test_integers_are_padded_with_a_whole_float():
    x = np.uint8([1, 2])
    assert_same(ops.pad(x, 255.0, after=[2]), np.pad(x, (0, 2), constant_values=255.0))
    for value, code in (
        (0.5, "TYPE"),
        (np.nan, "TYPE"),
        (256.0, "ARGUMENT"),
        (-1.0, "ARGUMENT"),
        (np.inf, "ARGUMENT"),
    ):
        with refused(code, "value is"):
            ops.pad(x, value, after=[2])
