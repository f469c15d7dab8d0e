"""The recipes of the Fourier and Hadamard transforms."""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np
import scipy.fft
import torch
from scipy import linalg

from ..rows import THREADS
from .operands import COMPLEX, FLOATS, WIDE_FLOATS, Draw, Operand
from .recipes import Call, recipe


@recipe("fft", "ifft", "rfft", "irfft")
def transform(draw: Draw) -> Call:
    x = draw.operand(WIDE_FLOATS if draw.op == "rfft" else COMPLEX, most=1 << 20)
    axes = draw.axes(x)
    if draw.op == "irfft" and x.shape[axes[-1]] == 1:
        return transform(draw)
    in_torch, in_numpy, in_scipy = (getattr(each, draw.op + "n") for each in (torch.fft, np.fft, scipy.fft))
    return Call(
        [x],
        partial(in_torch, dim=axes),
        partial(in_numpy, axes=axes),
        {"axes": axes},
        {"SciPy": partial(in_scipy, axes=axes, workers=THREADS)},
    )


@recipe("stft")
def stft(draw: Draw) -> Call:
    length, dtype = draw.one_of(64, 256, 400, 512, 1024, 2048), draw.dtype(WIDE_FLOATS)
    x = draw.shaped(dtype, draw.one_of(1, 2, 8), draw.size(2 * length, 100_000))
    hop = length // draw.one_of(2, 4)
    return Call(
        [x, Operand(dtype, (length,)).without_gradient()],
        lambda x, window: torch.stft(x, length, hop, window=window, return_complex=True),
        attributes={"n_fft": length, "hop_length": hop},
    )


@cache
def _hadamard_matrix(length: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(linalg.hadamard(length)).to(dtype)


@recipe("hadamard")
def hadamard(draw: Draw) -> Call:
    """The peers have no such op, so PyTorch multiplies by the matrix."""
    x = draw.operand(FLOATS, most=1 << 20)
    length = 1 << min(int(math.log2(x.shape[-1])), 10)
    x = replace(x, shape=(*x.shape[:-1], length))
    return Call([x], lambda x: x @ _hadamard_matrix(length, x.dtype))
