"""These tests reach the CPU's methods for large, narrow and oddly laid out operands, on every tier.

The conformance cases are too small for many of them. The references are NumPy's.
"""

import functools
import zlib

import numpy as np
import pytest

import tensorops


class Tier:
    """The ops, run on one tier. They return NumPy arrays."""

    def __init__(self, name):
        self.name = name

    def __getattr__(self, op):
        call = functools.partial(self._run, getattr(tensorops.ops, op))
        call.backward = functools.partial(self._run, getattr(tensorops.ops, op).backward)
        return call

    def _run(self, function, *operands, **keywords):
        results = function(*operands, backend=self.name, **keywords)
        if isinstance(results, tuple):
            return tuple(None if each is None else np.asarray(each) for each in results)
        return np.asarray(results)


@pytest.fixture(params=[each.name for each in tensorops.list_backends() if each.device_type == "cpu"])
def tier(request):
    return Tier(request.param)


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
