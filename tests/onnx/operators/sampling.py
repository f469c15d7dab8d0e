"""Operators that draw random numbers."""

from exchange import TYPES
from graph import maps

from tensorops import ops

from .common import made


@maps("Dropout")
def dropout(x, ratio=0.5, training=None, *, seed=0):
    p = 0 if not training else 0.5 if ratio is None else float(ratio)
    return ops.dropout(x, p=p, seed=seed, want=["mask"])


@maps("RandomUniformLike")
def uniform_like(x, *, low=0, high=1, dtype=0, seed=0):
    dtype = TYPES.get(dtype, x.dtype)
    return made(ops.random_uniform, shape=x.shape, dtype=dtype, low=low, high=high, seed=int(seed))


@maps("Bernoulli")
def bernoulli(p, *, dtype=0, seed=0):
    return ops.cast(ops.less(uniform_like(p, seed=seed), p), dtype=TYPES.get(dtype, p.dtype))
