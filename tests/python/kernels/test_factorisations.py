"""The factorisations at sizes where LAPACK works in blocks and on several threads, judged by residuals."""

import shutil
import signal
import sys

import numpy as np
import pytest
from support import python, script

import tensorops
from tensorops import ops

TYPES = [np.float32, np.float64, np.complex64, np.complex128]
OPS = ["cholesky", "qr", "lu", "svd", "svdvals", "eigh", "eigvalsh", "eig", "eigvals", "inv", "slogdet"]


def noise(dtype, *shape):
    random = np.random.default_rng(sum(shape))
    x = random.normal(size=shape)
    return (x + 1j * random.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def definite(dtype, *shape):
    x = noise(dtype, *shape, shape[-1])
    return (x + adjoint(x) + 6 * shape[-1] ** 0.5 * np.eye(shape[-1])).astype(dtype)


def arrays(results):
    return [np.asarray(each) for each in (results if isinstance(results, tuple) else [results])]


@pytest.fixture
def run(tier):
    """Gives an op's results in double precision. They must have the same bits on one thread and on three."""

    def results_of(op, *inputs, **attributes):
        streams = [tensorops.Stream(threads=count) for count in (1, 3)]
        alone, shared = (arrays(getattr(tier, op)(*inputs, stream=each, **attributes)) for each in streams)
        assert [each.tobytes() for each in alone] == [each.tobytes() for each in shared]
        wide = [each.astype(np.promote_types(each.dtype, np.float64)) for each in alone]
        return wide if len(wide) > 1 else wide[0]

    return results_of


def assert_small(residual, size, like):
    """Far tighter than the stated bound, which is for the worst matrices."""
    assert np.abs(residual).max() <= 16 * max(like.shape[-2:]) ** 0.5 * np.finfo(like.dtype).eps * size


def assert_orthonormal(q, like):
    assert_small(adjoint(q) @ q - np.eye(q.shape[-1]), 1, like)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(270, 270), (1100, 37), (50, 190), (7, 40, 33)])
def test_factors_multiply_back(run, dtype, shape):
    x = noise(dtype, *shape)
    norm = np.abs(x).max() * max(shape[-2:]) ** 0.5
    p, lower, upper = run("lu", x)
    assert_small(p @ lower @ upper - x, norm, x)
    for is_full in (False, True) if max(shape) < 200 else (False,):
        q, r = run("qr", x, mode="complete" if is_full else "reduced")
        assert_small(q @ np.triu(r) - x, norm, x)
        assert_orthonormal(q, x)
        u, s, vh = run("svd", x, full_matrices=is_full)
        assert_small(u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :] - x, norm, x)
        assert_orthonormal(u, x)
        assert_orthonormal(adjoint(vh), x)
    assert_small(run("svdvals", x) - s, s.max(), x)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("upper", [False, True])
def test_hermitian_matrices(run, dtype, upper):
    x = definite(dtype, 340) if upper else definite(dtype, 5, 70)
    half = np.where(
        np.tri(x.shape[-1], dtype=bool).T if upper else np.tri(x.shape[-1], dtype=bool), x, np.nan
    )
    factor = run("cholesky", half, upper=upper)
    assert_small((adjoint(factor) @ factor if upper else factor @ adjoint(factor)) - x, np.abs(x).max(), x)
    values, vectors = run("eigh", half, upper=upper)
    assert_small(x @ vectors - vectors * values[..., None, :], values.max(), x)
    assert_orthonormal(vectors, x)
    assert_small(run("eigvalsh", half, upper=upper) - values, values.max(), x)


@pytest.mark.parametrize("dtype", TYPES)
def test_eigenvectors_of_a_general_matrix(run, dtype):
    x = noise(dtype, 150, 150)
    values, vectors = run("eig", x)
    assert_small(x @ vectors - vectors * values, np.abs(values).max(), x)
    distances = np.abs(run("eigvals", x)[:, None] - values)
    assert_small(np.r_[distances.min(0), distances.min(1)], np.abs(values).max() * 150**0.5, x)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("columns", [1, 3, 20, 300])
def test_systems(run, dtype, columns):
    a, b = noise(dtype, 210, 210), noise(dtype, 210, columns)
    x = run("solve", a, b)
    assert_small(a @ x - b, np.abs(a).max() * np.linalg.norm(x, axis=0).max(), a)
    a = definite(dtype, 420)
    for given in (a[:210, :210], a[:210, :210].T, a[::-2, ::-2]):
        for upper, part in ((False, np.tril(given)), (True, np.triu(given))):
            assert_small(part @ run("solve_triangular", given, b, upper=upper) - b, np.abs(b).max(), a)
            x = run("solve_triangular", given, b.T, upper=upper, left=False)
            assert_small(x @ part - b.T, np.abs(b).max(), a)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("order", [3, 130])
