import copy
import weakref

import numpy as np
import pytest
from support import EXTENSION_TYPES, NUMPY_TYPES, address, floats, refused, script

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


def test_types_and_devices_equal_pytorchs():
    names = NUMPY_TYPES + EXTENSION_TYPES
    for name in names:
        dtype = tensorops.empty(1, name).dtype
        assert [other for other in names if dtype == getattr(torch, other)] == [name]
        assert [other for other in names if getattr(torch, other) == dtype] == [name]
    device = tensorops.empty(1).device
    assert device == torch.device("cpu") == device == "cpu" and device != torch.device("meta")
    assert torch.empty(1, device=device).device == device


CONSUMERS = {
    "from_dlpack": lambda tensor: torch.from_dlpack(tensor),
    "as_tensor": lambda tensor: torch.as_tensor(tensor),
    "capsule": lambda tensor: torch.from_dlpack(tensor.__dlpack__(max_version=(1, 0))),
}


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_a_reversed_view_arrives_with_its_values(consumer):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = from_dlpack(x)
    views = [(tensor[::-1], x[::-1]), (tensor[:1].flip(0), x[:1]), (tensor[:0].flip(1), x[:0])]
    for view, expected in views:
        assert CONSUMERS[consumer](view).tolist() == expected.tolist()


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_pytorch_cannot_write_to_a_read_only_tensor(consumer, tmp_path):
    path = tmp_path / "w.safetensors"
    tensorops.save_safetensors(path, {"w": floats(1, 2)})
    saved = path.read_bytes()
    broadcast = from_dlpack(np.broadcast_to(floats(1, 2), (3, 2)))
    for tensor in (tensorops.load_safetensors(path)["w"], from_dlpack(bytes([1, 2])), broadcast[0]):
        assert CONSUMERS[consumer](tensor).add_(1).tolist() == [2, 3]
        assert tensor.tolist() == [1, 2]
    CONSUMERS[consumer](broadcast)[0].add_(1)
    assert broadcast.tolist() == [[1, 2]] * 3 and path.read_bytes() == saved


def test_sharing_what_pytorch_cannot_take():
    tensor = from_dlpack(bytes([1, 2]))
    for unfit, reason in ((tensor, "read-only"), (ops.copy(tensor)[::-1], "negative strides")):
        with pytest.raises(BufferError, match=reason):
            torch.from_dlpack(unfit, copy=False)
    insisted = torch.from_dlpack(tensor.__dlpack__(max_version=(1, 0), copy=False))
    assert insisted.data_ptr() == address(tensor)


# Large enough that freed memory is unmapped.
LARGE = 2**24
REPLACEMENTS = {
    "half": lambda module: module.half(),
    "data": lambda module: setattr(module.weight, "data", torch.zeros(1)),
    "set_": lambda module: module.weight.set_(torch.zeros(1)),
    "share_memory": lambda module: module.share_memory(),
}


@pytest.mark.parametrize("replacement", REPLACEMENTS)
def test_an_import_keeps_its_memory_when_the_tensor_is_given_other(replacement):
    module = torch.nn.Module()
    module.weight = torch.nn.Parameter(torch.ones(LARGE), requires_grad=False)
    view, array = from_dlpack(module.weight)[:4], np.asarray(from_dlpack(module.weight))
    REPLACEMENTS[replacement](module)
    expected = module.weight[0].item()
    assert ops.sum(view).item() == 4
    del view
    assert array[-1] == 1
    del array
    assert module.weight[0].item() == expected


def test_a_storage_is_resized_only_once_its_imports_are_gone():
    x = torch.ones(4)
    ops.abs(x, out=x)
    assert x.untyped_storage().resizable()
    holders = [from_dlpack(x), np.from_dlpack(from_dlpack(x[1:]))]
    while holders:
        for resize in (lambda: x.view(4).resize_(LARGE), lambda: x.untyped_storage().resize_(0)):
            with pytest.raises(RuntimeError, match="not resizable"):
                resize()
        assert copy.deepcopy(x).tolist() == [1] * 4
        assert holders.pop(0).tolist()[-1] == 1
    assert x.resize_(LARGE)[:4].tolist() == [1] * 4


def test_shared_memory_stays_shared_and_its_move_is_noticed():
    x = torch.ones(4).share_memory_()
    tensor = from_dlpack(x)
    assert x.is_shared() and ops.sum(tensor).item() == 4
    x.untyped_storage()._swap_data_ptr_(torch.zeros(4).untyped_storage())
    for use in (ops.sum, np.from_dlpack, memoryview, lambda x: x[1:].tolist()):
        with refused("ARGUMENT", "resized or moved"):
            use(tensor)


