"""Complex tensors and scalars: exchange, types, refusals, files and plans."""

import pickle

import numpy as np
import pytest

import tensorops
from tensorops import ops

TYPES = ["complex64", "complex128"]
Z = np.array([[1 + 2j, 3 - 4j, -0.5j], [0, 5, 1e-3 + 1j]])


@pytest.mark.parametrize("dtype", TYPES)
def test_exchange(dtype):
    array = Z.astype(dtype)[:, ::-1]
    for x in (tensorops.from_dlpack(array), tensorops.from_dlpack(array.__dlpack__())):
        assert x.dtype == dtype
        assert np.shares_memory(np.asarray(x), array)
        assert x.tolist() == np.asarray(x).tolist() == array.tolist()
        assert pickle.loads(pickle.dumps(x)).tolist() == array.tolist()
        assert x[0, 1].item() == complex(x[0, 1]) == 3 - 4j
        assert x[:0].tolist() == []
        assert x[:, :0].tolist() == [[], []]
    assert np.from_dlpack(ops.copy(array)).tolist() == array.tolist()


def test_repr():
    assert (
        repr(ops.copy(np.complex64([0.1 + 2j, 3.5 - 1j])))
        == "Tensor([(0.1+2j), (3.5-1j)], dtype='complex64')"
    )
    assert ops.copy(Z).dtype == complex


@pytest.mark.parametrize(("dtype", "part"), [("complex64", "float32"), ("complex128", "float64")])
def test_memory_need_be_aligned_only_to_a_part(dtype, part):
    memory = np.arange(2001, dtype=part)
    x = memory[1:].view(dtype)
    expected = x * 2j
    ops.multiply(x, 2j, out=x)
    assert np.array_equal(x, expected)
    assert memory[0] == 0


@pytest.mark.parametrize("dtype", TYPES)
def test_the_greatest_rank(dtype):
    x = (np.arange(2**16) * (1 - 2j)).astype(dtype).reshape((2,) * 16)
    assert np.array_equal(ops.copy(x.T), x.T)
    assert np.array_equal(ops.sum(x, axes=3, keepdims=True), x.sum(3, keepdims=True))
    assert np.array_equal(ops.take(x, np.array([1, 0]), axis=2), x[:, :, ::-1])


@pytest.mark.parametrize(
    ("x", "y", "result"),
    [
        ("complex64", "float64", "complex128"),
        ("complex64", "float16", "complex64"),
        ("complex64", "int64", "complex64"),
        ("complex128", "bool", "complex128"),
        ("complex64", 1j, "complex64"),
        ("complex64", 0.1, "complex64"),
        ("complex64", np.complex128(1j), "complex64"),
        ("float16", 1j, "complex64"),
        ("float64", np.complex64(1j), "complex128"),
        ("int64", 1j, "complex64"),
    ],
)
def test_promotion(x, y, result):
    y = np.ones(2, y) if isinstance(y, str) else y
    for got in (ops.add(np.ones(2, x), y), ops.add(y, np.ones(2, x))):
        assert got.dtype == result
        assert np.allclose(got, np.ones(2) + y)


def test_comparisons_use_true_values():
    assert ops.equal(np.int64([2**60 + 1, 2**60]), np.complex128([2**60])).tolist() == [False, True]
    assert ops.not_equal(np.int32([2**24 + 1, 2**24]), np.complex64([2**24])).tolist() == [True, False]
    assert ops.equal(np.complex64([0.1 + 0.1j, 0.1]), 0.1 + 0.1j).tolist() == [True, False]


def test_nothing_overflows_needlessly():
    for scale in (2.0**125, 2.0**-147):
        x, y = np.complex64([3 + 4j]) * scale, np.complex64([4 - 3j]) * scale
        assert ops.abs(x).item() == 5 * scale
        assert ops.divide(x, y).item() == 1j
        assert ops.sign(x).item() == np.complex64(0.6 + 0.8j)
    assert ops.mean(np.full(64, 2.0**127 + 1j, np.complex64)).item() == 2.0**127 + 1j
    assert ops.pow(np.complex64([1 + 1j, 1 + 1j, 0]), np.int32([10, -2, 0])).tolist() == [32j, -0.5j, 1]