def test_a_matrix_is_unaffected_by_its_batch(op, order):
    x = definite(np.float32, 4, order)
    x[2, -1, 0] = np.inf
    for together, alone in zip(arrays(getattr(ops, op)(x)), arrays(getattr(ops, op)(x[3])), strict=True):
        assert np.isnan(together[2]).all()
        assert together[3].tobytes() == alone.tobytes()


def test_large_matrices_that_cannot_be_factorised(run):
    x = definite(np.float64, 200)
    x[150, :] = x[:, 150] = 0
    assert np.isnan(run("cholesky", x)).all()
    assert np.isnan(run("inv", x)).all()
    assert run("slogdet", x) == [0, -np.inf]
    p, lower, upper = run("lu", x)
    assert_small(p @ lower @ upper - x, np.abs(x).max(), x)


def test_the_ends_of_the_range(run):
    x = np.float32([[1, 1], [-1, 1]])
    for scale in np.float32([3e38, 1e-44]):
        sign, logarithm = run("slogdet", x * scale)
        assert (sign, logarithm) == (1, pytest.approx(np.log(2 * float(scale) ** 2)))
        assert run("solve", x * scale, np.float32([scale, scale])).tolist() == [0, 1]
    graded = np.diag(np.float32([2.0**100, 2.0**-100]))
    assert np.diag(run("inv", graded)).tolist() == [2.0**-100, 2.0**100]
    assert np.diag(run("cholesky", graded)).tolist() == [2.0**50, 2.0**-50]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_an_element_whose_magnitude_overflows(run, dtype):
    large = np.finfo(dtype).max * 0.875
    x = np.array([[0, 0, 0], [complex(large, large), 0, 0], [0, 0, large / 2]], dtype)
    assert run("svdvals", x).tolist() == [np.inf, pytest.approx(large / 2), 0]
    values, vectors = run("eigh", x)
    assert values.tolist() == [-np.inf, pytest.approx(large / 2), np.inf]
    assert_orthonormal(vectors, x)


def test_equal_eigenvalues_keep_their_own_gradients():
    x, weights = np.diag([2.0, 2, 5, 2]), np.arange(4.0)
    for values in (ops.eigvals, lambda x: ops.eig(x)[0]):
        gradient = tensorops.grad(
            lambda x, values=values: ops.sum(ops.multiply(ops.real(values(x)), weights))
        )
        assert np.array_equal(gradient(x), np.diag(weights))


def test_a_factor_that_is_too_large_is_explained():
    with pytest.raises(tensorops.Error, match="with full_matrices, u has matrices of 40000 by 40000"):
        ops.svd(np.ones((40000, 1)))


def test_unused_vectors_may_be_undetermined():
    identity = np.eye(3)
    assert np.array_equal(tensorops.grad(lambda x: ops.sum(ops.eigh(x)[0]))(identity), identity)
    assert np.array_equal(tensorops.grad(lambda x: ops.sum(ops.svd(x)[1]))(identity), identity)


@pytest.mark.parametrize("shape", [(3000, 3000), (40, 500, 500)])
def test_a_long_call_can_be_interrupted(shape):
    def stop(*_):
        raise TimeoutError

    x = np.random.default_rng(0).random(shape, np.float32)
    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    values = np.full(shape[:-1], np.nan, np.complex64)
    try:
        with pytest.raises(TimeoutError):
            ops.eigvals(x, out=values)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert np.isnan(values).any()
    assert ops.eigvals(np.eye(2)).tolist() == [1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_module_is_private_and_its_absence_is_explained(tmp_path):
    found = script("""
        import ctypes, tensorops
        def paths(name):
            return {line[line.index("/") : -1] for line in open("/proc/self/maps") if name in line}
        x = tensorops.ops.full(2.0, shape=(1, 1))
        assert not paths("/linalg.so")
        tensorops.ops.inv(x)
        [module], [library] = paths("/linalg.so"), paths("/libtensorops.so")
        assert not any(hasattr(ctypes.CDLL(module), name) for name in ("dgemm_", "dgesdd_", "xerbla_"))
        print(library)
    """)
    # A library that is loaded first stands for the one that the package would load.
    copy = shutil.copy(found, tmp_path)
    source = f"""
import ctypes
ctypes.CDLL({copy!r})
import tensorops
try:
    tensorops.ops.inv(tensorops.ops.full(2.0, shape=(1, 1)))
except tensorops.Error as error:
    print(error)
"""
    message = python("-c", source)
    assert message.startswith("inv: the module ")
    assert "libraries/linalg.so, which has LAPACK, cannot be opened" in message
