"""tensorops.constant: tensors that cannot change, and keep what ops derive from them."""

import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import floats, refused

import tensorops
from tensorops import compile, constant, from_dlpack, grad, ops

# Large enough to be packed, and for an op on a plain array from outside to run alone.
MATRIX = np.random.default_rng(0).standard_normal((256, 256), np.float32)
ROWS = np.random.default_rng(1).standard_normal((8, 256), np.float32)


def from_file(folder, arrays):
    tensorops.save_safetensors(folder / "weights", arrays)
    return tensorops.load_safetensors(folder / "weights")


@pytest.fixture(params=["constant", "file"])
def packed(request, tmp_path):
    weight = constant(MATRIX) if request.param == "constant" else from_file(tmp_path, {"w": MATRIX})["w"]
    assert (weight.is_constant, weight.derived_bytes) == (True, 0)
    assert_array_equal(ops.matmul(ROWS, weight), ops.matmul(ROWS, MATRIX))
    assert weight.derived_bytes >= MATRIX.nbytes
    return weight


def test_it_is_a_row_major_copy_that_nothing_writes():
    source = np.float32([[1, 2], [3, 4]])
    weight = constant(source.T)
    source[:] = 0
    assert (weight.tolist(), weight.is_contiguous, weight.is_read_only) == ([[1, 3], [2, 4]], True, True)
    assert [each.is_constant for each in (weight.T[0], from_dlpack(weight), ops.copy(weight))] == [1, 1, 0]
    assert (from_dlpack(source).is_constant, from_dlpack(source).derived_bytes) == (False, 0)
    for write in (lambda: ops.abs(weight, out=weight), compile(lambda: ops.abs(source, out=weight))):
        with refused("ARGUMENT", "read-only"):
            write()


@pytest.mark.parametrize("given", [1.0, None, "text", tensorops.shape_only(2)])
def test_what_cannot_be_one(given):
    with refused("ARGUMENT"):
        constant(given)


def test_views_and_second_constants_share_the_derived_forms(packed):
    assert packed.T[1:].derived_bytes == constant(packed).derived_bytes == packed.derived_bytes


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 5))])
def test_a_copy_is_an_ordinary_tensor(packed, duplicate):
    before = packed.derived_bytes
    twin = duplicate(packed)
    assert_array_equal(twin, MATRIX)
    assert (twin.is_constant, twin.is_read_only, packed.derived_bytes) == (False, False, before)


def test_looking_at_it_and_tracing_with_it_keep_the_derived_forms(packed):
    before, count = packed.derived_bytes, floats(0)
    assert (packed[1].tolist(), packed[2, 3].item()) == (MATRIX[1].tolist(), MATRIX[2, 3])
    assert (packed.__dlpack_device__(), packed[0, 0].__dlpack_device__()) == ((1, 0), (1, 0))
    assert repr(packed) == repr(from_dlpack(MATRIX))
    assert_array_equal(np.from_dlpack(packed, copy=True), MATRIX)

    def f(x, w):
        ops.add(count, 1, out=count)
        return ops.sum(ops.matmul(ops.matmul(x, packed), w))

    for fast in (compile(f), grad(f)):
        fast(ROWS, packed)
        fast.plan(ROWS, packed)(ROWS[:3], packed)
    assert packed.derived_bytes >= before


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, lambda x: np.asarray(memoryview(x))])
def test_a_write_through_an_export_leaves_no_derived_form_stale(packed, export):
    array = export(packed[::-1])
    assert_array_equal(array, MATRIX[::-1])
    assert not array.flags.writeable
    forced = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    np.asarray(SimpleNamespace(__array_interface__=forced))[0] = 7
    assert_array_equal(ops.matmul(ROWS, packed), ops.matmul(ROWS, ops.copy(packed)))
    del array
    assert_array_equal(ops.matmul(ROWS, packed), ops.matmul(ROWS, ops.copy(packed)))


def test_numpy_cannot_change_one():
    weight = constant(MATRIX)
    array = np.asarray(weight)
    forced = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    np.asarray(SimpleNamespace(__array_interface__=forced))[:] = 7
    assert_array_equal(weight, MATRIX)
    with pytest.raises(BufferError, match="only a copy"):
        np.from_dlpack(weight, copy=False)


def network(weights, x):
    for name in "abc":
        x = ops.tanh(ops.matmul(x, weights[name].T, weights[name][0]))
    return ops.sum(x)


@pytest.mark.parametrize("transform", [compile, grad])
@pytest.mark.parametrize("way", ["closure", "attribute", "dict", "file", "file argument"])
def test_a_network_over_constants_is_one_plan(transform, way, tmp_path):
    arrays = {name: MATRIX * scale for name, scale in zip("abc", floats(0.1, 0.2, 0.3), strict=True)}
    weights = from_file(tmp_path, arrays) if "file" in way else {k: constant(v) for k, v in arrays.items()}
    if way == "attribute":
        fast, rest = transform(lambda x, model: network(model.weights, x)), [SimpleNamespace(weights=weights)]
    elif way in ("dict", "file argument"):
        fast, rest = transform(lambda x, given: network(given, x)), [weights]
    else:
        fast, rest = transform(lambda x: network(weights, x)), []
    expected = transform(lambda x, given: network(given, x))(ROWS, arrays)
    for _ in range(2):
        assert_array_equal(fast(ROWS, *rest), expected)
    assert fast.compile_count == 1
    assert fast.arena_bytes >= 2 * ROWS.nbytes  # so the layers are in it


def test_the_gradient_by_one_and_what_a_function_returns_of_one():
    weight = constant(np.float32([[1, 2], [3, 4]]))
    assert grad(lambda w: ops.sum(ops.square(w.T[0])))(weight).tolist() == [[2, 0], [6, 0]]
    same, view = compile(lambda w: (w, w.T))(weight)
    assert (same is weight, view.tolist(), view.is_contiguous) == (True, [[1, 3], [2, 4]], True)


def test_a_compiled_function_makes_one():
    made = compile(lambda x: constant(ops.negative(x)))(floats(1))
    assert (made.is_constant, made.item()) == (True, -1)
