"""Calls of ops whose slots are not simply a float tensor or two."""

import numpy as np
import pytest
from support import floats, refused

import tensorops
from tensorops import ops

X = floats([1, 5, 3], [6, 2, 4])
X.flags.writeable = False


def lists(results):
    return [None if each is None else each.tolist() for each in results]


def test_a_list_goes_whole_or_by_position():
    a, b = floats(1), floats(2, 3)
    for result in (ops.concat([a, b]), ops.concat((a, b)), ops.concat(a, b), ops.concat(parts=[a, b])):
        assert result.tolist() == [1, 2, 3]
    assert ops.concat([X]).tolist() == ops.concat(X).tolist() == X.tolist()
    assert ops.concat([X] * 100, axis=-1).shape == (2, 300)


def test_a_list_has_a_gradient_for_each_float():
    g, whole = floats(1, 2, 3), np.zeros(1, np.int8)
    parts = [whole, floats(0), tensorops.shape_only(1)]
    for want in (None, "parts"):
        assert lists(ops.concat.backward(grads=[g], inputs=parts, want=want)) == [None, [2], [3]]
    out = (None, floats(10), None)
    assert lists(ops.concat.backward(grads=[g], inputs=parts, out=out, accumulate=True)) == [None, [12], [3]]
    assert lists(ops.concat.backward(grads=[g], inputs=parts, out=out, want=[])) == [None, [2], None]


def test_numbers_alone():
    assert lists([ops.arange(3), ops.arange(1, 3), ops.arange(5, step=2)]) == [[0, 1, 2], [1, 2], [0, 2, 4]]
    assert [ops.arange(n).dtype for n in (2, 2.0, np.int8(2))] == ["int64", "float32", "int64"]
    assert [ops.full(n, shape=()).dtype for n in (True, 2, 2.0)] == ["bool", "int64", "float32"]
    assert ops.full(7, shape=(1, 2), dtype=np.uint8).tolist() == [[7, 7]]
    assert ops.pad(floats(1), 9, before=1, after=2).tolist() == [9, 1, 9, 9]
    assert lists(ops.full.backward(grads=[X], inputs=[floats(0, 0, 0)])) == [[7, 7, 7]]
    assert lists(ops.pad.backward(grads=[floats(1, 2)], inputs=[floats(0), 9], before=1)) == [[2], None]


def test_no_inputs():
    drawn = ops.random_uniform(shape=6, seed=3, dtype="float64").tolist()
    out = np.zeros((2, 2))
    assert ops.random_uniform(seed=3, out=out) is out
    assert out.ravel().tolist() == drawn[:4]
    for counter in (0, np.array(0)):
        assert ops.random_uniform(counter, shape=2, seed=3, offset=4, dtype="float64").tolist() == drawn[4:]
    for counter in (4, np.array(4)):
        assert set(ops.random_uniform(counter, shape=2, seed=3, dtype="float64").tolist()).isdisjoint(drawn)
    assert ops.random_normal(shape=2, mean=5, std=0, seed=1).tolist() == [5, 5]


def test_indices_and_conditions_get_no_gradient():
    g, indices, condition = floats(1, 2), np.array([2, -1], np.int8), np.array([True, False])
    assert lists(ops.take.backward(grads=[g], inputs=[X[0], indices])) == [[0, 0, 3], None]
    assert lists(ops.scatter.backward(grads=[X[0]], inputs=[X[0], indices, g])) == [[1, 5, 0], None, [0, 3]]
    assert lists(ops.where.backward(grads=[g], inputs=[condition, g, 0])) == [None, [1, 0], None]
    assert lists(ops.where.backward(grads=[g], inputs=[condition, 0, g])) == [None, None, [0, 2]]


