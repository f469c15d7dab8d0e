"""Ops on complex numbers give PyTorch's values and gradients, and the Array API standard's special cases."""

import cmath
import itertools
import math

import numpy as np
import pytest
import torch

import tensorops
from tensorops import ops

RANDOM = np.random.default_rng(0)
INF, NAN = math.inf, math.nan


def numbers(*shape):
    return RANDOM.normal(size=shape) + 1j * RANDOM.normal(size=shape)


X, Y, ROW = numbers(3, 4, 5), numbers(3, 4, 5), numbers(5)
REALS = RANDOM.normal(size=(4, 5))
INDICES = RANDOM.integers(0, 4, (3, 6, 5))
FUNCTIONS = ["exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
FUNCTIONS += ["asin", "acos", "atan", "asinh", "acosh", "atanh"]


def case(name, *inputs, peer=None, **attributes):
    return pytest.param(name, inputs, attributes, peer or getattr(torch, name), id=name)


def products():
    a, b = numbers(2, 6, 5), numbers(5, 7)
    pairs = [(a, b), (a, np.asfortranarray(b)), (a, ROW), (ROW, b), (ROW, ROW), (a.real, b), (a, b.real)]
    yield from (
        case("matmul", *pair, peer=lambda x, y: (x + 0j) @ (y + 0j))
        for pair in [*pairs, (a[..., ::2], b[::2, ::-1]), (a.real, ROW)]
    )
    a, b = numbers(2, 7, 130), numbers(130, 19)
    for right in (b, np.asfortranarray(b), b[:, 0], b[:, 0].copy(), numbers(2, 130, 1), b.real):
        yield case("matmul", a / 8, right, peer=lambda x, y: x @ (y + 0j))
    a, b = a[..., :5], b[:5, :7]
    yield case("matmul", a, b, numbers(7), peer=lambda x, y, bias: x @ y + bias)


CASES = [
    *(case(name, X) for name in FUNCTIONS),
    *(case(name, X) for name in ("expm1", "log1p", "log2", "square", "reciprocal", "negative")),
    *(case(name, X) for name in ("abs", "real", "imag", "conj", "angle")),
    case("sign", X, peer=torch.sgn),
    *(case(name, REALS) for name in ("real", "conj", "angle")),
    *(
        case(name, *pair)
        for name in ("add", "subtract", "multiply", "divide", "pow")
        for pair in [(X, Y), (X.T, ROW[:3]), (X, REALS), (REALS, X), (X, 2 - 1j), (REALS, 0.5j), (X, 3)]
    ),
    *products(),
    *(
        case(name, x, peer=lambda x, name=name, axis=axis: getattr(torch, name)(x, axis), axes=axis)
        for name, x, axis in itertools.product(("sum", "mean", "prod"), (X, X.T), (0, -1))
    ),
    case("sum", numbers(2, 20001) / 100, peer=lambda x: x.sum(1), axes=1),
    case("mean", numbers(3, 20001)),
    case("cumulative_sum", X, peer=lambda x: x.cumsum(1), axis=1),
    case("cumulative_prod", numbers(2, 11), peer=lambda x: x.cumprod(1), axis=1),
    case("cumulative_prod", X * (X.real < 1), peer=lambda x: x.cumprod(0), axis=0),
    case("prod", X, peer=lambda x: x.prod(2).prod(0), axes=(0, 2)),
    case("prod", X * (RANDOM.random(X.shape) < 0.8), peer=lambda x: x.prod(2), axes=2),
    *(
        case("vector_norm", X, peer=lambda x, p=p: torch.linalg.vector_norm(x, p), ord=p)
        for p in (1, 2, 3, INF)
    ),
    case("where", REALS > 0, X, REALS, peer=lambda chosen, x, y: torch.where(chosen, x, y + 0j)),
    case("concat", X, Y.real, peer=lambda *parts: torch.cat(parts, 1), axis=1),
    case("take", X, INDICES[0, :, 0], peer=lambda x, at: x[:, at], axis=1),
    case("take_along_axis", X, INDICES, peer=lambda x, at: x.gather(1, at), axis=1),
    case("scatter_add", X, INDICES, numbers(3, 6, 5), peer=lambda x, *rest: x.scatter_add(1, *rest), axis=1),
    case("tile", X, peer=lambda x: x.tile(2, 1), repetitions=(2, 1)),
    case("pad", X, peer=lambda x: torch.cat([x[..., -2:], x], 2), before=2, mode="circular"),
    case("tril", X),
    case("cast", REALS, peer=lambda x: x.to(torch.complex128), dtype="complex128"),
]


def is_inexact(x):
    return isinstance(x, np.ndarray) and x.dtype.kind in "fc"


def narrowed(x):
    return x.astype(np.complex64 if x.dtype.kind == "c" else np.float32, order="K") if is_inexact(x) else x


@pytest.mark.parametrize(("name", "inputs", "attributes", "peer"), CASES)
@pytest.mark.parametrize("is_narrow", [False, True])
def test_values_and_gradients(name, inputs, attributes, peer, is_narrow):
    inputs = [narrowed(x) if is_narrow else x for x in inputs]
    tolerance = 2e-5 if is_narrow else 1e-12
    theirs = [
        torch.tensor(x.copy(), requires_grad=is_inexact(x)) if hasattr(x, "shape") else x for x in inputs
    ]
    expected = peer(*theirs)

    def function(*arrays):
        return getattr(ops, name)(*arrays, **attributes)

    for got in (function(*inputs), tensorops.compile(function)(*inputs)):
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(got, expected.detach().resolve_conj(), tolerance, tolerance)

    weights = numbers(*expected.shape) if expected.is_complex() else RANDOM.normal(size=expected.shape)
    weights = torch.tensor(weights, dtype=expected.dtype)
    wanted = tuple(i for i, x in enumerate(inputs) if is_inexact(x))
    loss = tensorops.grad(lambda *arrays: ops.sum(ops.real(ops.multiply(function(*arrays), weights))), wanted)
    gradients = torch.autograd.grad((expected * weights).real.sum(), [theirs[i] for i in wanted])
    for got, gradient in zip(loss(*inputs), gradients, strict=True):
        assert got.dtype == gradient.dtype
        np.testing.assert_allclose(got, gradient.resolve_conj(), tolerance, tolerance)


def same_part(got, expected, has_sign):
    if not has_sign:
        got, expected = abs(got), abs(expected)
    if math.isnan(expected) or math.isnan(got):
        return math.isnan(expected) and math.isnan(got)
    return math.isclose(got, expected, rel_tol=1e-5) and math.copysign(1, got) == math.copysign(1, expected)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_special_cases_and_branch_cuts(name, dtype):
    """NumPy's are C's. Beside a part that is not finite, C leaves some signs open."""
    parts = [sign * size for size in (0.0, 0.5, 1.0, 2.0, INF) for sign in (1, -1)] + [NAN]
    points = np.array([complex(x, y) for x in parts for y in parts], dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, f"arc{name[1:]}" if name[0] == "a" else name)(points)
    for z, got, want in zip(
        points.tolist(), getattr(ops, name)(points).tolist(), expected.tolist(), strict=True
    ):
        turns_endlessly = name in ("exp", "tan", "tanh") and not cmath.isfinite(z)
        has_sign = not (
            cmath.isnan(z) or cmath.isnan(want) or (turns_endlessly and 0 in (want.real, want.imag))
        )
        assert same_part(got.real, want.real, has_sign), z
        assert same_part(got.imag, want.imag, has_sign), z


def test_a_pending_conjugation_is_refused():
    with pytest.raises(tensorops.Error, match="resolve_conj"):
        ops.copy(torch.tensor([1 + 2j]).conj())


def test_pytorch_shares_the_memory():
    theirs = torch.tensor([1 + 2j, 3 - 4j])
    back = torch.from_dlpack(tensorops.from_dlpack(theirs))
    assert (back.data_ptr(), back.dtype, back.tolist()) == (
        theirs.data_ptr(),
        torch.complex64,
        [1 + 2j, 3 - 4j],
    )


@pytest.mark.parametrize("inner", [40, 200, 300])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_row_of_a_product_is_the_same_alone(inner, dtype):
    a, b = numbers(9, inner).astype(dtype), numbers(inner, 150).astype(dtype)
    whole = np.asarray(ops.matmul(a, b))
    np.testing.assert_allclose(whole, a.astype(np.complex128) @ b, atol=2 * inner * np.finfo(dtype).eps)
    np.testing.assert_array_equal(np.asarray(ops.matmul(a[4:5], b)), whole[4:5])
