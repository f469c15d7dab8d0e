"""order="K": results that lie in memory as their operands do."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import refused

from tensorops import compile, ops, shape_only

ORDERS = list(itertools.permutations(range(3)))


def permuted(order):
    return np.arange(24, dtype=np.float32).reshape(2, 3, 4).transpose(order)


def strides(tensor):
    return np.asarray(tensor).strides


@pytest.mark.parametrize("order", ORDERS)
def test_a_result_follows_the_first_input_of_its_shape(order):
    x = permuted(order)
    for found in (ops.add(x, x.copy(), order="K"), ops.add(x[:1].copy() * 0, 2 * x, order="K")):
        assert_array_equal(found, 2 * x)
        assert strides(found) == x.strides
    assert ops.add(x, x).is_contiguous
    assert ops.add(x, x, order="C").is_contiguous


@pytest.mark.parametrize("order", ORDERS)
def test_a_gradient_follows_its_input_or_else_the_given_gradient(order):
    x = permuted(order)
    (found,) = ops.square.backward(grads=[x.copy()], inputs=[x], order="K")
    assert_array_equal(found, 2 * x * x)
    assert strides(found) == x.strides
    (found,) = ops.negative.backward(grads=[x], inputs=[shape_only(x.shape, "float32")], order="K")
    assert_array_equal(found, -x)
    assert strides(found) == x.strides


def test_a_result_has_no_gaps_and_runs_forwards():
    x = permuted((2, 1, 0))[::-2]
    found = ops.abs(x, order="K")
    assert_array_equal(found, x)
    assert np.asarray(found).flags.f_contiguous


def test_a_layer_keeps_images_channels_last():
    x = np.random.default_rng(0).standard_normal((2, 6, 6, 5), np.float32).transpose(0, 3, 1, 2)
    w = np.ones((7, 5, 3, 3), np.float32)
    found = ops.conv(x, w, order="K")
    assert_array_equal(found, ops.conv(x, w))
    assert np.asarray(found).transpose(0, 2, 3, 1).flags.c_contiguous


def test_other_results_are_row_major_and_given_ones_keep_their_strides():
    x = permuted((2, 1, 0))
    assert ops.sum(x, axes=0, order="K").is_contiguous
    assert ops.nonzero(x, order="K").is_contiguous
    out = np.empty(x.shape, np.float32)
    assert_array_equal(ops.abs(x, out=out, order="K"), x)


def test_what_is_refused():
    x = permuted((2, 1, 0))
    with refused("ARGUMENT", "order.*'C' or 'K'"):
        ops.abs(x, order="F")
    with refused("UNSUPPORTED", "order"):
        compile(lambda x: ops.abs(x, order="K"))(x)
