"""The transforms give PyTorch's values and gradients, and examples/spectrogram.c gives Whisper's features."""

import numpy as np
import pytest
import torch
from scipy import linalg
from sounds import chunk, features_of, pcm, wav, wav_format

import tensorops
from tensorops import ops

GENERATOR = torch.Generator().manual_seed(0)
REAL, COMPLEX = torch.float64, torch.complex128


def normal(dtype, *shape):
    return torch.randn(shape, dtype=dtype, generator=GENERATOR)


def compare(op, peer, *inputs, **attributes):
    leaves = [x.clone().requires_grad_() for x in inputs]
    expected = peer(*leaves)
    g = normal(expected.dtype, *expected.shape)
    given = [tensorops.from_dlpack(x) for x in inputs]
    torch.testing.assert_close(torch.from_dlpack(op(*given, **attributes)), expected, rtol=0, atol=1e-10)
    found = op.backward(grads=[tensorops.from_dlpack(g)], inputs=given, **attributes)
    for ours, theirs in zip(found, torch.autograd.grad(expected, leaves, g), strict=False):
        torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("fft", COMPLEX), ("fft", REAL), ("ifft", COMPLEX), ("rfft", REAL), ("irfft", COMPLEX), ("irfft", REAL)],
)
@pytest.mark.parametrize(
    ("shape", "axes", "sizes"),
    [
        ((3, 20), (1,), None),
        ((1031, 2), (0,), None),
        ((2, 700), (-1,), (1350,)),
        ((2, 3000), (-1,), (1215,)),
        ((6, 5, 4), (2, 0), (7, 4)),
        ((6, 5, 8), (0, 1, 2), None),
    ],
)
def test_transforms(name, dtype, shape, axes, sizes, norm):
    peer = getattr(torch.fft, name + "n")
    x = normal(dtype, *shape)
    compare(getattr(ops, name), lambda x: peer(x, sizes, axes, norm), x, axes=axes, sizes=sizes, norm=norm)


@pytest.mark.parametrize("dtype", [REAL, COMPLEX])
@pytest.mark.parametrize(
    ("width", "attributes"),
    [
        (16, {"n_fft": 16}),
        (10, {"n_fft": 15, "hop_length": 4, "normalized": True}),
        (8, {"n_fft": 8, "hop_length": 11, "center": False}),
        (64, {"n_fft": 64, "hop_length": 1, "pad_mode": "circular"}),
        (9, {"n_fft": 12, "pad_mode": "constant"}),
        (12, {"n_fft": 12, "pad_mode": "replicate"}),
    ],
)
def test_stft(dtype, width, attributes):
    def peer(x, window):
        return torch.stft(x, window=window, win_length=width, return_complex=True, **attributes)

    compare(ops.stft, peer, normal(dtype, 2, 70), normal(REAL, width), **attributes)


def test_hadamard():
    def matrix(n):
        return torch.from_numpy(linalg.hadamard(n, float))

    compare(ops.hadamard, lambda x: x @ matrix(2048) / 2, normal(REAL, 3, 2048), scale=0.5)
    compare(ops.hadamard, lambda x: matrix(4) @ x @ matrix(32), normal(REAL, 3, 4, 32), axes=(1, 2))


@pytest.mark.parametrize(("mels", "seconds"), [(80, 2), (128, 2), (80, 30.5)])
def test_the_example_gives_whispers_features(mels, seconds, tmp_path):
    from transformers import WhisperFeatureExtractor

    time = np.arange(int(16000 * seconds)) / 16000
    rising = np.sin(2 * np.pi * (100 + 120 * time) * time) * np.sin(3 * time) ** 4
    steps = np.rint(20000 * rising + np.random.default_rng(0).normal(0, 100, time.shape))
    ours = features_of(wav(wav_format(), chunk(b"data", pcm(steps, 2))), tmp_path, str(mels))
    theirs = WhisperFeatureExtractor(feature_size=mels)(steps / 32768, sampling_rate=16000, truncation=False)
    np.testing.assert_allclose(ours, theirs.input_features[0], rtol=0, atol=1e-4)
