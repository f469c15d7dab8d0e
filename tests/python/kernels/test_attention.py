"""attention over a cache of 16-bit keys and values, which a few queries read without a copy."""

import ml_dtypes
import numpy as np
import pytest
from drawing import assert_same_bits, extent, fenced_zeros

import tensorops


def cache_of(rng, shape, dtype):
    cache = fenced_zeros(rng, shape, np.dtype(dtype))
    cache[...] = rng.standard_normal(shape)
    return cache


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_decoding_gives_the_bits_of_a_prefill_over_the_widened_cache(tier, rng, dtype):
    for _ in range(12):
        keys, group = 30 + extent(rng, 400), int(rng.integers(1, 8))
        widths = rng.choice([4, 8, 16, 20, 48, 64, 80, 128], 2)
        k, v = (cache_of(rng, (1, 2, keys, int(width)), dtype) for width in widths)
        q = rng.standard_normal((1, 2 * group, keys, widths[0])).astype("f4")
        whole = tier.attention(q, k.astype("f4"), v.astype("f4"), causal=True)
        assert_same_bits(tier.attention(q, k, v, causal=True), whole)
        for stop in (keys, int(rng.integers(3, keys))):
            last = slice(stop - int(rng.integers(1, 4)), stop)
            found = tier.attention(q[:, :, last], k, v, lengths=np.array([stop]), causal=True)
            assert_same_bits(found, whole[:, :, last])


def test_decoding_passes_over_a_hidden_value_that_is_not_finite(tier, rng):
    k, v = (cache_of(rng, (1, 1, 300, 64), np.float16) for _ in range(2))
    q, mask = rng.standard_normal((1, 3, 1, 64)).astype("f4"), np.arange(300) != 170
    expected = tier.attention(q, k, v, mask)
    k[0, 0, 170, 5], v[0, 0, 170, 9] = np.inf, np.nan
    assert_same_bits(tier.attention(q, k, v, mask), expected)


def test_a_head_too_long_for_each_thread_to_copy_gives_the_same_bits(tier, rng):
    k, v = (cache_of(rng, (1, 1, 12_001, 128), np.float16) for _ in range(2))
    q, threads = rng.standard_normal((1, 2, 29, 128)).astype("f4"), tensorops.get_num_threads()
    try:
        tensorops.set_num_threads(1)
        expected = tier.attention(q, k, v, causal=True)
        tensorops.set_num_threads(4)
        assert_same_bits(tier.attention(q, k, v, causal=True), expected)
    finally:
        tensorops.set_num_threads(threads)
