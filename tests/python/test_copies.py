"""pickle, copy and deepcopy."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from support import EXTENSION_TYPES, NUMPY_TYPES, floats, refused

import tensorops
from tensorops import from_dlpack, ops


def out_of_band(value):
    buffers = []
    return pickle.loads(pickle.dumps(value, 5, buffer_callback=buffers.append), buffers=buffers)


COPIERS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "out of band": out_of_band,
    **{f"protocol {n}": lambda value, n=n: pickle.loads(pickle.dumps(value, n)) for n in (0, 2, 4, 5)},
}
LAYOUTS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-1, ::-2],
    lambda x: x[1, 2, ...],
    lambda x: x[:0],
    lambda x: x[:1, 2:3],
    lambda x: np.broadcast_to(x[0], (3, 6)),
]


@pytest.mark.parametrize("name", NUMPY_TYPES + EXTENSION_TYPES)
@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_has_the_same_bits_in_memory_of_its_own(copier, name):
    dtype = np.dtype(getattr(ml_dtypes, name) if name in EXTENSION_TYPES else name)
    bits = np.random.default_rng(1).integers(2 if name == "bool" else 256, size=24 * dtype.itemsize)
    for layout in LAYOUTS:
        x = layout(bits.astype(np.uint8).view(dtype).reshape(4, 6))
        made = COPIERS[copier](from_dlpack(x))
        assert (made.shape, made.dtype, made.device, made.is_read_only) == (x.shape, name, "cpu", False)
        back = np.asarray(made, dtype)
        assert back.tobytes() == x.tobytes() and not np.shares_memory(back, x)


@pytest.mark.parametrize("copier", COPIERS)
def test_other_values(copier):
    again = COPIERS[copier]
    shape = again(tensorops.shape_only((2, 3), "int8"))
    assert (shape.is_shape_only, shape.shape, shape.dtype) == (True, (2, 3), "int8")
    assert again(shape.dtype) == "int8" and again(shape.device) == "cpu"
    assert again(tensorops.Stream(threads=3)).threads == 3
    assert again(ops.add) is ops.add and again(ops.add.backward) is ops.add.backward
    assert again(tensorops.describe_op("knn")) == tensorops.describe_op("knn")
    error = again(tensorops.Error("wrong", tensorops.ErrorCode.SHAPE))
    assert (str(error), error.code) == ("wrong", tensorops.ErrorCode.SHAPE)


@pytest.mark.parametrize("copier", ["deepcopy", "protocol 4"])
def test_a_tensor_that_appears_twice_is_copied_once(copier):
    tensor = from_dlpack(floats(1))
    first, second = COPIERS[copier]([tensor, tensor])
    assert first is second is not tensor


def test_a_dtype_is_pickled_as_a_plain_string():
    dtype = from_dlpack(floats(1)).dtype
    assert b"tensorops" not in pickle.dumps(dtype) and type(pickle.loads(pickle.dumps(dtype))) is str
    assert copy.copy(dtype) == np.float32 and copy.deepcopy(dtype) == np.float32


def test_a_pickle_holds_only_the_view_and_names_no_private_module():
    view = from_dlpack(np.zeros(2**16))[:: 2**15]
    data = pickle.dumps([view, view.dtype, view.device, tensorops.Stream()])
    assert len(data) < 500 and b"tensorops._" not in data


# Protocol 2, of the int16 tensor [1, 2].
SAVED = (
    b"\x80\x02ctensorops\nTensor\n)\x81(K\x02\x85X\x05\x00\x00\x00int16X\x03\x00\x00\x00cpu"
    b"C\x04\x01\x00\x02\x00tb."
)


def test_a_saved_pickle_opens_and_a_damaged_one_is_refused():
    assert pickle.loads(SAVED).tolist() == [1, 2]
    with refused("FORMAT", "4 bytes for int32"):
        pickle.loads(SAVED.replace(b"int16", b"int32"))


def test_a_copy_in_a_differentiated_function():
    gradient = tensorops.grad(lambda x: ops.sum(ops.square(copy.deepcopy(x))))
    assert gradient(floats(1, 2)).tolist() == [2, 4]
