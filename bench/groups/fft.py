"""Fourier transforms. Every contender allocates its result."""

from functools import partial

import numpy as np
import scipy.fft
import torch

import tensorops
from tensorops import ops

from ..arrays import TYPES, as_torch, error_ratio
from ..rows import THREADS, Case, Contender, Group, Judge, Row, Size
from .cases import work_of


def _judge(expected: torch.Tensor, dtype: torch.dtype) -> Judge:
    """The error is about the same in every bin."""
    allowed = 16 * torch.finfo(dtype).eps * float(expected.abs().max())

    def parts(x: torch.Tensor) -> torch.Tensor:
        return torch.view_as_real(x) if x.is_complex() else x

    return lambda result: error_ratio(parts(as_torch(result)), parts(expected), allowed)


def transform(name: str, dtype: str, shape: tuple[int, ...], axes: tuple[int, ...], size: Size) -> Case:
    extents = [size.fixed(n, min(n, 35 + 2 * axis)) for axis, n in enumerate(shape)]
    extents[0] = size.scaled(shape[0], extents[0])
    x = torch.randn(extents, dtype=TYPES[dtype])
    in_torch = partial(getattr(torch.fft, name + "n"), dim=axes)
    peers: dict[str, Contender] = {
        "PyTorch": partial(in_torch, x),
        "SciPy": partial(getattr(scipy.fft, name + "n"), x.numpy(), axes=axes, workers=THREADS),
        "NumPy": partial(getattr(np.fft, name + "n"), x.numpy(), axes=axes),
    }
    judge = _judge(in_torch(x.to(torch.promote_types(x.dtype, torch.float64))), x.dtype)
    ours = partial(getattr(ops, name), tensorops.from_dlpack(x), axes=axes)
    return Case(ours, peers, judge, work_of([x], [in_torch(x)]))


def stft(size: Size) -> Case:
    x, window = torch.randn(size.scaled(480_000, 1001)), torch.hann_window(400)
    in_torch = partial(torch.stft, n_fft=400, hop_length=160, return_complex=True)
    ours = partial(ops.stft, *map(tensorops.from_dlpack, (x, window)), n_fft=400, hop_length=160)
    peer = partial(in_torch, x, window=window)
    judge = _judge(in_torch(x.double(), window=window.double()), x.dtype)
    return Case(ours, {"PyTorch": peer}, judge, work_of([x], [peer()]))


def _row(name: str, dtype: str, shape: tuple[int, ...], *axes: int) -> Row:
    along = "" if len(shape) == 1 else ", all axes" if len(axes) > 1 else f", axis {axes[0]}"
    return Row(
        f"{name} {dtype} {'x'.join(map(str, shape))}{along}", partial(transform, name, dtype, shape, axes)
    )


GROUP = Group(
    "FFT",
    [
        _row("fft", "c64", (1024,), 0),
        _row("fft", "c64", (1 << 20,), 0),
        _row("fft", "c128", (1 << 16,), 0),
        _row("fft", "c64", (100_003,), 0),
        _row("rfft", "f32", (1_000_000,), 0),
        _row("fft", "c64", (16384, 64), 1),
        _row("fft", "c64", (1000, 1000), 1),
        _row("fft", "c64", (256, 1009), 1),
        _row("ifft", "c128", (512, 1155), 0),
        _row("rfft", "f32", (512, 4096), 1),
        _row("irfft", "c64", (4096, 257), 1),
        _row("fft", "c64", (1024, 1024), 0, 1),
        _row("rfft", "f32", (1080, 1920), 0, 1),
        _row("fft", "c64", (128, 128, 128), 0, 1, 2),
        Row("stft f32 480000, frames of 400 every 160", stft),
    ],
)
