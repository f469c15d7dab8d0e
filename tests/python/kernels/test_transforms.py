"""The transforms' paths for long lines and large batches, on which the references are too slow."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorops

# Short, as a matrix, with a poor split, by Bluestein's algorithm, and shared between threads.
LENGTHS = [6, 77, 512, 1000, 1270, 2187, 4096, 263, 2 * 1021, 3 << 15, 65537]
OPS = ["fft", "ifft", "rfft", "irfft"]


def noise(op, *shape, dtype=np.float32):
    real, imag = np.random.default_rng(0).standard_normal((2, *shape)).astype(dtype)
    return real if op in ("rfft", "hadamard") else real + 1j * imag


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", OPS)
def test_the_error_grows_with_the_logarithm_of_the_length(tier, op, dtype):
    for n in [*LENGTHS, 1 << 18]:
        x = noise(op, n // 2 + 1 if op == "irfft" else n, dtype=dtype)
        wider = np.promote_types(x.dtype, np.float64 if dtype == np.float32 else np.longdouble)
        exact = getattr(np.fft, op)(x.astype(wider), n)
        error = np.linalg.norm(getattr(tier, op)(x, sizes=n) - exact) / np.linalg.norm(exact)
        assert error < np.finfo(dtype).eps * np.sqrt(np.log2(n)), n


@pytest.mark.parametrize("op", [*OPS, "hadamard"])
def test_a_line_has_the_same_bits_in_any_batch_and_layout(tier, op):
    for n in [4, 512, 1 << 15] if op == "hadamard" else LENGTHS:
        x = noise(op, 19 if n < 5000 else 9, n)
        sizes = {} if op == "hadamard" else {"sizes": n}
        whole = getattr(tier, op)(x, **sizes, stream=tensorops.Stream(threads=1))
        threads = tensorops.Stream(threads=3)
        assert getattr(tier, op)(x[-1], **sizes, stream=threads).tobytes() == whole[-1].tobytes(), n
        assert (
            getattr(tier, op)(x.T.copy(), axes=0, **sizes, stream=threads).T.tobytes() == whole.tobytes()
        ), n


def test_threads_transform_many_lengths_at_once(tier):
    lines = [noise("fft", n) for n in range(120, 150)] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: tier.fft(x, stream=tensorops.Stream(threads=1)), lines))
    for x, result in zip(lines, results, strict=True):
        np.testing.assert_array_equal(result, tier.fft(x))


@pytest.mark.parametrize("n", [8, 9, 263, 2048])
def test_a_nan_spoils_its_own_line_unless_it_is_left_out(tier, n):
    x = noise("fft", 3, n + 1)
    x[0, 1] = x[1, n] = np.nan
    assert np.isnan(tier.fft(x, sizes=n)).tolist() == [[True] * n, [False] * n, [False] * n]
    bins = x[2].copy()
    bins.imag[[0, n // 2 if n % 2 == 0 else 0]] = np.nan
    np.testing.assert_array_equal(tier.irfft(bins, sizes=n), tier.irfft(x[2], sizes=n))


def test_samples_outside_every_window_are_left_out(tier):
    x = np.float32([np.nan, 1, 2, np.nan, np.nan, np.nan, 3, 4, np.nan])
    out = tier.stft(x, window=np.float32([1, 1]), n_fft=4, hop_length=5, center=False)
    assert out[0].tolist() == [3, 7]
