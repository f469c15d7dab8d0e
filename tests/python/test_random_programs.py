"""Random programs, whose outside state changes between calls and within them, compiled and eager."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tensorops import checkpoint, compile, detach, from_dlpack, grad, ops

UNARY = [ops.tanh, ops.sin, ops.negative, ops.sigmoid, lambda x: x.flip(0)]
BINARY = [ops.add, ops.subtract, lambda x, y: ops.multiply(ops.tanh(x), y)]


class World(SimpleNamespace):
    """All that a program can see. Two of one seed go through the same states."""

    def __init__(self, seed, size):
        self.rng, self.size = np.random.default_rng(seed), size
        self.batch, self.buffer, self.written, self.kept = (self.array() for _ in range(4))
        self.rate, self.flag, self.seed, self.log = 0.5, False, 0, []

    def array(self):
        return self.rng.uniform(-1, 1, self.size)

    def change(self):
        kind = self.rng.integers(5)
        self.rate = self.rng.uniform(-1, 1) if self.rng.integers(4) else int(self.rng.integers(3))
        if kind == 0:
            self.batch = self.array()
        elif kind == 1:
            self.batch[:] = self.array()
        elif kind == 2:
            self.batch = self.array()[::-1]
        elif kind == 3:
            self.flag = not self.flag


def refill(world, x, y, n):
    world.buffer[n] = world.rng.uniform()
    return ops.add(x, world.buffer)


def write(world, x, y, n):
    ops.tanh(detach(x), out=world.written)
    world.log.append(float(world.written[n]))
    return ops.add(y, detach(world.written[::-1].copy()))


def store(world, x, y, n):
    before, world.kept = world.kept, ops.tanh(x)
    return ops.add(y, before)


def drop(world, x, y, n):
    world.seed += 1
    return ops.dropout(x, p=0.25, seed=world.seed, offset=n)


# These are smooth in x and y, and their effects can be repeated.
SMOOTH = [
    lambda world, x, y, n: UNARY[n](x),
    lambda world, x, y, n: BINARY[n % len(BINARY)](x, y),
    lambda world, x, y, n: ops.multiply(x, world.rate),
    lambda world, x, y, n: ops.multiply(x, world.batch),
    lambda world, x, y, n: ops.add(x, world.array()),
    lambda world, x, y, n: ops.cos(x) if world.flag else y,
    lambda world, x, y, n: ops.subtract(x, ops.mean(y)),
    drop,
]


def count(world, x, y, n):
    ops.add(world.written, 0.125, out=world.written)
    return ops.multiply(x, float(world.written[n]))


def inner_gradient(world, x, y, n):
    return grad(lambda a: ops.sum(ops.multiply(ops.sin(a), count(world, y, y, n))))(x)


def program(seed, statements):
    rng = random.Random(seed)
    lines = [
        (rng.choice(statements), rng.randrange(3), rng.randrange(9), rng.randrange(5)) for _ in range(12)
    ]

    def run(world, x):
        values = [ops.copy(x)]
        for statement, first, second, n in lines:
            x, y = values[-1 - first % len(values)], values[second % len(values)]
            values.append(statement(world, x, y, n))
        return ops.add(values[-1], values[len(values) // 2])

    return run


def size_for(seed):
    """The larger is too large to be copied when an op reads it."""
    return 5000 if seed % 4 == 0 else 6


@pytest.mark.parametrize("seed", range(40))
def test_a_compiled_program_has_the_eager_results_and_effects(seed):
    eager = program(seed, [*SMOOTH, refill, write, store, inner_gradient])
    fast = compile(eager)
    ours, theirs = World(seed, size_for(seed)), World(seed, size_for(seed))
    for _ in range(6):
        assert_array_equal(fast(ours, ours.array()), eager(theirs, theirs.array()), strict=True)
        for name in ("kept", "written", "buffer", "log", "seed"):
            assert_array_equal(getattr(ours, name), getattr(theirs, name))
        ours.change()
        theirs.change()


@pytest.mark.parametrize("seed", range(24))
def test_a_gradient_is_the_eager_programs_slope(seed):
    size = size_for(seed)
    eager = program(seed, [*SMOOTH, count] + [refill] * (size == 6))

    def loss(x, world):
        return ops.sum(ops.sin(eager(world, x)))

    gradient = grad(loss)
    worlds = ours, above, below = [World(seed, size) for _ in range(3)]
    rng = np.random.default_rng(seed)
    for _ in range(5):
        x, step = rng.uniform(-1, 1, size), rng.uniform(-1e-6, 1e-6, size)
        slope = (loss(x + step, above).item() - loss(x - step, below).item()) / 2
        # The two sums are rounded to a part in 10^16 of at most `size`.
        assert_allclose(np.dot(gradient(x, ours), step), slope, rtol=1e-6, atol=size * 1e-15)
        assert_array_equal(ours.written, above.written)
        for world in worlds:
            world.change()


def rolled(x, n):
    cut = x.shape[1] * n // 5
    return ops.concat(x[:, cut:], x[:, :cut], axis=1)


def overwritten(x, y, n):
    z = ops.sin(x)
    ops.tanh(y[: len(y) // 2], out=z[: len(y) // 2])
    return z


# Each keeps the shape [rows, columns], and has sizes among its views' arguments, attributes or numbers.
RESHAPING = [
    lambda x, y, n: UNARY[n](x),
    lambda x, y, n: BINARY[n % len(BINARY)](x, y),
    lambda x, y, n: ops.add(x, y[:1]),
    lambda x, y, n: ops.subtract(x, ops.mean(y, axes=n % 2, keepdims=True)),
    lambda x, y, n: ops.tanh(ops.matmul(ops.matmul(x, y.T), x)),
    lambda x, y, n: ops.copy(x.T).reshape(x.shape),
    lambda x, y, n: ops.multiply(x, 1 / x.size),
    lambda x, y, n: ops.add(x, y[-1].broadcast_to(x.shape)),
    lambda x, y, n: ops.add(x, ops.cast(ops.arange(n, n + x.shape[1]), dtype=x.dtype)),
    lambda x, y, n: ops.add(x, ops.random_uniform(shape=x.shape, seed=len(x), dtype=x.dtype)),
    lambda x, y, n: ops.tile(x, repetitions=(1, len(x)))[:, -x.shape[1] :],
    lambda x, y, n: ops.tril(x, k=len(x) - n),
    lambda x, y, n: checkpoint(ops.softmax)(ops.cos(x)),
    lambda x, y, n: rolled(x, n),
    overwritten,
]


@pytest.mark.parametrize("seed", range(30))
def test_a_program_at_many_shapes_is_one_plan_with_the_eager_bits(seed):
    body = program(seed, [lambda world, x, y, n, line=line: line(x, y, n) for line in RESHAPING])

    def eager(x):
        return body(None, from_dlpack(x))

    def loss(x):
        return ops.sum(ops.sin(eager(x)))

    rng = np.random.default_rng(seed)
    arrays = [rng.uniform(-1, 1, rng.integers(1, 6, 2)) for _ in range(7)]
    fast, gradient = compile(eager), grad(loss)
    held, held_gradient = fast.plan(arrays[-1]), gradient.plan(arrays[-1])
    for x in [*arrays, arrays[0].T, arrays[1][::-1], *arrays[:2]]:
        for function in (fast, held):
            assert_array_equal(function(x), eager(x), strict=True)
        for function in (gradient, held_gradient):
            assert_array_equal(function(x), grad(loss)(x), strict=True)
    assert [each._cache.plan_count for each in (fast, gradient, held, held_gradient)] == [1] * 4
