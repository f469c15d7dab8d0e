"""With a plugin that has taken the names of `copy`, `cast`, `full` and other built-in ops."""

import pickle

import numpy as np
import pytest

import tensorops
from tensorops import builtin, ops

X = np.array([1, 2], np.float32)


def test_ops_has_the_plugins_and_builtin_has_ours():
    assert ops.negative(X).tolist() == [42, 42]
    assert builtin.negative(X).tolist() == [-1, -2]
    assert builtin.add is ops.add
    assert pickle.loads(pickle.dumps(builtin.negative)) is builtin.negative
    with pytest.raises(AttributeError, match="tensorops::nothing"):
        _ = builtin.nothing


def test_the_package_itself_calls_ours():
    x = tensorops.from_dlpack(X)
    assert np.asarray(x, np.float64).tolist() == [1, 2]
    assert np.array(x, copy=True).tolist() == [1, 2]
    assert x.flip(0).tolist() == [2, 1]
    assert tensorops.grad(ops.square)(3.0).item() == 6
    out = np.empty(2, np.float32)
    tensorops.compile(lambda x: x)(X, out=out)
    assert out.tolist() == [1, 2]
