"""Properties, views, repr and files."""

import itertools
import operator

import ml_dtypes
import numpy as np
import pytest
from support import EXTENSION_TYPES, NUMPY_TYPES, address, floats, refused

import tensorops
from tensorops import from_dlpack, ops

X = np.arange(24, dtype=np.int32).reshape(2, 3, 4)


def assert_same_view(tensor, expected):
    assert (tensor.shape, tensor.tolist()) == (expected.shape, expected.tolist())
    assert expected.size == 0 or address(tensor) == address(expected)


def test_properties():
    tensor = tensorops.empty((2, 3))
    assert (tensor.shape, tensor.strides, tensor.ndim, tensor.size, len(tensor)) == ((2, 3), (3, 1), 2, 6, 2)
    assert (tensor.dtype, tensor.device) == ("float32", "cpu")
    assert tensor.is_contiguous and not (
        tensor.T.is_contiguous or tensor.is_read_only or tensor.is_shape_only
    )
    assert tensor.to("cpu") is tensor


@pytest.mark.parametrize("name", NUMPY_TYPES + EXTENSION_TYPES)
def test_a_dtype_is_a_string_that_equals_the_objects_for_its_type(name):
    dtype = tensorops.empty(1, name).dtype
    assert isinstance(dtype, str) and (repr(dtype), {name: 1}[dtype], {dtype: 1}[name]) == (repr(name), 1, 1)
    for other in NUMPY_TYPES + EXTENSION_TYPES:
        scalar = getattr(ml_dtypes, other) if other in EXTENSION_TYPES else np.dtype(other).type
        same = other == name
        for spelling in (other, scalar, np.dtype(scalar), tensorops.empty(1, other).dtype):
            assert (dtype == spelling, spelling == dtype) == (same, same)
            assert (dtype != spelling, spelling != dtype) == (not same, not same)
    for builtin in (bool, int, float):
        assert (dtype == builtin) == (np.dtype(builtin).name == name)
    for stranger in (None, 4, "f4", np.floating, np.complex64, np.dtype("float32").newbyteorder(), list):
        assert dtype != stranger


@pytest.mark.parametrize("other", [3, 3.0, np.float32(3), [3], (3,), floats(3), from_dlpack(floats(3))])
def test_equality_is_refused_and_not_taken_for_identity(other):
    tensor = from_dlpack(floats(3))
    for compare in (operator.eq, operator.ne):
        with pytest.raises(TypeError, match=r"ops\.equal"):
            compare(tensor, other)


def test_a_tensor_is_a_key_by_its_identity():
    first, second = from_dlpack(X), from_dlpack(X)
    assert {first: 1, second: 2}[first] == 1
    assert first not in (None, "first")


def test_a_format_is_that_of_the_one_element():
    third = ops.divide(floats(1), 3)
    assert (f"{third:.3f}", f"{ops.sum(X):5d}", f"{third}") == ("0.333", "  276", repr(third))
    with refused("SHAPE", "not one number"):
        format(from_dlpack(X), "d")


def test_views():
    tensor = from_dlpack(X)
    assert_same_view(tensor.T, X.T)
    assert_same_view(tensor.reshape(-1, 4), X.reshape(-1, 4))
    assert_same_view(tensor.reshape((4, 6)), X.reshape(4, 6))
    assert_same_view(tensor.permute(1, 2, 0), X.transpose(1, 2, 0))
    assert_same_view(tensor.broadcast_to(5, 2, 3, 4), np.broadcast_to(X, (5, 2, 3, 4)))
    assert_same_view(tensor.flip(-2), X[:, ::-1])
    assert [row.tolist() for row in tensor] == X.tolist()
    for bad in (lambda: tensor.T.reshape(-1), lambda: tensor.permute(0, 0, 1), lambda: tensor.flip(3)):
        with refused("SHAPE"):
            bad()


def test_indexing_is_numpys():
    parts = [0, -1, np.int8(1), None, slice(None), slice(1, None), slice(None, None, -2), slice(5, 1)]
    for key in itertools.product(parts, repeat=3):
        assert_same_view(from_dlpack(X)[key], X[(*key, ...)])
        assert_same_view(from_dlpack(X)[..., key[0], key[1]], X[..., key[0], key[1]])


