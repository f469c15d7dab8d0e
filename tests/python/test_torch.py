import weakref

import numpy as np
import pytest
from support import EXTENSION_TYPES, NUMPY_TYPES, floats, refused, script

import tensorops
from tensorops import from_dlpack, ops

torch = pytest.importorskip("torch", reason="PyTorch is not installed", exc_type=ModuleNotFoundError)

LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1::2, 2::3],
    "expanded": lambda x: x[1].expand(3, 6),
    "rank 0": lambda x: x[2, 3],
}


@pytest.mark.parametrize("name", NUMPY_TYPES + EXTENSION_TYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_round_trip_shares_memory(name, layout):
    x = LAYOUTS[layout](torch.arange(24).reshape(4, 6).to(getattr(torch, name)))
    for offered in (x, torch.utils.dlpack.to_dlpack(x)):
        tensor = from_dlpack(offered)
        assert (tensor.dtype, tensor.strides, tensor.tolist()) == (name, x.stride(), x.tolist())
        back = torch.from_dlpack(tensor)
        assert (back.data_ptr(), back.dtype, back.stride()) == (x.data_ptr(), x.dtype, x.stride())
    assert tensorops.empty(1, x.dtype).dtype == name


def test_ops_read_and_write_bfloat16():
    x = torch.linspace(-3, 3, 1000).bfloat16()
    out = torch.empty_like(x)
    assert ops.multiply(x, x, out=out) is out
    assert torch.equal(out, x * x)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8_rounds_as_in_pytorch(dtype):
    x = torch.cat([torch.linspace(-448, 448, 8961), torch.linspace(-0.1, 0.1, 2001)])
    out = torch.empty_like(x, dtype=dtype)
    assert ops.cast(x, out=out) is out
    assert torch.equal(out.view(torch.uint8), x.to(dtype).view(torch.uint8))


def test_an_empty_tensor():
    assert torch.from_dlpack(ops.abs(torch.empty(0, 3))).shape == (0, 3)


def test_a_reversed_view_goes_through_a_copy():
    view = from_dlpack(torch.tensor([1.0, 2, 3]))[::-1]
    assert torch.from_dlpack(ops.copy(view)).tolist() == [3, 2, 1]


def test_a_read_only_tensor_is_shared():
    x = floats(1, 2)
    x.flags.writeable = False
    assert torch.from_dlpack(from_dlpack(x)).data_ptr() == x.ctypes.data


def test_memory_lives_as_long_as_either_side_uses_it():
    x = floats(1, 2)
    alive = weakref.ref(x)
    holder = torch.from_dlpack(from_dlpack(torch.from_numpy(x)))
    ops.add(holder, holder, out=holder)
    del x
    assert alive().tolist() == [2, 4]
    del holder
    assert alive() is None


@pytest.mark.parametrize(
    ("code", "pattern", "make"),
    [
        ("ARGUMENT", "detach", lambda: torch.ones(2, requires_grad=True)),
        ("ARGUMENT", "detach", lambda: torch.nn.Parameter(torch.ones(2))),
        ("ARGUMENT", "resolve_neg", lambda: torch.tensor([1j]).conj().imag),
        ("ARGUMENT", "cannot be shared", lambda: torch.ones(2, device="meta")),
        ("ARGUMENT", "cannot be shared", lambda: torch.ones(2).to_sparse()),
        ("TYPE", None, lambda: torch.tensor([1j])),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_tensor_that_cannot_be_shared(code, pattern, make):
    with refused(code, pattern):
        ops.abs(make())


def test_backward_serves_an_autograd_function():
    class Distances(torch.autograd.Function):
        @staticmethod
        def forward(context, x, y):
            context.save_for_backward(x, y)
            return torch.from_dlpack(ops.cdist(x.detach(), y.detach()))

        @staticmethod
        def backward(context, grad):
            inputs = [each.detach() for each in context.saved_tensors]
            return tuple(map(torch.from_dlpack, ops.cdist.backward(grads=[grad], inputs=inputs)))

    x, y = (
        torch.tensor(np.random.default_rng(rows).random((rows, 5)), requires_grad=True) for rows in (3, 4)
    )
    torch.testing.assert_close(Distances.apply(x, y), torch.cdist(x, y))
    assert torch.autograd.gradcheck(Distances.apply, (x, y))


# Both bring an OpenMP runtime, and the first has its threads running when the second is loaded.
USE_TORCH = "import torch; torch.set_num_threads(2); torch.ones(2**22).sum()"
USE_OURS = "import tensorops; tensorops.set_num_threads(3); tensorops.ops.abs(bytes(2**24))"


@pytest.mark.parametrize("order", [(USE_TORCH, USE_OURS), (USE_OURS, USE_TORCH)], ids=["before", "after"])
def test_pytorch_is_imported_before_or_after(order):
    output = script(f"""
        {"; ".join(order)}
        x = torch.rand(600, 64, dtype=torch.float64)
        for _ in range(3):
            ours = torch.from_dlpack(tensorops.ops.cdist(x, x, metric="dot"))
            torch.testing.assert_close(ours, x @ x.T)
        try:
            tensorops.ops.cdist(x, x.T)
        except tensorops.Error as error:
            print(error.code.name, torch.get_num_threads(), tensorops.get_num_threads())
    """)
    assert output == "SHAPE 2 3"