def test_a_tensor_that_outgrows_its_storage_is_not_imported():
    x = torch.ones(1000)
    x.untyped_storage().resize_(4)
    with refused("ARGUMENT", "no longer holds"):
        from_dlpack(x)


ONES = floats(1, 1)
WRITES = {
    "out": lambda x: ops.add(ONES, 1, out=x),
    "a view": lambda x: ops.add(ONES[:1], 1, out=x[1:]),
    "a tuple": lambda x: ops.topk(ONES, k=2, out=(x, None)),
    "backward": lambda x: ops.negative.backward(grads=[ONES], out=[x], accumulate=True),
}


@pytest.mark.parametrize("offer", [lambda x: x, from_dlpack, lambda x: from_dlpack(from_dlpack(x).T)])
@pytest.mark.parametrize("write", WRITES)
def test_autograd_notices_a_write(write, offer):
    w, saved = torch.ones(2, requires_grad=True), torch.tensor([3.0, 4])
    loss = (w * saved).sum()
    WRITES[write](offer(saved))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("replays", [False, True])
def test_a_compiled_function_raises_the_versions_of_what_it_writes(replays):
    read, argument, outside, out = (torch.ones(2) for _ in range(4))

    def f(x, y):
        ops.add(x[:1], y[:1], out=y[:1])
        ops.add(x, outside, out=outside)
        return ops.negative(x)

    fast = tensorops.compile(f)
    call = fast.plan(read, argument) if replays else fast
    for count in (1, 2):
        call(read, argument, out=out)
        assert [each._version for each in (read, argument, outside, out)] == [0, count, count, count]


def test_reads_and_refused_calls_leave_the_version():
    x = torch.ones(2)
    for operand in (x, from_dlpack(x)):
        ops.abs(operand)
        with refused("SHAPE"):
            ops.abs(floats(1, 2, 3), out=operand)
    assert x._version == 0


def test_writes_in_and_out_of_inference_mode():
    normal = torch.ones(2)
    with torch.inference_mode():
        unversioned = torch.ones(2)
        imports = [from_dlpack(normal), from_dlpack(unversioned)]
    for out in (*imports, normal, unversioned):
        ops.add(out, 1, out=out)
    assert (normal.tolist(), unversioned.tolist(), normal._version) == ([3, 3], [3, 3], 2)


@pytest.mark.parametrize("export", [torch.from_dlpack, lambda tensor: torch.from_numpy(np.asarray(tensor))])
def test_round_trips_do_not_pile_up(export):
    x = torch.ones(2)
    storages = []
    for _ in range(200):
        storages.append(weakref.ref(x.untyped_storage()))
        x = export(from_dlpack(x))
    assert 0 < sum(each() is not None for each in storages) < 10
    assert x.tolist() == [1, 1]
    del x
    assert all(each() is None for each in storages)


def test_a_chain_that_no_export_shows_is_released():
    # frombuffer holds the Tensor itself, and gives the buffer back at once.
    output = script("""
        import torch, tensorops
        x = torch.ones(2)
        for _ in range(30000):
            x = torch.frombuffer(tensorops.from_dlpack(x), dtype=torch.float32)
        del x
        print("done")
    """)
    assert output == "done"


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
        ("ARGUMENT", "cannot be shared", lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])),
        (
            "TYPE",
            "cannot be shared",
            lambda: torch.nested.nested_tensor([torch.ones(1)], layout=torch.jagged),
        ),
        ("TYPE", "has a mask", lambda: torch.masked.masked_tensor(torch.ones(1), torch.tensor([False]))),
        ("TYPE", None, lambda: torch.tensor([1j]).to(torch.complex32)),
        ("ARGUMENT", "resolve_conj", lambda: torch.tensor([1j]).conj()),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse", "ignore:.*prototype", "ignore:ComplexHalf")
def test_a_tensor_that_cannot_be_shared(code, pattern, make):
    for use in (ops.abs, from_dlpack):
        with refused(code, pattern):
            use(make())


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


def test_one_element_of_a_large_argument_that_pytorch_changes():
    buffer = torch.zeros(32, 1000)

    def f(x):
        total = ops.sum(x)
        buffer[0, 100] = 1
        return total

    with refused("ARGUMENT", "was changed"):
        tensorops.compile(f)(buffer)
