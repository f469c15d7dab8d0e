"""quantized_matmul against its definition in float64, on the weights that dequantize gives."""

import ml_dtypes
import numpy as np
import pytest
from drawing import assert_same_bits, extent, laid_out

import tensorops
from tensorops import ops

# The weights and the bytes of a block, and where its float16 factors lie.
GGUF = {
    "q8_0": (32, 34, [0]),
    "q4_0": (32, 18, [0]),
    "q4_1": (32, 20, [0, 2]),
    "q5_0": (32, 22, [0]),
    "q5_1": (32, 24, [0, 2]),
    "q2_k": (256, 84, [80, 82]),
    "q3_k": (256, 110, [108]),
    "q4_k": (256, 144, [0, 2]),
    "q5_k": (256, 176, [0, 2]),
    "q6_k": (256, 210, [208]),
    "iq4_nl": (32, 18, [0]),
    "mxfp4": (32, 17, []),
}
PLAIN = ["int8", "uint8", "int4", "uint4"]
FORMATS = [*GGUF, *PLAIN]


def random_bytes(rng, shape):
    """Some draws have only the greatest codes, with which a narrow sum would overflow."""
    choices = [np.arange(256), np.arange(256), [255], [127], [128, 0x88]][rng.integers(5)]
    return rng.choice(choices, shape).astype(np.uint8)


