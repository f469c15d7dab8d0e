"""Random shapes, elements and layouts."""

import math

import numpy as np
from numpy.testing import assert_array_equal


def extent(rng, most):
    return round(math.exp(rng.uniform(0, math.log(most))))


def shape_of(rng, most=100_000, rank=None):
    """Most have one long axis among short ones."""
    shape = [extent(rng, rng.choice([4, 20, 80])) for _ in range((rank or rng.integers(1, 5)) - 1)]
    shape.insert(rng.integers(len(shape) + 1), extent(rng, max(2, most // math.prod(shape))))
    return tuple(shape)


def elements(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    if np.dtype(dtype).kind == "b":
        return rng.random(shape) < 0.5
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def laid_out(rng, x):
    """The same elements, with the axes in any order, and perhaps with gaps or reversed."""
    order = rng.permutation(x.ndim) if rng.random() < 0.6 else np.arange(x.ndim)
    steps = rng.choice([1, 1, 1, 1, 1, 1, 1, 1, 2, -1], x.ndim)
    margins = rng.choice([0, 0, 0, 0, 3], x.ndim)
    whole = np.zeros((np.array(x.shape) * abs(steps) + margins)[order], x.dtype).transpose(np.argsort(order))
    view = whole[tuple(slice(m, None) for m in margins)][tuple(slice(None, None, s) for s in steps)]
    view[...] = x
    return view


def assert_same_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    bits = f"u{found.itemsize}"
    assert_array_equal(found.view(bits), expected.view(bits))
