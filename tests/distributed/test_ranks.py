"""Collectives from Python. Each of three ranks runs this file."""

import numpy as np
import pytest

import tensorops
from tensorops import ops

WORLD = tensorops.Communicator()


def test_eager_calls():
    assert WORLD.size == 3
    x = np.array([WORLD.rank], np.float32)
    assert ops.all_gather(x, communicator=WORLD).tolist() == [0, 1, 2]
    ops.all_reduce(x, communicator=WORLD, reduction="mean", out=x)
    assert x == [1]


def test_a_compiled_step():
    @tensorops.compile
    def mean_gradient(w, rows):
        gradient = tensorops.grad(lambda w: ops.sum(ops.multiply(rows, w)))(w)
        return ops.all_reduce(gradient, communicator=WORLD, reduction="mean")

    rows = np.ones((WORLD.rank, 2), np.float32)
    assert mean_gradient(np.zeros(2, np.float32), rows).tolist() == [1, 1]


def test_errors():
    with pytest.raises(tensorops.Error, match="the ranks disagree"):
        ops.all_reduce(np.zeros(WORLD.rank), communicator=WORLD)
    closed = tensorops.Communicator(checks=False)
    closed.close()
    with pytest.raises(tensorops.Error, match="has been released"):
        ops.all_reduce(np.zeros(1), communicator=closed)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers(dtype):
    z = np.array([[1 + 2j], [3j], [-1]], dtype)
    own = z * WORLD.rank
    assert np.array_equal(ops.all_reduce(own, communicator=WORLD, reduction="mean"), z)
    assert np.array_equal(ops.all_gather(own, communicator=WORLD, axis=1), z * [0, 1, 2])
    assert np.array_equal(ops.reduce_scatter(own, communicator=WORLD), 3 * z[WORLD.rank, None])
    assert np.array_equal(ops.all_to_all(own, communicator=WORLD), z[WORLD.rank] * [[0], [1], [2]])
    assert ops.broadcast(own[0].reshape(()), communicator=WORLD, root=2).item() == 2 + 4j
    with pytest.raises(tensorops.Error, match="x is complex, which has no max"):
        ops.all_reduce(own, communicator=WORLD, reduction="max")
