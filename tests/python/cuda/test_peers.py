"""Exchange with PyTorch and CuPy, which need a real card."""

import pytest

import tensorops
from tensorops import ops

# So many elements and steps that a stream is still busy when the other one starts.
COUNT, STEPS = 1 << 26, 40


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("PyTorch has no CUDA device")
    return module


def slowly_counted(stream):
    x = tensorops.empty(COUNT, "float32", "cuda")
    ops.ones_like(x, out=x, stream=stream)
    for _ in range(STEPS - 1):
        ops.add(x, 1, out=x, stream=stream)
    return x


def test_memory_is_shared_with_pytorch(torch):
    x = torch.arange(6, device="cuda").to(torch.bfloat16).reshape(2, 3)
    assert torch.from_dlpack(tensorops.from_dlpack(x.T)).data_ptr() == x.data_ptr()
    ops.square(x.T, out=x.T)
    assert x.tolist() == [[0, 1, 4], [9, 16, 25]]


@pytest.mark.parametrize("own_stream", [False, True])
def test_pytorch_in_both_directions(torch, own_stream):
    ours = tensorops.Stream("cuda") if own_stream else tensorops.default_stream("cuda")
    for _ in range(2):  # the first round waits for the compiler, and so proves little
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(COUNT, device="cuda")
            for _ in range(STEPS):
                x += 1
            assert torch.from_dlpack(ops.add(x, 1, stream=ours)).eq(STEPS + 1).all()
            assert torch.from_dlpack(slowly_counted(ours)).eq(STEPS).all()


@pytest.mark.parametrize("own_stream", [False, True])
def test_cupy_in_both_directions(own_stream):
    cupy = pytest.importorskip("cupy")
    ours = tensorops.Stream("cuda") if own_stream else tensorops.default_stream("cuda")
    for _ in range(2):
        with cupy.cuda.Stream(non_blocking=True):
            x = cupy.zeros(COUNT, "float32")
            for _ in range(STEPS):
                x += 1
            assert (cupy.from_dlpack(ops.add(x, 1, stream=ours)) == STEPS + 1).all()
            assert (cupy.from_dlpack(slowly_counted(ours)) == STEPS).all()


def shared_stream(torch):
    return tensorops.Stream("cuda", native=torch.cuda.current_stream().cuda_stream)


def test_pytorch_waits_for_a_write_to_its_tensor(torch):
    ours = tensorops.Stream("cuda")
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            out = torch.zeros(COUNT, device="cuda")
            ops.copy(slowly_counted(ours), out=out, stream=ours)
            assert out.eq(STEPS).all()


def test_memory_that_pytorch_drops_outlasts_its_work(torch):
    ours = tensorops.Stream("cuda")
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            x, total = torch.from_dlpack(slowly_counted(ours)), torch.zeros(COUNT, device="cuda")
            for _ in range(STEPS):
                total += x
            del x
            ops.ones_like(tensorops.empty(COUNT, "float32", "cuda"), stream=ours)
            assert total.eq(STEPS * STEPS).all()


def test_memory_that_cupy_drops_outlasts_its_work_and_its_stream():
    cupy = pytest.importorskip("cupy")
    ours = tensorops.Stream("cuda")
    for _ in range(2):
        with cupy.cuda.Stream(non_blocking=True):
            x, total = cupy.from_dlpack(slowly_counted(ours)), cupy.zeros(COUNT, "float32")
            for _ in range(STEPS):
                total += x
        del x
        ops.ones_like(tensorops.empty(COUNT, "float32", "cuda"), stream=ours)
        cupy.cuda.runtime.deviceSynchronize()
        assert (total == STEPS * STEPS).all()


def test_a_loop_through_both_libraries_reuses_the_memory_of_each(torch):
    x = torch.zeros(COUNT, device="cuda")
    x = torch.from_dlpack(ops.add(x + 1, -1))
    torch.cuda.synchronize()
    before = torch.cuda.mem_get_info()[0]
    for _ in range(STEPS):
        x = torch.from_dlpack(ops.add(x + 2, -1))
    assert before - torch.cuda.mem_get_info()[0] <= 4 * x.nbytes
    assert x.eq(STEPS).all()


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_calls_are_captured_into_a_graph_of_pytorch(torch, mode):
    x, weight = torch.zeros(64, 64, device="cuda"), torch.ones(64, 64, device="cuda")
    out, graph = torch.zeros_like(x), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode=mode):
        stream = shared_stream(torch)
        product = ops.matmul(ops.add(x + 1, 1, stream=stream), weight, stream=stream)
        ops.negative(product, out=out, stream=stream)
        result = torch.from_dlpack(product) + 1
        with pytest.raises(tensorops.Error, match=r"read back.*CUDA graph"):
            ops.nonzero(x, stream=stream)
        del product, stream
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert result.eq(64 * (value + 2) + 1).all()
        assert out.eq(-64 * (value + 2)).all()
