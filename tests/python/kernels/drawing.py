"""Random shapes, elements and layouts."""

import ctypes
import math
import mmap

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


def fenced_zeros(rng, shape, dtype):
    """They touch a page that cannot be read, so a kernel that strays past that end crashes."""
    size, page = math.prod(shape) * dtype.itemsize, mmap.PAGESIZE
    room = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (memory, memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(page), 0) == 0
    start = page if rng.random() < 0.3 else page + room - size
    return np.frombuffer(memory.base, dtype, math.prod(shape), start).reshape(shape)


def laid_out(rng, x):
    """The same elements, with the axes in any order, and perhaps with gaps or reversed."""
    order = rng.permutation(x.ndim) if rng.random() < 0.6 else np.arange(x.ndim)
    steps = rng.choice([1, 1, 1, 1, 1, 1, 1, 1, 2, -1], x.ndim)
    margins = rng.choice([0, 0, 0, 0, 3], x.ndim)
    extents = (np.array(x.shape) - 1) * abs(steps) + 1 + margins
    whole = fenced_zeros(rng, extents[order], x.dtype).transpose(np.argsort(order))
    view = whole[tuple(slice(m, None) for m in margins)][tuple(slice(None, None, s) for s in steps)]
    view[...] = x
    return view


def assert_same_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    bits = f"u{found.itemsize}"
    assert_array_equal(found.view(bits), expected.view(bits))
