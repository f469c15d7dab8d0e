"""Traced functions whose shapes, or whose Python, depend on the data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import floats, refused

import tensorops
from tensorops import compile, from_dlpack, grad, ops

MASKS = [np.random.default_rng(seed).random((3, 4)) < seed / 4 for seed in range(5)]


def select(x, mask):
    rows, columns = ops.nonzero(mask)
    return ops.square(ops.take(x.reshape(-1), ops.add(ops.multiply(rows, x.shape[1]), columns)))


@pytest.mark.parametrize("is_held", [False, True])
def test_nonzero_and_the_gradient_through_what_it_selects(is_held):
    x = np.arange(12.0).reshape(3, 4)
    functions = [compile(select), grad(lambda x, mask: ops.sum(select(x, mask)))]
    forward, gradient = (each.plan(x, MASKS[0]) if is_held else each for each in functions)
    for mask in [*MASKS, MASKS[2][:2]]:
        part = x[: len(mask)]
        assert_array_equal(forward(part, mask), part[mask] ** 2, strict=True)
        assert_array_equal(gradient(part, mask), 2 * part * mask, strict=True)
    assert [each._cache.plan_count for each in (forward, gradient)] == [1, 1]


@pytest.mark.parametrize("is_held", [False, True])
def test_radius_search(is_held):
    def f(points):
        i, j, values = ops.radius_search(ops.multiply(points, 2), radius=2.5)
        return ops.subtract(j, i), ops.sum(values)

    fast = compile(f).plan(np.ones((4, 1))) if is_held else compile(f)
    for points in ([0, 1, 2, 3], [0, 5, 10, 15], [0, 0, 1, 9, 9]):
        x = np.float64(points)[:, None]
        assert [each.tolist() for each in fast(x)] == [each.tolist() for each in f(x)]


@pytest.mark.parametrize("is_held", [False, True])
def test_the_gradient_of_radius_search(is_held):
    gradient = grad(lambda x: ops.sum(ops.radius_search(x, radius=1.5)[2]))
    function = gradient.plan(np.ones((2, 1))) if is_held else gradient
    for points, expected in [([0, 1, 9], [-1, 1, 0]), ([0, 1, 2], [-1, 0, 1]), ([0, 5], [0, 0])]:
        assert function(np.float64(points)[:, None]).T.tolist() == [expected]


def test_a_compiled_call_knows_the_shape():
    fast = compile(lambda mask: ops.full(1, shape=ops.nonzero(ops.logical_not(mask)).shape))
    assert [fast(mask).shape for mask in MASKS] == [(2, 12 - mask.sum()) for mask in MASKS]


@pytest.mark.parametrize(
    "view",
    [
        lambda i: i[0],
        lambda i: i[-1, 2],
        lambda i: i[:, -1],
        lambda i: i[..., None, 1:3],
        lambda i: i[1, -100:-2:2],
        lambda i: i[::-1, 50:1:-3],
        lambda i: i[0, 5:2],
        lambda i: i.reshape(-1)[1:],
        lambda i: i.T[1:].flip(0),
        lambda i: ops.negative(i)[1, ::-1],
    ],
)
def test_views_in_a_plan_of_what_depends_on_the_data(view):
    plan = compile(lambda mask: view(ops.nonzero(mask))).plan(MASKS[0])
    for mask in MASKS[2:]:
        assert_array_equal(plan(mask), view(ops.nonzero(mask)), strict=True)


@pytest.mark.parametrize(
    "read",
    [
        lambda i: i.shape,
        lambda i: i.size,
        lambda i: i.strides,
        lambda i: len(i[0]),
        lambda i: list(i.T),
        lambda i: i[0, :5].shape,
        lambda i: i.reshape(-1).shape,
        lambda i: len(ops.negative(i[0])),
    ],
)
def test_a_plan_shows_no_extent_that_depends_on_the_data(read):
    with refused("UNSUPPORTED", "depend on the data"):
        compile(lambda mask: read(ops.nonzero(mask))).plan(MASKS[0])


def test_what_a_plan_does_know_of_it():
    def f(mask):
        i = ops.nonzero(mask)
        return len(i), i.ndim, i[:, 0].shape, ops.sum(i).shape, repr(i.T)

    text = "Tensor(<symbol>, shape=(None, 2), dtype='int64')"
    assert compile(f).plan(MASKS[0])(MASKS[4]) == (2, 2, (2,), (), text)


def test_a_plan_for_ops_that_are_right_only_for_some_data():
    add = compile(lambda x: ops.add(ops.nonzero(x)[0], np.int64([10, 20, 30]))).plan(floats(0, 0, 0, 0))
    assert add(floats(1, 0, 1, 1)).tolist() == [10, 22, 33]
    with refused("SHAPE", "add"):
        add(floats(1, 0, 1, 0))
    first = compile(lambda x: ops.nonzero(x)[0, 0]).plan(floats(0, 0))
    assert first(floats(0, 1)).item() == 1
    with refused("SHAPE"):
        first(floats(0, 0))


READS = [
    bool,
    float,
    int,
    np.asarray,
    np.from_dlpack,
    lambda x: x.item(),
    lambda x: x.tolist(),
    lambda x: floats(1) * x,
    lambda x: pickle.loads(pickle.dumps(x)),
]


@pytest.mark.parametrize("read", READS)
def test_reading_a_symbol_runs_the_ops_so_far(read):
    def f(x):
        return [repr(read(each)) for each in (x, ops.abs(x), ops.negative(x)[::-1])]

    assert compile(f)(floats(-2)) == f(from_dlpack(floats(-2)))
    with refused("ARGUMENT", "symbol of a plan, and has no values"):
        compile(f).plan(floats(-2))


def test_python_branches_on_values_and_the_gradient_follows():
    def halve(x):
        while ops.greater(ops.max(x), 1):
            x = ops.multiply(x, 0.5)
        return ops.sum(ops.square(x))

    fast, gradient = compile(halve), grad(halve)
    for top, scale in [(1, 1), (8, 1 / 8), (3, 1 / 4)]:
        assert fast(floats(top, 1)).item() == (top**2 + 1) * scale**2
        assert gradient(floats(top, 1)).tolist() == [2 * top * scale**2, 2 * scale**2]


def test_numpy_cannot_write_a_symbol_but_sees_what_an_op_writes():
    @compile
    def f(x):
        y = ops.abs(x)
        seen = np.asarray(y)
        assert not seen.flags.writeable
        ops.add(y, 1, out=y)
        return y, seen.tolist()

    y, seen = f(floats(-2))
    assert y.tolist() == seen == [3]


def test_a_symbol_is_saved_and_an_error_in_the_data_comes_at_the_read(tmp_path):
    fast = compile(lambda x, i: tensorops.save(tmp_path / "x.npy", ops.take(x, i)))
    fast(floats(5, 6), np.int64([1]))
    assert np.load(tmp_path / "x.npy").tolist() == [6]
    with refused("ARGUMENT", "take"):
        compile(lambda x, i: np.asarray(ops.take(x, i)))(floats(5), np.int64([1]))


@pytest.mark.parametrize(
    ("use", "count"),
    [
        (lambda found: found[5040], 6000),
        (lambda found: found[-5041], 6000),
        (lambda found: found.reshape(-1, 32)[1], 64),
        (lambda found: ops.topk(found, k=5500)[0], 6000),
        (lambda found: ops.topk(found.reshape(-1, 11), k=2, axis=0)[0], 44),
        (lambda found: (found.reshape(-1, 2), found.reshape(-1, 11))[0], 22),
    ],
)
def test_a_held_plan_takes_what_is_right_only_for_some_counts(use, count):
    fast, x = compile(lambda x: use(ops.nonzero(x)[0])), np.ones(count)
    assert_array_equal(fast.plan(x)(x), fast(x))