def test_slicing_is_numpys():
    line, bounds = X.ravel()[:5], [None, -(2**62), -6, -2, 0, 1, 4, 5, 2**62]
    for start, stop, step in itertools.product(bounds, bounds, [1, 2, -1, -3, 2**40]):
        assert_same_view(from_dlpack(line)[start:stop:step], line[start:stop:step])


@pytest.mark.parametrize(
    ("error", "key"),
    [
        *[(IndexError, key) for key in (2, -3, (0, 0, 0, 0), (..., ...))],
        *[(TypeError, key) for key in (1.0, True, "0", [0], np.array([0]))],
        (ValueError, slice(None, None, 0)),
    ],
)
def test_a_bad_index(error, key):
    with pytest.raises(error):
        from_dlpack(X)[key]


def test_one_element_is_a_number():
    tensor = from_dlpack(floats([2.5]))
    assert (tensor.item(), float(tensor), int(tensor), bool(tensor)) == (2.5, 2.5, 2, True)
    assert not ops.less(tensor, 0)
    with refused("SHAPE", "not one number"):
        bool(from_dlpack(X))
    with pytest.raises(TypeError, match="rank 0"):
        len(tensor[0, 0])


def test_membership_is_refused():
    with pytest.raises(TypeError, match="does not search"):
        1 in from_dlpack(floats(1))  # noqa: B015


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (floats(0.1, -2, np.nan, np.inf), "Tensor([ 0.1, -2.0,  nan,  inf], dtype='float32')"),
        (np.array([[1, 20], [300, 4]], np.int16), "Tensor([[  1,  20],\n        [300,   4]], dtype='int16')"),
        (np.array(True), "Tensor(True, dtype='bool')"),
        (ops.cast(floats(0.1), dtype="bfloat16"), "Tensor([0.1], dtype='bfloat16')"),
        (
            ops.cast(floats(448, 0.1), dtype="float8_e4m3fn"),
            "Tensor([  448.0, 0.10156], dtype='float8_e4m3fn')",
        ),
        (ops.cast(floats(57344), dtype="float8_e5m2"), "Tensor([57344.0], dtype='float8_e5m2')"),
        (np.zeros((0, 3)), "Tensor(shape=(0, 3), dtype='float64')"),
        (tensorops.shape_only(2), "Tensor(shape=(2,), dtype='float32')"),
        (np.arange(2000), "Tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=(2000,), dtype='int64')"),
    ],
    ids=range(9),
)
def test_repr(tensor, text):
    assert repr(from_dlpack(tensor)) == text


@pytest.mark.parametrize("shape", [(10**9, 10**9), (4,) * 16, (1000,)])
def test_the_repr_of_a_large_tensor_is_short(shape):
    lines = repr(from_dlpack(floats(1)).broadcast_to(shape)).splitlines()
    assert len(lines) < 60 and max(map(len, lines)) < 130


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_files_are_numpys(dtype, tmp_path):
    x, path = X.astype(dtype)[:, ::-1], tmp_path / "x.npy"
    tensorops.save(path, x)
    np.testing.assert_array_equal(np.load(path), x, strict=True)
    np.save(path, x.T)
    np.testing.assert_array_equal(np.asarray(tensorops.load(str(path))), x.T, strict=True)


@pytest.mark.parametrize("dtype", EXTENSION_TYPES)
def test_a_type_that_files_lack(dtype, tmp_path):
    tensor, path = ops.cast(X, dtype=dtype), tmp_path / "x.npy"
    with refused("TYPE", f"has no {dtype}; cast"):
        tensorops.save(path, tensor)
    np.save(path, np.asarray(tensor, getattr(ml_dtypes, dtype)))
    with refused("TYPE", "the array holds"):
        tensorops.load(path)


def test_bad_files(tmp_path):
    with refused("IO", "absent"):
        tensorops.load(bytes(tmp_path) + b"/absent\xff.npy")
    with refused("IO", "absent"):
        tensorops.save(tmp_path / "absent/x.npy", X)
    with refused("FORMAT"):
        tensorops.load(__file__)
    with refused("ARGUMENT", "path"):
        tensorops.load(3)
