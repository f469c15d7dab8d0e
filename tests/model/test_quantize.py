"""quantize, dequantize and quantized_matmul against the gguf package, llama.cpp and ONNX."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path

import gguf
import numpy as np
import onnxruntime
import pytest
import safetensors
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tensorops
from tensorops import ops

FIXED = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "mxfp4"]
SEARCHED = ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl"]
PLAIN = {"int8": (-128, 127), "uint8": (0, 255), "int4": (-8, 7), "uint4": (0, 15)}


def kind(name):
    return gguf.GGMLQuantizationType[name.upper()]


def quantize(x, name, *factors, **attributes):
    return np.asarray(ops.quantize(x, *factors, format=name, **attributes))


def decoded_by_gguf(blocks, name):
    with np.errstate(all="ignore"):
        return gguf.dequantize(blocks, kind(name))


@functools.cache
def ggml():
    package = Path(importlib.util.find_spec("llama_cpp").origin).parent
    library = ctypes.CDLL(str(min((package / "lib").glob("libggml-base*"))))
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    library.ggml_quantize_chunk.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
    return library


def quantized_by_ggml(x, name):
    blocks = np.empty(gguf.quant_shape_to_byte_shape(x.shape, kind(name)), np.uint8)
    ggml().ggml_quantize_chunk(kind(name), x.ctypes.data, blocks.ctypes.data, 0, *x.shape, None)
    return blocks


@functools.cache
def samples():
    random, shape = np.random.default_rng(0), (256, 256)
    normal = random.normal(size=shape)
    with safetensors.safe_open(Path(os.environ["MODEL"]) / "model.safetensors", "pt") as model:
        names = [name for name in model.keys() if "proj" in name]  # noqa: SIM118
        real = np.concatenate([model.get_slice(name)[:4].float().numpy().reshape(-1, 256) for name in names])
    all_samples = {
        "normal": normal,
        "uniform": random.uniform(-1, 1, shape),
        "heavy-tailed": random.standard_t(3, shape),
        "positive": random.uniform(1, 2, shape),
        "negative": normal - 20,
        "sparse": np.where(random.random(shape) < 0.1, normal, 0),
        "small": normal * 1e-4,
        "tiny": normal * 1e-6,
        "large": normal * 1e4,
        "constant": np.repeat(normal[:, :1], 256, axis=1),
        "SmolLM2": real,
    }
    return {label: np.ascontiguousarray(x, np.float32) for label, x in all_samples.items()}


@pytest.mark.parametrize("name", FIXED + SEARCHED)
def test_random_bytes_decode_to_the_bits_of_the_gguf_package(name):
    block_bytes = gguf.GGML_QUANT_SIZES[kind(name)][1]
    blocks = np.random.default_rng(1).integers(0, 256, (600, 7 * block_bytes), np.uint8)
    ours, theirs = np.asarray(ops.dequantize(blocks, format=name)), decoded_by_gguf(blocks, name)
    assert np.array_equal(np.isnan(ours), np.isnan(theirs))
    assert np.array_equal(ours.view(np.uint32)[~np.isnan(ours)], theirs.view(np.uint32)[~np.isnan(ours)])


@pytest.mark.parametrize("name", FIXED)
def test_the_bytes_are_those_of_the_gguf_package(name):
    random = np.random.default_rng(2)
    ties = random.integers(-254, 255, (256, 256)) / 2
    ties[:, ::32] = random.choice([-127, 127, -128, 128], (256, 8))
    just_below_powers = np.ldexp(1 - random.integers(0, 12, (256, 1)) * 2.0**-24, np.arange(-100, 100, 25))
    more = {
        "ties": ties,
        "zeros": np.zeros((1, 256)),
        "just below powers of two": np.repeat(just_below_powers, 32, axis=1),
        "too large": samples()["normal"] * 1e9,
    }
    for label, values in (samples() | more).items():
        x = values.astype(np.float32)
        with np.errstate(over="ignore"):
            assert np.array_equal(quantize(x, name), gguf.quantize(x, kind(name))), label


@pytest.mark.parametrize("name", SEARCHED)
def test_the_error_is_no_larger_than_llama_cpps(name):
    for label, x in samples().items():
        ours, theirs = (
            np.linalg.norm(decoded_by_gguf(blocks, name).astype(np.float64) - x)
            for blocks in (quantize(x, name), quantized_by_ggml(x, name))
        )
        assert ours <= theirs, label


@pytest.mark.parametrize("name", FIXED + SEARCHED)
def test_a_block_that_cannot_be_stored_has_no_finite_weight(name):
    size = gguf.GGML_QUANT_SIZES[kind(name)][0]
    clean = samples()["normal"].reshape(-1, size)[:40]
    for bad in [np.nan, np.inf, -np.inf] + ([] if name == "mxfp4" else [1e9, -1e9, 3e38]):
        x = clean.copy()
        x[5, 7] = bad
        blocks = quantize(x, name)
        assert not np.isfinite(decoded_by_gguf(blocks[5], name)).any()
        assert np.array_equal(np.delete(blocks, 5, axis=0), np.delete(quantize(clean, name), 5, axis=0))


def packed(codes, name):
    low_bits = codes.astype(np.uint8)
    return low_bits if name.endswith("8") else low_bits[:, ::2] & 15 | low_bits[:, 1::2] << 4


def model_of(nodes, constants, outputs, domains=()):
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "graph", [], results, constants)
    opsets = [helper.make_opsetid("", 21), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize(
    ("shape", "theirs", "ours"),
    [
        ((), {}, {}),
        ((6,), {"axis": 0}, {}),
        ((6, 5), {"axis": 1, "block_size": 14}, {}),
        ((6, 3), {"axis": 1, "block_size": 32}, {"group_size": 32}),
    ],
)
def test_plain_formats_follow_onnx(name, shape, theirs, ours):
    random, (low, high) = np.random.default_rng(3), PLAIN[name]
    # Many quotients are ties, and some saturate.
    x = (random.integers(2 * (low - high), 2 * (high - low), (6, 70)) / 8).astype(np.float32)
    scales = np.asarray(random.choice([0.25, 0.25, 0.3], shape), np.float32)
    zero_points = np.asarray(random.integers(low, high + 1, shape))
    zero = helper.make_tensor("zero", getattr(TensorProto, name.upper()), shape, zero_points.ravel().tolist())
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["codes"], **theirs),
        helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["y"], **theirs),
    ]
    constants = [numpy_helper.from_array(x, "x"), numpy_helper.from_array(scales, "scale"), zero]
    codes, y = ReferenceEvaluator(model_of(nodes, constants, ["codes", "y"])).run(None, {})
    blocks = quantize(x, name, scales, zero_points, **ours)
    assert np.array_equal(blocks, packed(codes.astype(np.int32), name))
    assert np.array_equal(ops.dequantize(blocks, scales, zero_points, format=name, **ours), y)


@pytest.mark.parametrize("exact", [False, True])
def test_the_product_follows_matmul_n_bits(exact):
    random, rows, width = np.random.default_rng(4), 40, 256
    x = random.normal(size=(5, width)).astype(np.float32)
    blocks = random.integers(0, 256, (rows, width // 2), np.uint8)
    scales = random.normal(size=(rows, width // 32)).astype(np.float32)
    sizes = {"K": width, "N": rows, "bits": 4, "block_size": 32}
    node = helper.make_node("MatMulNBits", ["x", "blocks", "scales"], ["y"], domain="com.microsoft", **sizes)
    arrays = {"x": x, "blocks": blocks.reshape(rows, -1, 16), "scales": scales}
    model = model_of([node], [numpy_helper.from_array(a, n) for n, a in arrays.items()], ["y"], [node.domain])
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    # Its zero point is 8 unless one is given.
    ours = np.asarray(ops.quantized_matmul(x, blocks, None, scales, 8, format="uint4", exact=exact))
    sizes_of_weights = abs(np.asarray(ops.dequantize(blocks, scales, 8, format="uint4")))
    half_steps = np.repeat(abs(x).reshape(5, -1, 32).max(axis=2), 32, axis=1) / 254
    assert (abs(ours - theirs) <= (1e-5 * abs(x) + (0 if exact else half_steps)) @ sizes_of_weights.T).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, b: ops.quantize(x, format="q4_k"), "rows of 96 elements.* the 256 in a block of q4_k"),
        (lambda x, b: ops.dequantize(b, format="q8_0"), "rows of 54 bytes.* the 34 bytes in a block of q8_0"),
        (lambda x, b: ops.quantize(x, 0.5, format="q4_0"), "q4_0 keeps its scales in its blocks"),
        (lambda x, b: ops.quantize(x, format="int4"), "int4 needs scales"),
        (lambda x, b: ops.quantize(x, x[0, :3], format="int4"), r"scales has shape \[3\].* each row \[2\]"),
        (lambda x, b: ops.quantized_matmul(x[:, :64], b, format="q4_0"), "holds 96 weights of q4_0"),
    ],
)
def test_a_refusal_names_its_cause(call, message):
    with pytest.raises(tensorops.Error, match=message):
        call(np.zeros((2, 96), np.float32), np.zeros((2, 54), np.uint8))