def extreme_factors(dtype):
    """Factors whose running products overflow, come back, underflow and come back. All is exact."""
    power = np.finfo(dtype).maxexp - 28
    powers = np.repeat([power, -power, -power, power], 9)
    turns = np.resize([1j, -1, 1, -1j, 1j], len(powers))
    return (turns * 2.0**powers).astype(dtype), turns, powers


def assert_scaled(got, turns, powers):
    """That `got` is turns * 2^powers, rounded to its type."""
    got = np.asarray(got)
    with np.errstate(over="ignore"):
        for part, expected in ((got.real, turns.real), (got.imag, turns.imag)):
            assert np.array_equal(part, np.ldexp(expected, powers).astype(part.dtype))


# With two types in a call the CPU runs the decomposition, as a GPU does.
@pytest.mark.parametrize(("dtype", "result"), [*zip(TYPES, TYPES, strict=True), TYPES[::-1]])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_product_leaves_the_range_only_if_its_result_does(dtype, result, order):
    factors, turns, powers = extreme_factors(dtype)
    for shift in (0, 9, 18):
        x = np.array([np.roll(factors, shift)] * 3, order=order)
        assert ops.prod(x, axes=1, dtype=result).tolist() == [turns.prod()] * 3
    x = np.array([factors] * 3, order=order)
    assert ops.prod(np.pad(factors[:9].repeat(3), (0, 1)), dtype=result).item() == 0
    assert_scaled(ops.cumulative_prod(x, axis=1, dtype=result)[1], turns.cumprod(), powers.cumsum())
    [gradient] = ops.prod.backward(grads=[np.ones(3, result)], inputs=[x], axes=1, dtype=result)
    assert_scaled(gradient[1], (turns.prod() / turns).conj(), -powers)


@pytest.mark.parametrize("dtype", TYPES)
def test_the_gradient_of_running_products_passes_those_out_of_range(dtype):
    factors, turns, powers = extreme_factors(dtype)
    last = np.eye(len(factors), dtype=dtype)[-1]
    [gradient] = ops.cumulative_prod.backward(grads=[last], inputs=[factors])
    assert_scaled(gradient, (turns.prod() / turns).conj(), -powers)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_product_has_the_same_bits_in_any_batch(dtype):
    x = np.exp(1j * np.random.default_rng(0).normal(size=(20, 70))).astype(dtype)
    x[3, 5] = 0
    for function in (
        lambda x: ops.prod(x, axes=0, keepdims=True),
        lambda x: ops.cumulative_prod(x, axis=0),
        lambda x: ops.prod.backward(grads=[x[0]], inputs=[x], axes=0)[0],
        lambda x: ops.cumulative_prod.backward(grads=[x], inputs=[x], axis=0)[0],
    ):
        for columns in (slice(9, 10), slice(20, 61)):
            assert function(x[:, columns]).tolist() == function(x)[:, columns].tolist()


def test_the_gradient_of_sign():
    height = tensorops.grad(lambda z: ops.sum(ops.imag(ops.sign(ops.negative(z)))))
    for scale in (1, 2.0**100, 2.0**-100):
        z = np.complex64([2, 2j, 0]) * np.float32(scale)
        assert height(z).tolist() == [-0.5j / scale, 0, 0]
    assert ops.sign.backward(grads=[np.ones(2)])[0].tolist() == [0, 0]


