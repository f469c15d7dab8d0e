"""Thread counts, and Python's own threads. plugins/test_plugin_ops.py shows that the GIL is released."""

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
