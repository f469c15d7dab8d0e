"""cuBLASLt and cuDNN, as a caller who names no backend meets them. These run on the emulator too."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorops
from tensorops import ops

FINE = 1 + 2.0**-12  # TF32 rounds it to 1
PRODUCTS = {
    "matmul": ("cublaslt", (64, 64), (64, 64)),
    "conv": ("cudnn", (1, 64, 8, 8), (64, 64, 1, 1)),
    "conv_transpose": ("cudnn", (1, 64, 8, 8), (64, 64, 1, 1)),
}


def on_card(x):
    return tensorops.from_dlpack(np.asarray(x, np.float32)).to("cuda")


def need(backend):
    if backend not in [each.name for each in tensorops.list_backends()]:
        pytest.skip(f"{backend} is not built")


def sums(name, **attributes):
    """The distinct values of the result and of both gradients, each a sum of 64 terms."""
    backend, *shapes = PRODUCTS[name]
    need(backend)
    op = getattr(ops, name)
    fine, ones = on_card(np.full(shapes[0], FINE)), on_card(np.ones(shapes[1]))
    inputs = [on_card(np.ones(shapes[0])), ones]
    results = [op(fine, ones, **attributes), *op.backward(grads=[fine], inputs=inputs, **attributes)[:2]]
    return {value for each in results for value in np.ravel(each.tolist())}


@pytest.mark.parametrize("name", PRODUCTS)
def test_float32_keeps_its_digits(name):
    assert sums(name) == {64 * FINE}
    assert sums(name, allow_tf32=True, backend="cuda") == {64 * FINE}


@pytest.mark.skipif("EMULATOR" not in os.environ, reason="a real library need not use TF32 where it may")
@pytest.mark.parametrize("name", PRODUCTS)
def test_tf32_is_used_on_request(name):
    assert sums(name, allow_tf32=True) == {64}


@pytest.mark.parametrize(
    ("name", "dtype", "shapes", "attributes"),
    [
        ("matmul", "float32", [(64, 512), (512, 64)], {"allow_tf32": True}),
        ("conv", "float32", [(1, 64, 8, 8), (32, 64, 3, 3)], {"allow_tf32": True}),
        ("conv_transpose", "float32", [(1, 64, 8, 8), (64, 32, 3, 3)], {"allow_tf32": True}),
        ("attention", "bfloat16", [(1, 2, 40, 32)] * 3, {"causal": True}),
    ],
)
def test_the_library_is_reached(name, dtype, shapes, attributes):
    """A refusal is silent, so only the last bits show whose kernel ran."""
    need("cublaslt" if name == "matmul" else "cudnn")
    op, random = getattr(ops, name), np.random.default_rng(1)
    inputs = [ops.cast(on_card(random.normal(size=shape)), dtype=dtype) for shape in shapes]
    grad = op(*inputs, backend="cuda", **attributes)
    theirs, ours = (
        [
            op(*inputs, backend=backend, **attributes),
            *op.backward(grads=[grad], inputs=inputs, backend=backend, **attributes)[: len(inputs)],
        ]
        for backend in (None, "cuda")
    )
    for their, our in zip(theirs, ours, strict=True):
        assert their.tolist() != our.tolist()
        np.testing.assert_allclose(their.tolist(), our.tolist(), atol=0.03 * np.abs(our.tolist()).max())


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("hidden_by", ["lengths", "mask", "lengths and mask"])
def test_attention_hides_keys_as_on_the_cpu(hidden_by, causal):
    """All is finite and no row is masked whole, since a repair would cover what cuDNN left undefined."""
    need("cudnn")
    random = np.random.default_rng(1)
    q, grad = random.normal(size=(2, 3, 4, 5, 16))
    k, v = random.normal(size=(2, 3, 2, 13, 16))
    lengths = np.array([0, 7, 13]) if "lengths" in hidden_by else None
    mask = np.arange(13) % np.arange(2, 5).reshape(3, 1, 1, 1) != 1 if "mask" in hidden_by else None
    results = []
    for device in ("cpu", "cuda"):
        *inputs, pull = (ops.cast(on_card(x).to(device), dtype="float16") for x in (q, k, v, grad))
        inputs += [x if x is None else tensorops.from_dlpack(x).to(device) for x in (mask, lengths)]
        gradients = ops.attention.backward(grads=[pull], inputs=inputs, causal=causal)
        results.append([each.tolist() for each in (ops.attention(*inputs, causal=causal), *gradients[:3])])
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("spatial", [(5, 4), (3, 5, 4)])
def test_channels_last_is_as_on_the_cpu(spatial):
    need("cudnn")
    random = np.random.default_rng(1)
    order = (0, len(spatial) + 1, *range(1, len(spatial) + 1))
    stored = [random.integers(-4, 5, shape) for shape in ((2, *spatial, 6), (4, *[2] * len(spatial), 3))]
    results = []
    for device in ("cpu", "cuda"):
        x, weight = (on_card(each).to(device).permute(order) for each in stored)
        y = ops.conv(x, weight, groups=2, padding=1)
        gradients = ops.conv.backward(grads=[y], inputs=[x, weight], groups=2, padding=1)
        results.append([each.tolist() for each in (y, *gradients[:2])])
    assert results[0] == results[1]


@pytest.mark.parametrize("name", ["matmul", "conv"])
def test_a_missing_library_is_reported_and_its_calls_go_on(name, tmp_path):
    backend = PRODUCTS[name][0]
    need(backend)
    program = f"""
import tensorops, test_vendors
[library] = [each for each in tensorops.list_libraries() if each.backend == "{backend}"]
assert not library.loaded and "missing.so" in library.detail, library
assert test_vendors.sums("{name}") == {{64 * test_vendors.FINE}}
"""
    settings = {f"TENSOROPS_{backend.upper()}": str(tmp_path / "missing.so")}
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    subprocess.run(
        [sys.executable, "-B", "-c", program], env=os.environ | settings | {"PYTHONPATH": path}, check=True
    )
