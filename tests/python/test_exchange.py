"""Memory is shared, never copied: with NumPy, the buffer protocol and DLPack."""

import array
import ctypes
import hashlib
import io
import sys

import ml_dtypes
import numpy as np
import pytest
from support import EXTENSION_TYPES, NUMPY_TYPES, address, floats, refused

import tensorops
from tensorops import from_dlpack, ops


class Producer:
    """Has DLPack and nothing else."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **keywords):
        return self.source.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


class OldProducer(Producer):
    """From before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


def capsule(source):
    return source.__dlpack__(max_version=(1, 0))


LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "stepped": lambda x: x[1::2, ::-3],
    "rank 0": lambda x: x[2, 3, ...],
}


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_round_trip_shares_memory(dtype, layout):
    x = LAYOUTS[layout](np.arange(24).reshape(4, 6).astype(dtype))
    for offer in (np.asarray, memoryview, capsule, Producer, OldProducer):
        tensor = from_dlpack(offer(x))
        assert (tensor.dtype, tensor.shape, tensor.tolist()) == (dtype, x.shape, x.tolist())
        assert tensor.strides == tuple(each // x.itemsize for each in x.strides)
        for back in (np.asarray(tensor), np.from_dlpack(tensor), tensor.__array__()):
            assert (address(back), back.dtype, back.strides) == (address(x), x.dtype, x.strides)
            assert back.flags.writeable
        assert address(np.from_dlpack(OldProducer(tensor))) == address(x)


@pytest.mark.parametrize("offer", [np.asarray, Producer, OldProducer, from_dlpack])
def test_ops_read_and_write_reversed_arrays(offer):
    out = np.zeros(5, np.float32)
    ops.add(offer(floats(1, 2, 3)[::-1]), floats(10, 20, 30), out=offer(out[::-2]))
    assert out.tolist() == [31, 0, 22, 0, 13]


def test_empty_and_broadcast_arrays():
    assert np.asarray(ops.abs(np.zeros((0, 3), np.float32))).shape == (0, 3)
    assert np.from_dlpack(tensorops.empty((2, 0))).shape == (2, 0)
    tensor = from_dlpack(np.broadcast_to(floats(1, 2), (3, 2)))
    assert (tensor.strides, ops.sum(tensor).item()) == ((0, 1), 9)


@pytest.mark.parametrize("offer", [np.asarray, memoryview, capsule, Producer])
def test_read_only_stays_read_only(offer):
    x = floats(1, 2)
    x.flags.writeable = False
    tensor = from_dlpack(offer(x))
    assert tensor.is_read_only and tensor[::-1].is_read_only
    assert ops.negative(tensor).tolist() == [-1, -2]
    for back in (np.asarray(tensor), np.from_dlpack(tensor)):
        assert address(back) == address(x) and not back.flags.writeable
    with refused("ARGUMENT", "read-only"):
        ops.negative(floats(3, 4), out=tensor)
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(b"12345678").readinto(tensor)
    assert x.tolist() == [1, 2]


class Bare(Producer):
    """Hands on a capsule that was made for nobody in particular."""

    def __dlpack__(self, **keywords):
        return capsule(self.source)


def test_a_consumer_that_may_ignore_read_only_gets_a_copy():
    data = bytes([1, 2, 3])
    tensor = from_dlpack(data)
    received = np.from_dlpack(Bare(tensor))
    assert received.tolist() == [1, 2, 3]
    ctypes.memset(address(received), 0, 3)
    assert tensor.tolist() == list(data) == [1, 2, 3]
    for trusted in (tensor.__dlpack__(max_version=(1, 0), copy=False), Producer(tensor)):
        assert address(from_dlpack(trusted)) == address(tensor)


def test_such_a_copy_of_a_broadcast_stays_small():
    tensor = from_dlpack(bytes([1, 2])).broadcast_to(2**50, 2)
    received = np.from_dlpack(Bare(tensor))
    assert (received.shape, received[-1].tolist()) == ((2**50, 2), [1, 2])
    assert address(received) != address(tensor)


def test_a_reversed_view_is_copied_only_where_pytorch_could_get_it(monkeypatch):
    view = from_dlpack(floats(1, 2))[::-1]
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    assert np.from_dlpack(Bare(view)).strides == (-4,)
    monkeypatch.setitem(sys.modules, "torch", object())
    received = np.from_dlpack(Bare(view))
    assert (received.strides, received.tolist()) == ((4,), [2, 1])
    assert address(np.from_dlpack(view)) == address(view)


MASKED_USES = {
    "input": lambda x, path: ops.sum(x),
    "in a list": lambda x, path: ops.concat([floats(1), x]),
    "out": lambda x, path: ops.abs(floats(7, 8), out=x),
    "gradient": lambda x, path: ops.negative.backward(grads=[x]),
    "import": lambda x, path: from_dlpack(x),
    "argument": lambda x, path: tensorops.compile(lambda a: ops.sum(a))(x),
    "save": lambda x, path: tensorops.save(path, x),
    "save_safetensors": lambda x, path: tensorops.save_safetensors(path, {"x": x}),
    "the constant": lambda x, path: ops.add(floats(1), x[1]),
}


@pytest.mark.parametrize("use", MASKED_USES)
def test_a_masked_array_is_refused(use, tmp_path):
    x = np.ma.array(floats(1, 100), mask=[False, True])
    with refused("TYPE", "has a mask"):
        MASKED_USES[use](x, tmp_path / "file")
    assert x.data.tolist() == [1, 100] and not list(tmp_path.iterdir())
    assert ops.sum(x.filled(0)).item() == 1


@pytest.mark.parametrize("members", [{"units": "km"}, {"__array_ufunc__": lambda *_, **__: NotImplemented}])
def test_a_subclass_with_a_meaning_of_its_own_is_refused(members):
    x = floats(1, 2).view(type("Quantity", (np.ndarray,), members))
    with refused("TYPE", r"Quantity .*numpy\.asarray"):
        ops.sum(x)


def test_other_subclasses_are_their_elements(tmp_path):
    mapped = np.memmap(tmp_path / "file", np.float32, "w+", shape=2)
    ops.abs(floats(-1, 2).view(type("Plain", (np.ndarray,), {})), out=mapped)
    assert mapped.tolist() == [1, 2]


def test_other_buffers():
    assert from_dlpack(b"ab").is_read_only
    for buffer in (bytearray([1, 2]), array.array("h", [1, 2]), (ctypes.c_double * 2)(1, 2)):
        ops.add(buffer, 1, out=buffer)
        assert list(buffer) == [2, 3]


def test_a_consumer_of_plain_bytes_gets_only_contiguous_ones():
    x = floats([1, 2], [3, 4])
    assert hashlib.sha256(from_dlpack(x)).digest() == hashlib.sha256(x.tobytes()).digest()
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha256(from_dlpack(x).T)


def test_a_copy_on_request():
    x = floats(1, 2)
    tensor = from_dlpack(x)
    for copy in (np.array(tensor), np.from_dlpack(tensor, copy=True), tensor.__array__(copy=True)):
        assert copy.tolist() == [1, 2] and not np.shares_memory(copy, x)
    with pytest.raises(ValueError, match="copy"):
        tensor.__array__("float64", copy=False)


def test_a_producers_copy_is_no_output():
    with refused("ARGUMENT", "read-only"):
        ops.abs(floats(1), out=floats(0).__dlpack__(max_version=(1, 0), copy=True))


@pytest.mark.parametrize("dtype", EXTENSION_TYPES)
def test_a_type_that_numpy_lacks_reaches_it_as_a_copy(dtype):
    tensor = ops.cast(floats(1.5, -3), dtype=dtype)
    with refused("TYPE", f"NumPy has no {dtype}"):
        np.asarray(tensor)
    with refused("TYPE", f"NumPy has no {dtype}"):
        np.asarray(tensor, "float32", copy=False)
    assert np.asarray(tensor, "float32").tolist() == tensor.tolist() == [1.5, -3]
    assert (tensor[1].item(), float(tensor[0])) == (-3, 1.5)
    assert from_dlpack(Producer(tensor)).dtype == dtype


@pytest.mark.parametrize("name", EXTENSION_TYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_round_trip_with_ml_dtypes_shares_memory(name, layout):
    dtype = getattr(ml_dtypes, name)
    x = LAYOUTS[layout](np.arange(24).reshape(4, 6).astype(dtype))
    tensor = from_dlpack(x)
    assert (tensor.dtype, tensor.tolist()) == (name, x.tolist())
    assert tensorops.empty(1, dtype).dtype == tensorops.empty(1, x.dtype).dtype == name
    back = np.asarray(tensor, dtype, copy=False)
    assert (address(back), back.dtype, back.strides) == (address(x), x.dtype, x.strides)
    assert not np.shares_memory(np.array(tensor, dtype), x)


@pytest.mark.parametrize("name", EXTENSION_TYPES)
def test_every_value_is_that_of_ml_dtypes(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    x = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    x.flags.writeable = False
    wide = x.astype(np.float32)
    np.testing.assert_array_equal(from_dlpack(x).tolist(), wide)
    assert not np.asarray(from_dlpack(x), dtype).flags.writeable
    # The view outlives the tensor that it is of.
    np.testing.assert_array_equal(np.asarray(ops.cast(wide, dtype=dtype), dtype).astype(np.float32), wide)


@pytest.mark.parametrize(
    ("code", "pattern", "x"),
    [
        ("TYPE", "byte order", floats(1).view(np.dtype("float32").newbyteorder())),
        ("TYPE", "no element type", np.zeros(2, "f4,f4")),
        ("TYPE", "no element type", np.zeros(2, object)),
        ("TYPE", "no element type", np.array(["a"])),
        ("TYPE", "cannot be shared", np.zeros(2, "datetime64[s]")),
        ("TYPE", "cannot be shared", np.zeros(2, ml_dtypes.float8_e4m3fnuz)),
        ("SHAPE", "16", Producer(np.zeros([1] * 17))),
        ("SHAPE", "whole number", np.zeros(2, "f4,u1")["f0"]),
        ("SHAPE", "16", np.zeros([1] * 17)),
        ("ARGUMENT", "align", np.zeros(9, np.uint8)[1:].view(np.float32)),
    ],
)
def test_an_array_that_cannot_be_shared(code, pattern, x):
    with refused(code, pattern):
        from_dlpack(x)


def test_a_capsule_serves_once():
    offered = capsule(floats(1))
    assert from_dlpack(offered).tolist() == [1]
    with refused("ARGUMENT", "has not been used"):
        from_dlpack(offered)


def test_a_producers_exception_is_the_cause_and_an_interrupt_passes():
    class Failing(Producer):
        def __dlpack__(self, **keywords):
            raise self.source

        def __dlpack_device__(self):
            return (1, 0)

    cause = BufferError("not today")
    with refused("ARGUMENT", "abs: input 'x': .*not today") as caught:
        ops.abs(Failing(cause))
    assert caught.value.__cause__ is cause
    with pytest.raises(KeyboardInterrupt):
        ops.abs(Failing(KeyboardInterrupt()))


def test_export_to_another_device_is_refused():
    tensor = tensorops.empty(1)
    assert tensor.__dlpack_device__() == (1, 0)
    with pytest.raises(BufferError, match="another device"):
        tensor.__dlpack__(dl_device=(2, 0))


def test_a_shape_has_no_elements_to_give():
    shape = tensorops.shape_only((2, 3), "int8")
    assert (shape.is_shape_only, shape.shape, shape.dtype) == (True, (2, 3), "int8")
    for export in (np.asarray, np.from_dlpack, tensorops.Tensor.tolist):
        with pytest.raises(tensorops.Error):
            export(shape)
