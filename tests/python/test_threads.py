"""Thread counts, and Python's own threads. plugins/test_plugin_ops.py shows that the GIL is released."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import refused

import tensorops
from tensorops import ops


def test_set_num_threads():
    default = tensorops.get_num_threads()
    tensorops.set_num_threads(default + 1)
    assert tensorops.get_num_threads() == tensorops.default_stream().threads == default + 1
    assert tensorops.Stream().threads == default
    tensorops.set_num_threads(None)
    assert tensorops.get_num_threads() == default


@pytest.mark.parametrize("count", [0, -1, 2**31, 1.5, "2"])
def test_a_bad_thread_count(count):
    with refused("ARGUMENT"):
        tensorops.set_num_threads(count)
    with refused("ARGUMENT"):
        tensorops.Stream(threads=count)


@pytest.mark.parametrize("way", ["call", "plan", "grad"])
def test_threads_share_a_function_while_its_plan_is_widened_and_its_sizes_are_dropped(way):
    rng = np.random.default_rng(0)
    weight, rows = tensorops.constant(rng.random((64, 64), np.float32)), rng.random((400, 64), np.float32)

    def f(x):
        return ops.sum(ops.tanh(ops.matmul(x, weight)).reshape(len(x), 8, 8)[len(x) // 50 :])

    transform = tensorops.grad if way == "grad" else tensorops.compile
    alone, shared = transform(f), transform(f).plan(rows) if way == "plan" else transform(f)
    sizes = rng.integers(1, 300, 400).tolist()
    expected = {size: np.asarray(alone(rows[:size])) for size in set(sizes)}
    start = threading.Barrier(4)

    def work(part):
        start.wait()
        return all(np.array_equal(shared(rows[:size]), expected[size]) for size in sizes[part::4])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
    assert shared._cache.plan_count == 1


def test_threads_share_ops_inputs_and_the_default_stream():
    x = np.random.default_rng(0).random((200, 16), np.float32)
    expected = np.asarray(ops.knn(x, x, k=200)[1])

    def search(k):
        # Meanwhile others replace the stream and the commands that this call is using.
        tensorops.set_num_threads(1 + k % 3)
        return np.array_equal(ops.knn(x, x, k=k)[1], expected[:, :k])

    try:
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(search, range(1, 200)))
    finally:
        tensorops.set_num_threads(None)
