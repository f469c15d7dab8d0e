"""One plan serves all the calls that record the same ops, whatever their sizes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import floats, refused

import tensorops
from tensorops import compile, constant, detach, from_dlpack, grad, ops, value_and_grad

SHAPES = [(2, 5), (3, 4), (1, 7), (4, 1), (1, 1), (5, 9), (2, 0), (3, 3), (2, 5)]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


WEIGHT, POSITIONS = constant(normal(8, 8)), constant(normal(16, 8))


def block(x):
    """Its views, attributes and numbers all follow from the shape."""
    batch, length, _ = x.shape
    y = ops.add(ops.matmul(x, WEIGHT), POSITIONS[:length])
    heads = y.reshape(batch, length, 2, 4).permute(0, 2, 1, 3)
    mixed = ops.copy(ops.attention(heads, heads, heads).permute(0, 2, 1, 3)).reshape(batch, length, 8)
    steps = ops.cast(ops.arange(0, length), dtype="float32").reshape(length, 1)
    padded = ops.pad(ops.multiply(mixed, steps), before=(0, batch, 0), after=(0, 1, 0))
    return ops.multiply(ops.tanh(padded[:, batch // 2 :]), 1 / (1 + length))


def loss(x):
    return ops.sum(ops.square(block(x)))


def check_shapes(fast, reference):
    for shape in SHAPES:
        x = normal(*shape, 8)
        assert_array_equal(fast(x), reference(x), strict=True)


def test_a_function_compiles_again_only_when_another_number_differs():
    fast = compile(block)
    check_shapes(fast, block)
    # The last slice is the same at the first two shapes.
    assert (fast.compile_count, fast.plan_count) == (3, 1)


def test_a_gradient_has_the_bits_of_a_plan_for_its_one_shape():
    fast = grad(loss)
    check_shapes(fast, lambda x: grad(loss)(x))
    assert fast.plan_count == 1


@pytest.mark.parametrize("transform", [compile, lambda f: grad(lambda x: ops.sum(ops.square(f(x))))])
def test_a_held_plan_traces_once_for_each_shape(transform):
    traced = []

    def noted(x):
        traced.append(x.shape[:2])
        return block(x)

    plan = transform(noted).plan(tensorops.shape_only((2, 5, 8)))
    for _ in range(2):
        check_shapes(plan, lambda x: transform(block)(x))
    assert traced == SHAPES[:-1]
    assert plan._cache.plan_count == 1


def test_memory_follows_the_largest_shape():
    def f(x):
        return ops.sum(ops.matmul(ops.matmul(x, WEIGHT), WEIGHT), axes=0)

    fast, largest = compile(f), compile(f)
    largest(normal(600, 8))
    for rows in np.random.default_rng(0).permutation(range(10, 601, 10)):
        fast(normal(int(rows), 8))
    assert fast.compile_count == 2
    assert 600 * 8 * 4 <= fast.arena_bytes <= 1.2 * largest.arena_bytes


def test_an_operand_that_broadcasts_only_at_some_shapes():
    gradient = grad(lambda a, b: ops.sum(ops.multiply(ops.add(a, b), b)), (0, 1))
    for rows, other in [(3, 3), (4, 4), (1, 5), (5, 1), (1, 1)]:
        a, b = np.full((rows, 2), 2.0), np.full((other, 2), 3.0)
        count = max(rows, other)
        da, db = gradient(a, b)
        assert_array_equal(da, np.full_like(a, 3 * count / rows), strict=True)
        assert_array_equal(db, np.full_like(b, 8 * count / other), strict=True)
    assert gradient.plan_count == 1


def test_out_at_each_shape():
    fast = compile(block)
    for call in (fast, fast.plan(normal(1, 2, 8))):
        for shape in SHAPES:
            x = normal(*shape, 8)
            out = np.zeros_like(block(x))
            assert call(x, out=out) is out
            assert_array_equal(out, block(x))
            with refused("SHAPE", "output"):
                call(x, out=np.zeros((1, 99, 8), np.float32))
    assert fast.plan_count == 1


def test_a_key_value_cache():
    def decode(cache, x, position):
        ops.matmul(ops.tanh(x), WEIGHT, out=cache[:, :, position : position + 1])
        seen = cache[:, :, : position + 1]
        return ops.negative(ops.attention(x, seen, seen))

    fast = compile(decode)
    ours, theirs = (from_dlpack(np.zeros((1, 2, 20, 8), np.float32)) for _ in range(2))
    for position in range(20):
        x = normal(1, 2, 1, 8, seed=position)
        assert_array_equal(fast(ours, x, position), decode(theirs, x, position))
    assert_array_equal(ours, theirs)
    assert (fast.compile_count, fast.plan_count) == (3, 2)  # before the write, and twice after it


def test_a_differentiated_function_that_runs_in_parts():
    log = floats(0)

    def f(x):
        hidden = ops.tanh(block(x))
        ops.sum(detach(hidden), out=log[0, ...])
        scaled = ops.multiply(hidden[:, len(x) :], float(log[0]))
        ops.sum(detach(scaled), out=log[0, ...])
        return ops.sum(ops.square(scaled))

    fast = value_and_grad(f)
    for shape in SHAPES:
        x = normal(*shape, 8)
        value, gradient = fast(x)
        assert_array_equal(value, f(from_dlpack(x)))
        assert_array_equal(gradient, grad(f)(x))
    assert fast.plan_count == 3


def test_what_a_plan_cannot_vary_gets_another():
    total = compile(lambda x, axis: ops.sum(ops.abs(x), axes=axis))
    for x, axis in [(np.ones((2, 3)), 0), (np.ones((2, 3)), 1), (np.ones(4), 0), (np.ones((4, 5)), 1)]:
        assert_array_equal(total(x, axis), x.sum(axis), strict=True)
    assert total.plan_count == 3
    steps = compile(lambda step: ops.square(ops.arange(0, 2, step)))
    for step in (1.0, 0.5, 0.25, 0.5, 1.5):
        assert_array_equal(steps(step), ops.square(ops.arange(0, 2, step)), strict=True)
    assert steps.compile_count == 3


def test_a_mistake_at_a_new_shape_is_raised_by_its_op_and_spoils_nothing():
    def f(x, y):
        try:
            return ops.add(x, y).reshape(2, -1)
        except tensorops.Error as error:
            return str(error)

    fast = compile(f)
    for sizes in [(2, 2), (4, 4), (4, 3), (3, 3), (6, 1)]:
        arrays = [np.ones(size) for size in sizes]
        assert repr(fast(*arrays)) == repr(f(*arrays))


def test_the_caches_are_bounded():
    fast = compile(ops.negative)
    traced = []
    plan = compile(lambda x: (traced.append(len(x)), ops.negative(x))[1]).plan(np.ones(0))
    for size in range(200):
        assert fast(np.ones(size)).size == plan(np.ones(size)).size == size
    assert (fast._cache.recording_count, fast.compile_count) == (128, 2)
    traced.clear()
    assert [plan(np.ones(size)).size for size in (0, 199, 72, 71)] == [0, 199, 72, 71]
    assert traced == [71]


def test_each_size_of_a_held_plan_keeps_what_it_recorded():
    state = {"rate": 2, "weight": floats(1)}

    def f(x):
        ramp = np.arange(len(x), dtype=np.float32)
        dropped = ops.dropout(ops.add(x, ramp), seed=state["rate"])
        return ops.multiply(ops.multiply(dropped, state["rate"]), state["weight"]), len(x)

    plan, expected = compile(f).plan(np.ones(20, np.float32)), {}
    for size in (20, 30, 40):
        x = np.ones(size, np.float32)
        expected[size] = f(x)[0].tolist()
        assert plan(x)[0].tolist() == expected[size]
        state.update(rate=size, weight=floats(size))
    for size, values in expected.items():
        result, length = plan(np.ones(size, np.float32))
        assert (result.tolist(), length) == (values, size)
    assert plan._cache.plan_count == 1


def test_a_held_plan_writes_arrays_from_outside_that_overlap_at_each_size():
    state = floats(0, 0, 0, 0)

    def f(x):
        ops.add(state[: len(x)], x, out=state[: len(x)])
        return ops.sum(state)

    plan = compile(f).plan(floats(1))
    assert [plan(np.ones(size, np.float32)).item() for size in (1, 3, 4, 3, 1)] == [1, 4, 8, 11, 12]
    assert state.tolist() == [5, 3, 3, 1]


def test_a_held_plan_whose_ops_follow_the_shape():
    plan = compile(lambda x: [ops.negative(row) for row in x]).plan(np.ones((1, 2)))
    for x in (np.ones((3, 2)), np.ones((1, 5)), np.ones((2, 3)).T):
        assert [each.tolist() for each in plan(x)] == (-x).tolist()


def test_a_held_plan_refuses_other_types_and_ranks_and_sizes_that_do_not_fit():
    plan = compile(lambda params, x: ops.add(params["w"], x)).plan({"w": floats(1, 2)}, floats(3, 4))
    with refused("TYPE", r"params\['w'\] is float64 but must be float32"):
        plan({"w": np.ones(2)}, floats(3, 4))
    with refused("SHAPE", r"x has shape \(1, 2\) but must have as many axes as \(2,\)"):
        plan({"w": floats(1, 2)}, floats(3, 4)[None])
    with refused("SHAPE", r"add: .*\[2\].*\[3\]"):
        plan({"w": floats(1, 2)}, floats(3, 4, 5))
    assert plan({"w": floats(1)}, floats(3, 4, 5)).tolist() == [4, 5, 6]


def test_planning_again_leaves_the_traces_at_other_sizes_behind():
    state = {"limit": 8}
    fast, small, x = compile(lambda x: ops.sum(x[: state["limit"]])), floats(1, 1), np.ones(16, np.float32)
    first = fast.plan(small)
    assert first(x).item() == 8
    state["limit"] = 4
    assert [plan(x).item() for plan in (first, fast.plan(small))] == [8, 4]


def test_a_held_plan_serves_every_length_of_a_cache_that_is_an_argument():
    def step(x, cache):
        ops.copy(x[-1], out=cache[len(x) - 1])
        return ops.sum(cache[: len(x)])

    cache = np.zeros((9, 2), np.float32)
    plan = compile(step).plan(cache[:1].copy(), cache)
    for n in range(1, 10):
        assert plan(np.full((n, 2), n, np.float32), cache).item() == n * (n + 1)
    assert plan._cache.plan_count == 1