def test_a_cast_in_place():
    x = np.arange(100.0)
    ops.cast(x, out=x.view(np.complex64), saturate=True)
    assert x.view(np.complex64).tolist() == list(range(100))


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("relu: input 'x' is complex128, and this op takes no complex", lambda: ops.relu(Z)),
        ("less: input 'y' is complex128, and this op takes no complex", lambda: ops.less(Z.real, 1j)),
        ("arange: output .* takes no complex", lambda: ops.arange(3, dtype="complex64")),
        ("cast: x is complex.* imaginary part", lambda: ops.cast(Z, dtype="float64")),
        ("sum: x is complex.* imaginary part", lambda: ops.sum(Z, dtype="float64")),
        ("mean: x is complex.* imaginary part", lambda: ops.mean(Z, dtype="float64")),
        ("full: fill_value is complex", lambda: ops.full(1j, shape=2, dtype="int32")),
        ("matmul: bias is complex", lambda: ops.matmul(Z.real, Z.real.T, 1j)),
        ("pad: value is complex", lambda: ops.pad(Z.real, 1j, before=1)),
        ("must be complex", lambda: ops.multiply.backward(grads=[Z.real], inputs=[Z, Z])),
        ("must be a float", lambda: ops.abs.backward(grads=[Z], inputs=[Z])),
        ("sign.* input 'x'", lambda: ops.sign.backward(grads=[Z])),
        ("must return a float", lambda: tensorops.grad(ops.sum)(Z)),
    ],
)
def test_refusals(words, call):
    with pytest.raises(tensorops.Error, match=words):
        call()


def test_a_second_derivative_is_refused():
    slope = tensorops.grad(lambda x: ops.real(ops.exp(ops.multiply(x, 1j))))
    assert slope(np.array(1.0)).item() == pytest.approx(-np.sin(1))
    with pytest.raises(tensorops.Error, match="does not pass complex"):
        tensorops.grad(slope)(np.array(1.0))


def test_a_gradient_by_a_python_number():
    assert tensorops.grad(ops.abs)(3 + 4j).item() == pytest.approx(0.6 + 0.8j)


def test_a_compiled_function_follows_both_parts_of_a_scalar():
    state = {}
    function = tensorops.compile(lambda x, c: ops.abs(ops.add(ops.multiply(ops.exp(x), c), state["d"])))
    for c, state["d"] in [(1 + 2j, 1j), (1 + 3j, 1j), (1 + 3j, 2j), (1 + 2j, 1j)]:
        assert np.allclose(function(Z.real, c), abs(np.exp(Z.real) * c + state["d"]))


def test_a_plan_with_constants_and_named_axes():
    weights = tensorops.constant(Z.T.copy())

    @tensorops.compile
    def power(x):
        spectrum = ops.matmul(ops.multiply(ops.add(x, 1), 1j), ops.conj(weights))
        return ops.sum(ops.square(ops.abs(ops.add(spectrum, ops.matmul(x, weights)))), axes=1)

    for rows in range(1, 8):
        x = np.arange(3.0 * rows).reshape(rows, 3)
        assert np.allclose(power(x), (abs((x + 1) * 1j @ Z.T.conj() + x @ Z.T) ** 2).sum(1))


@pytest.mark.parametrize("make", [np.asarray, tensorops.constant])
def test_nonzero(make):
    for function in (ops.nonzero, tensorops.compile(ops.nonzero)):
        assert np.array_equal(function(make(Z)), np.nonzero(Z))


@pytest.mark.parametrize("descr", ["<c8", ">c8", "<c16", ">c16"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_numpy_files(tmp_path, descr, order):
    array = Z.astype(descr, order=order)
    np.save(tmp_path / "z.npy", array)
    np.savez(tmp_path / "z.npz", z=array)
    for x in (tensorops.load(tmp_path / "z.npy"), tensorops.load(tmp_path / "z.npz")["z"]):
        assert (x.dtype, x.tolist()) == (array.dtype.name, array.tolist())
    tensorops.save(tmp_path / "back.npy", x.T)
    assert np.array_equal(np.load(tmp_path / "back.npy"), array.T)


def test_safetensors(tmp_path):
    peer = pytest.importorskip("safetensors.numpy")
    path, array = tmp_path / "z.safetensors", Z.astype("complex64")
    tensorops.save_safetensors(path, {"z": array})
    assert np.array_equal(peer.load_file(path)["z"], array)
    assert np.array_equal(tensorops.load_safetensors(path)["z"], array)
    with pytest.raises(tensorops.Error, match="has no complex128; cast the tensor to complex64"):
        tensorops.save_safetensors(path, {"z": Z})
