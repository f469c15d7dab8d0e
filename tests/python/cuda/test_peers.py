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
