"""The factorisations' values and gradients, against PyTorch's.

Each case is a function of the outputs that does not depend on their arbitrary signs, phases or order. It is
written once, for either library.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tensorops
from tensorops import ops

OURS = SimpleNamespace(
    linalg=ops,
    matmul=ops.matmul,
    times=ops.multiply,
    abs=ops.abs,
    sum=ops.sum,
    sin=ops.sin,
    eigh=lambda x, upper: ops.eigh(x, upper=upper),
    eigvalsh=lambda x, upper: ops.eigvalsh(x, upper=upper),
)
THEIRS = SimpleNamespace(
    linalg=torch.linalg,
    matmul=torch.matmul,
    times=torch.mul,
    abs=torch.abs,
    sum=lambda x, axes=None: x.sum(axes),
    sin=torch.sin,
    eigh=lambda x, upper: torch.linalg.eigh(x, "U" if upper else "L"),
    eigvalsh=lambda x, upper: torch.linalg.eigvalsh(x, "U" if upper else "L"),
)


def svd(lib, x):
    u, s, vh = lib.linalg.svd(x, full_matrices=False)
    return lib.abs(u), s, lib.abs(vh), lib.matmul(u, vh)


def eigh(lib, x):
    values, vectors = lib.eigh(x, upper=True)
    return values, lib.abs(vectors)


def eig(lib, x):
    values, vectors = lib.linalg.eig(x)
    waves = lib.sin(lib.abs(values))
    return lib.sum(lib.times(values, waves), axes=-1), lib.sum(lib.sin(lib.abs(vectors)), axes=-1)


def eigvals(lib, x):
    values = lib.linalg.eigvals(x)
    return [lib.sum(lib.times(values, lib.sin(lib.abs(values))), axes=-1)]


def triangular(**attributes):
    return lambda lib, a, b: [lib.linalg.solve_triangular(a, b, **attributes)]


SQUARE = [[(2, 5, 5)], [(40, 40)]]
ANY = [*SQUARE, [(3, 7, 4)], [(4, 9)]]
SYSTEMS = [[(2, 5, 5), (2, 5, 3)], [(4, 4), (2, 3, 4, 1)], [(2, 1, 6, 6), (3, 6, 6)]]
# The function, the shapes of its inputs, and whether the first must be positive definite.
CASES = {
    "cholesky": (lambda lib, x: [lib.linalg.cholesky(x)], SQUARE, True),
    "cholesky, upper": (lambda lib, x: [lib.linalg.cholesky(x, upper=True)], SQUARE, True),
    "qr": (lambda lib, x: lib.linalg.qr(x), ANY, False),
    "lu": (lambda lib, x: lib.linalg.lu(x), ANY, False),
    "svd": (svd, ANY, False),
    "svdvals": (lambda lib, x: [lib.linalg.svdvals(x)], ANY, False),
    "eigh": (eigh, SQUARE, True),
    "eigvalsh": (lambda lib, x: [lib.eigvalsh(x, upper=False)], SQUARE, True),
    "eig": (eig, SQUARE, False),
    "eigvals": (eigvals, [*SQUARE, [(90, 90)]], False),
    "solve": (lambda lib, a, b: [lib.linalg.solve(a, b)], [*SYSTEMS, [(3, 4, 4), (4,)]], False),
    "solve_triangular": (triangular(upper=False), SYSTEMS, True),
    "solve_triangular, right": (triangular(upper=True, left=False, unitriangular=True), SYSTEMS[2:], False),
    "inv": (lambda lib, x: [lib.linalg.inv(x)], SQUARE, False),
    "slogdet": (lambda lib, x: lib.linalg.slogdet(x), SQUARE, False),
}


def assert_close(found, expected):
    expected = expected.detach().resolve_conj().numpy()
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, dtype):
    function, all_shapes, is_definite = CASES[name]
    torch.manual_seed(1)
    for shapes in all_shapes:
        inputs = [torch.randn(shape, dtype=dtype) for shape in shapes]
        if is_definite:
            inputs[0] = inputs[0] @ inputs[0].mH + torch.eye(shapes[0][-1])
        arrays = [each.numpy() for each in inputs]
        results = function(THEIRS, *(each.requires_grad_() for each in inputs))
        for found, expected in zip(function(OURS, *arrays), results, strict=True):
            assert_close(found, expected)

        weights = [torch.randn(each.shape, dtype=each.dtype) for each in results]
        loss = sum((each * weight).real.sum() for each, weight in zip(results, weights, strict=True))
        expected = list(torch.autograd.grad(loss, inputs))
        if name.startswith("cholesky"):
            # PyTorch leaves in a part that no Hermitian change of x can show.
            expected[0] = (expected[0] + expected[0].mH) / 2

        def our_loss(*given, weights=weights):
            total = 0.0
            for each, weight in zip(function(OURS, *given), weights, strict=True):
                total = ops.add(total, ops.sum(ops.real(ops.multiply(each, weight.numpy()))))
            return total

        gradients = tensorops.grad(our_loss, argnums=tuple(range(len(arrays))))(*arrays)
        for found, wanted in zip(gradients, expected, strict=True):
            assert_close(found, wanted)
