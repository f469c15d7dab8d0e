"""The cost of a call: an add of 8 elements, against PyTorch's from Python."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

import tensorops
from tensorops import _native, ops

from .. import native
from ..arrays import as_numpy, as_torch, exactly, random, writing
from ..rows import Case, Group, Row, Size, Work

C_REPEATS = 5000


def _operands(size: Size) -> list[torch.Tensor]:
    return [random("f32", size.fixed(8, 7)) for _ in range(3)]


def _into_output(
    view: Callable[[torch.Tensor], Any], x: torch.Tensor, y: torch.Tensor, out: torch.Tensor
) -> Case:
    a, b, c = map(view, (x, y, out))
    p, q, r = map(as_numpy, (x, y, out))
    ours, torchs, numpys = ops.add, torch.add, np.add
    return Case(
        lambda: ours(a, b, out=c),
        {"PyTorch": lambda: torchs(x, y, out=out)},
        exactly(x + y),
        Work(len(x)),
        [out],
        bystanders={"NumPy": lambda: numpys(p, q, out=r)},
    )


def into_output(view: Callable[[torch.Tensor], Any], size: Size) -> Case:
    return _into_output(view, *_operands(size))


def allocating(view: Callable[[torch.Tensor], Any], size: Size) -> Case:
    x, y, _ = _operands(size)
    a, b, p, q = view(x), view(y), x.numpy(), y.numpy()
    ours, torchs = ops.add, torch.add
    return Case(
        lambda: ours(a, b),
        {"PyTorch add": lambda: torchs(x, y), "PyTorch +": lambda: x + y},
        exactly(x + y),
        Work(len(x)),
        bystanders={"NumPy": lambda: p + q},
    )


def from_c(size: Size) -> Case:
    ctypes.CDLL(_native.__file__, ctypes.RTLD_GLOBAL)  # brings the library's symbols into view
    x, y, out = _operands(size)
    function = native.load("overhead.c").add_repeatedly

    def add() -> None:
        addresses = (ctypes.c_void_p(each.data_ptr()) for each in (x, y, out))
        function(*addresses, ctypes.c_int64(len(x)), ctypes.c_int64(C_REPEATS))

    return replace(
        _into_output(as_torch, x, y, out), ours=writing(out, add), bystanders={}, repeats=C_REPEATS
    )


OPERANDS: dict[str, Callable[[torch.Tensor], Any]] = {
    "Tensors": tensorops.from_dlpack,
    "NumPy arrays": as_numpy,
    "PyTorch tensors": as_torch,
}

GROUP = Group(
    "Overhead",
    [
        *(Row(f"add 8, {name}", partial(allocating, view)) for name, view in OPERANDS.items()),
        *(Row(f"add 8, {name}, out=", partial(into_output, view)) for name, view in OPERANDS.items()),
        Row("add 8, from C", from_c),
    ],
)
