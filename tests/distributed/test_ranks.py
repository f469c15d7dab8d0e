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