def draw_weights(rng, name, rows, most):
    """The blocks, their width, and the op's other keywords."""
    if name in GGUF:
        elements, size, factors = GGUF[name]
        blocks = random_bytes(rng, (rows, extent(rng, most / elements), size))
        for at in factors:
            blocks[..., at : at + 2] = rng.standard_normal((*blocks.shape[:2], 1)).astype("f2").view("u1")
        if name == "mxfp4":
            blocks[..., 0] = rng.integers(120, 130, blocks.shape[:2])
        return blocks.reshape(rows, -1), blocks.shape[1] * elements, {"format": name}
    blocks = random_bytes(rng, (rows, 16 * extent(rng, most / 32) + rng.choice([0, 0, 1, 7])))
    width = blocks.shape[1] * (2 if name.endswith("4") else 1)
    group_size = int(rng.choice([32, 32, 96, 128, 1024, width]))
    shape = (rows, -(-width // group_size))
    scales = rng.standard_normal(shape).astype(rng.choice(["f4", "f2"]))
    keywords = {"format": name, "group_size": group_size, "scales": laid_out(rng, scales)}
    if rng.random() < 0.6:
        keywords["zero_points"] = rng.integers(0, 16, shape).astype(rng.choice(["u1", "f4"]))
    return blocks, width, keywords


def draw_x(rng, rows, width):
    if rng.random() < 0.2:
        return np.full((rows, width), rng.choice([-3, 5]), "f4")
    return (rng.standard_normal((rows, width)) * np.exp(rng.uniform(-3, 3, (rows, 1)))).astype("f4")


def rounded(x):
    """Each run of 32 as multiples of its largest magnitude / 127."""
    runs = np.pad(x.astype("f4"), ((0, 0), (0, -x.shape[1] % 32))).reshape(len(x), -1, 32)
    step = np.abs(runs).max(-1, keepdims=True) * np.float32(1 / 127)
    return (np.rint(runs / step) * step.astype("f8")).reshape(len(x), -1)[:, : x.shape[1]]


@pytest.mark.parametrize("name", FORMATS)
def test_a_product_is_that_of_the_rounded_activations(tier, rng, name):
    for _ in range(12):
        blocks, width, keywords = draw_weights(rng, name, extent(rng, 300), 2600)
        x, bias = draw_x(rng, extent(rng, 150), width), rng.standard_normal(len(blocks)).astype("f4")
        weights = np.asarray(ops.dequantize(blocks, **keywords), "f8")
        found = tier.quantized_matmul(laid_out(rng, x), laid_out(rng, blocks), bias, **keywords)
        # A weight may be the small difference of a scaled code and a minimum.
        terms = np.abs(x).sum(-1, keepdims=True) * np.abs(weights).max(-1) + np.abs(bias)
        assert (np.abs(found - (rounded(x) @ weights.T + bias)) <= 4e-6 * terms).all()


@pytest.mark.parametrize("name", FORMATS)
def test_a_row_has_the_same_bits_in_any_batch_with_any_threads_and_with_a_constant(tier, rng, name):
    threads = tensorops.get_num_threads()
    blocks, width, keywords = draw_weights(rng, name, 211, 2600)
    x = rng.standard_normal((277, width)).astype("f4")
    whole = tier.quantized_matmul(x, blocks, **keywords)
    constant = tensorops.constant(blocks)
    try:
        for count in (1, 2, 3, 4, 5, 8, 9, 11, 12, 13, 16, 17, 21, 130, 277):
            tensorops.set_num_threads(int(rng.integers(1, 6)))
            rows = rng.permutation(len(x))[:count]
            assert_same_bits(tier.quantized_matmul(x[rows], constant, **keywords), whole[rows])
    finally:
        tensorops.set_num_threads(threads)
    assert constant.derived_bytes >= blocks.nbytes


@pytest.mark.parametrize("name", FORMATS)
def test_a_constant_s_bytes_come_back_from_its_panels(tier, rng, name):
    blocks, width, keywords = draw_weights(rng, name, 1237, 1500)
    constant = tensorops.constant(blocks)
    tier.quantized_matmul(np.ones(width, "f4"), constant, **keywords)
    assert constant.derived_bytes > 0
    assert_same_bits(ops.copy(constant), blocks)


@pytest.mark.parametrize("name", ["q4_0", "q6_k", "q4_1", "uint4"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_an_activation_that_is_not_finite_spoils_its_own_row_alone(tier, rng, name, special):
    blocks, width, keywords = draw_weights(rng, name, 40, 600)
    x = draw_x(rng, 14, width)
    x[5] = 0
    expected = tier.quantized_matmul(x, blocks, **keywords)
    x[3, rng.integers(width)] = special
    found = tier.quantized_matmul(x, blocks, **keywords)
    assert np.isnan(found[3]).all()
    assert not found[5].any()
    assert_same_bits(np.delete(found, 3, 0), np.delete(expected, 3, 0))


@pytest.mark.parametrize("scale", [2.0**-140, 2.0**-120, 2.0**100])
def test_activations_of_any_size_keep_their_digits(tier, rng, scale):
    codes = rng.integers(-127, 128, (50, 64)).astype("i1")
    x = (rng.integers(-127, 128, (3, 64)) * scale).astype("f4")
    found = tier.quantized_matmul(x, codes, scales=np.full(50, 1024, "f4"), format="int8")
    weights = codes.astype("f8") * 1024
    assert (np.abs(found - x @ weights.T) <= 0.51 * scale * np.abs(weights).sum(-1)).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_activations_give_the_float32_result_rounded_once(tier, rng, dtype):
    blocks, width, keywords = draw_weights(rng, "q5_0", 70, 900)
    x = (rng.standard_normal((2, 9, width)) / 64).astype(dtype)
    expected = tier.quantized_matmul(x.astype("f4"), blocks, **keywords).astype(dtype)
    found = ops.quantized_matmul(x, blocks, backend=tier.name, **keywords)
    assert_same_bits(np.asarray(found, dtype), expected)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("rows", [1, 6, 45])
def test_a_plan_fuses_products_and_keeps_their_bits(rng, rows, exact):
    formats = ["q5_0", "q8_0", "q4_k", "q6_k", "iq4_nl"]
    floats = [rng.standard_normal((count, 256)).astype("f4") for count in (256, 256, 256, 256, 75)]
    weights = [tensorops.constant(ops.quantize(w, format=f)) for w, f in zip(floats, formats, strict=True)]
    bias = rng.standard_normal(256).astype("f4")

    def block(x):
        def project(y, n, *rest):
            return ops.quantized_matmul(y, weights[n], *rest, format=formats[n], exact=exact)

        a, b, c = project(x, 0, bias), project(x, 1), project(x, 2, bias)
        mixed = ops.add(x, project(ops.concat([a, b, c], axis=1)[:, 100:356], 3, bias))
        return mixed, ops.silu(project(mixed, 4))

    x = rng.standard_normal((rows, 256)).astype("f4")
    compiled = tensorops.compile(block)
    for found, expected in zip(compiled(x), block(x), strict=True):
        assert_same_bits(found, expected)
    names = [step.name for step in compiled.plan(x).profile(x).steps]
    assert sum("quantized_matmul" in name for name in names) == (5 if exact else 3)


def test_a_row_too_wide_for_memory_is_an_error(tier):
    x, blocks = np.broadcast_to(np.float16(0), (2, 2**60)), np.broadcast_to(np.uint8(0), (1, 2**55 * 18))
    with pytest.raises(tensorops.Error, match=r"memory|too large|overflow"):
        tier.quantized_matmul(x, blocks, format="q4_0")


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("group_size", [32, 96, 128])
def test_few_rows_by_a_constant_of_many_groups(tier, rng, name, has_zero_points, group_size):
    groups = 189  # a whole number of the longest chunks
    width = groups * group_size
    blocks = rng.integers(0, 256, (40, width // (2 if name.endswith("4") else 1))).astype("u1")
    factors = {"scales": rng.standard_normal((40, groups)).astype("f4")}
    if has_zero_points:
        factors["zero_points"] = rng.integers(0, 16, (40, groups)).astype("u1")
    constants = {key: tensorops.constant(each) for key, each in factors.items()}
    x = rng.standard_normal((4, width)).astype("f4")
    weights = np.asarray(ops.dequantize(blocks, format=name, **factors), "f8")
    whole = tier.quantized_matmul(x, blocks, format=name, **factors)
    terms = np.abs(x).sum(-1, keepdims=True) * np.abs(weights).max(-1)
    assert (np.abs(whole - rounded(x) @ weights.T) <= 4e-6 * terms).all()
    for count in (1, 4):
        found = tier.quantized_matmul(x[:count], tensorops.constant(blocks), format=name, **constants)
        assert_same_bits(found, whole[:count])
