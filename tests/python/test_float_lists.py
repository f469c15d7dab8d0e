"""Attributes that are lists of floats, as resize's scales is."""

import numpy as np
import pytest
from support import refused

import tensorops
from tensorops import ops

X = np.arange(24, dtype=np.float32).reshape(1, 1, 4, 6)


@pytest.mark.parametrize("scales", [2, 2.0, np.float32(2), [2], (2.0, 2), np.array(2.0), np.float32([2, 2])])
def test_a_number_or_any_iterable_of_them_is_taken(scales):
    assert ops.resize(X, scales=scales).shape == (1, 1, 8, 12)


@pytest.mark.parametrize("scales", [True, "2", [None], [[2]], {"a": 1}])
def test_anything_else_is_refused(scales):
    with refused("ARGUMENT", "scales"):
        ops.resize(X, scales=scales)


def test_the_registry_names_the_type():
    assert {each.name: each.type for each in tensorops.describe_op("resize").attributes}["scales"] == "floats"


def test_lists_that_give_one_shape_are_told_apart():
    def both(x):
        return [ops.resize(x, scales=[1.5, each], mode="linear") for each in (1.5, 1.6)]

    first, second = both(X)
    assert first.shape == second.shape and first.tolist() != second.tolist()
    assert [each.tolist() for each in tensorops.compile(both)(X)] == [first.tolist(), second.tolist()]


def test_a_compiled_function_follows_scales_and_sizes_that_change():
    def stretch(x):
        return ops.resize(x, size=[x.shape[2] + 1, 7], scales=[1.25, 1 + x.shape[2] // 12 / 4], mode="linear")

    compiled = tensorops.compile(stretch)
    for rows in range(2, 50):
        x = np.arange(6 * rows, dtype=np.float32).reshape(1, 1, rows, 6)
        assert compiled(x).tolist() == stretch(x).tolist()


def test_grad_keeps_the_list():
    gradient = tensorops.grad(lambda x: ops.sum(ops.resize(x, scales=[2, 0.5])))(X)
    assert gradient.tolist() == [[[[2, 0] * 3] * 4]]