def test_an_optional_output():
    x = np.ones(64, np.float32)
    dropped, mask = ops.dropout(x, seed=1, want="mask")
    assert 0 < sum(mask.tolist()) < 64
    assert ops.dropout(x, seed=1).tolist() == dropped.tolist() == [2 * kept for kept in mask.tolist()]
    assert lists(ops.dropout.backward(grads=[x], seed=1)) == [dropped.tolist()]


@pytest.mark.parametrize("name", ["take", "take_along_axis", "scatter", "topk"])
def test_a_backward_call_with_a_bad_index_writes_nothing(name):
    x, bad, one, kept = floats(1, 2, 3), np.array([7]), floats(1), floats(9, 9, 9)
    given = {
        "scatter": {"grads": [x], "inputs": [x, bad, one]},
        "topk": {"grads": [one], "inputs": [x], "outputs": [None, bad], "k": 1},
    }.get(name, {"grads": [one], "inputs": [x, bad]})
    with refused("ARGUMENT", "index 7 is out of range"):
        getattr(ops, name).backward(**given, out=(kept,))
    assert kept.tolist() == [9, 9, 9]


def test_a_size_that_depends_on_the_data():
    rows, columns = ops.nonzero(X > 4)
    assert lists([rows, columns]) == [[0, 1], [1, 0]]
    assert ops.nonzero(X > 9).shape == (2, 0)


def test_a_flag_that_is_true_by_default():
    assert lists(ops.topk(X, k=1)) == lists(ops.topk(X, k=1, largest=True)) == [[[5], [6]], [[1], [0]]]
    assert lists(ops.topk(X, k=1, largest=False)) == [[[1], [2]], [[0], [1]]]


def test_ops_that_are_named_like_built_ins():
    assert lists(op(X) for op in (ops.max, ops.min, ops.any, ops.all)) == [6, 1, True, True]
    assert ops.pow(floats(3), 2).tolist() == [9]
    with refused("NOT_FOUND", "'argmax'"):
        ops.argmx  # noqa: B018


BAD_CALLS = [
    ("SLOTS", "concat.*parts", lambda: ops.concat([])),
    ("SLOTS", "concat.*attributes are keywords", lambda: ops.concat([X, X], 1)),
    ("SLOTS", r"concat.*parts\[0\]", lambda: ops.concat([None, X])),
    ("ARGUMENT", r"concat: input 'parts'\[1\].*not list", lambda: ops.concat([X, [1, 2]])),
    ("SLOTS", "topk.*attributes are keywords", lambda: ops.topk(X, 1)),
    ("ARGUMENT", "tile.*'repetitions' is required", lambda: ops.tile(X)),
    ("ARGUMENT", "random_uniform.*shape", lambda: ops.random_uniform(seed=1)),
    ("ARGUMENT", "dropout.*'seed' is required", lambda: ops.dropout(X)),
    ("SLOTS", "arange: start must be a scalar", lambda: ops.arange(np.array(3))),
    ("SLOTS", "nonzero.*depends on the data", lambda: ops.nonzero(X, out=np.zeros((2, 6), np.int64))),
    ("ARGUMENT", "take.*3", lambda: ops.take(X[0], np.array([3]))),
    ("TYPE", "full.*scalar", lambda: ops.full.backward(grads=[X], inputs=[1.0])),
    ("UNSUPPORTED", "arange.*not differentiable", lambda: ops.arange.backward(grads=[X], inputs=[6])),
    ("UNSUPPORTED", "not differentiable", lambda: ops.random_normal.backward(grads=[X], seed=1)),
    ("TYPE", "abs.*only cast and copy", lambda: ops.abs(ops.cast(X, dtype="float8_e5m2"))),
    ("TYPE", "cast.*wider", lambda: ops.cast.backward(grads=[ops.cast(X, dtype="float8_e5m2")], inputs=[X])),
]


@pytest.mark.parametrize(("code", "pattern", "call"), BAD_CALLS)
def test_a_bad_call_names_its_cause(code, pattern, call):
    with refused(code, pattern):
        call()
