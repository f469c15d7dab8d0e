"""cuSOLVER at the sizes that choose between its routines. The largest are left to a real card."""

import os

import numpy as np
import pytest

import tensorops
from tensorops import ops

SQUARES = [(3, 3), (6, 5, 5), (2, 3, 4, 4), (2, 33, 33)]
if "EMULATOR" not in os.environ:
    SQUARES += [(2, 65, 65), (600, 600), (20, 130, 130), (40000, 2, 2)]
OBLONGS = [*SQUARES, (9, 4), (4, 9), (3, 7, 3), (3, 3, 7), (2, 130, 3), (2, 3, 40)]

pytestmark = pytest.mark.parametrize("dtype", ["float32", "complex128"])


def drawn(shape, dtype):
    if "cusolver" not in [each.name for each in tensorops.list_backends()]:
        pytest.skip("cusolver is not built")
    real, imaginary = np.random.default_rng(22).standard_normal((2, *shape))
    return (real + 1j * imaginary if dtype == "complex128" else real).astype(dtype)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def on_card(x):
    return tensorops.from_dlpack(x).to("cuda")


def run(op, x, *others, **attributes):
    """The outputs for x. In a batch that has a NaN too, they are NaN for that matrix and else the same."""

    def outputs(matrices):
        found = op(on_card(matrices), *map(on_card, others), **attributes)
        return [np.asarray(each.to("cpu")) for each in (found if isinstance(found, tuple) else [found])]

    results = outputs(x)
    if x.ndim > 2:
        spoilt = x.copy()
        spoilt[-1, ..., 0, 0] = np.nan
        for result, beside in zip(results, outputs(spoilt), strict=True):
            assert np.isnan(beside[-1]).all()
            assert_near(beside[:-1], result[:-1])
    return results


def assert_near(found, expected):
    side = max(np.shape(found)[-2:], default=1)
    bound = 32 * side * np.finfo(found.dtype).eps * max(np.abs(expected).max(), 1)
    assert np.abs(found - expected).max() <= bound


def assert_orthonormal(q):
    assert_near(adjoint(q) @ q, np.eye(q.shape[-1]))


@pytest.mark.parametrize("shape", OBLONGS)
def test_factors_of_any_matrix(shape, dtype):
    x, k = drawn(shape, dtype), min(shape[-2:])
    p, lower, upper = run(ops.lu, x)
    assert_near(p @ lower @ upper, x)
    for is_full in (False, True):
        q, r = run(ops.qr, x, mode="complete" if is_full else "reduced")
        assert_near(q @ np.triu(r), x)
        u, s, vh = run(ops.svd, x, full_matrices=is_full)
        assert_near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], x)
        for columns in (q, u, adjoint(vh)):
            assert_orthonormal(columns)
    assert_near(*run(ops.svdvals, x), s)


@pytest.mark.parametrize("shape", SQUARES)
@pytest.mark.parametrize("upper", [False, True])
def test_hermitian_matrices(shape, upper, dtype):
    root = drawn(shape, dtype)
    x = root @ adjoint(root) + np.eye(shape[-1], dtype=dtype)
    half = np.triu(x) if upper else np.tril(x)
    (factor,) = run(ops.cholesky, half, upper=upper)
    assert_near(adjoint(factor) @ factor if upper else factor @ adjoint(factor), x)
    values, vectors = run(ops.eigh, half, upper=upper)
    assert_near(vectors * values[..., None, :] @ adjoint(vectors), x)
    assert_orthonormal(vectors)


@pytest.mark.parametrize("shape", [shape for shape in SQUARES if shape[0] < 1000])
def test_eig(shape, dtype):
    x = drawn(shape, dtype)
    values, vectors = run(ops.eig, x)
    assert_near(vectors * values[..., None, :], x @ vectors)
    assert_near(np.linalg.norm(vectors, axis=-2), 1)


@pytest.mark.parametrize("shape", SQUARES)
def test_systems(shape, dtype):
    n = shape[-1]
    # Its largest elements are off the diagonal, so that rows are exchanged.
    dominant = drawn(shape, dtype) / (4 * n) + np.eye(n, dtype=dtype)
    a, b = np.roll(dominant, 1, axis=-2), drawn((n, 3), dtype)
    assert_near(a @ run(ops.solve, a, b)[0], b)
    assert_near(a @ run(ops.inv, a)[0], np.eye(n))
    assert_near(b.T, run(ops.solve_triangular, dominant, b.T, left=False)[0] @ np.tril(dominant))
    sign, logarithm = run(ops.slogdet, a)
    np.testing.assert_allclose(sign * np.exp(logarithm), np.linalg.det(a), rtol=32 * n * np.finfo(dtype).eps)


def test_a_plan_gives_the_eager_bits(dtype):
    def everything(x):
        return (*ops.qr(x), *ops.svd(x), *ops.eigh(x), *ops.eig(x), *ops.slogdet(x), ops.solve(x, x))

    for shape in [(5, 5), (6, 5, 5)]:
        x = on_card(drawn(shape, dtype))
        for planned, eager in zip(tensorops.compile(everything)(x), everything(x), strict=True):
            assert planned.tolist() == eager.tolist()
