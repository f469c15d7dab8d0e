"""Cases for an op that writes into preallocated outputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

import tensorops

from ..arrays import array_library, as_numpy, in_numpy, on_gpu, unthreaded
from ..rows import Case, Contender, Judge, Work

COUNTS = {"256K": 256 << 10, "32M": 32 << 20}
ODD_COUNT = 100_003
# Four units in the last place of a float32.
TOLERANCE = 4 * 2.0**-23


def work_of(read: Sequence[torch.Tensor], written: Sequence[torch.Tensor]) -> Work:
    elements = max(each.numel() for each in (*read, *written))
    return Work(elements, sum(each.nbytes for each in read), sum(each.nbytes for each in written))


def forward_case(
    op: Callable[..., Any],
    inputs: Sequence[torch.Tensor | None],
    out: torch.Tensor | Sequence[torch.Tensor],
    peers: Mapping[str, Contender],
    judge: Judge,
    **attributes: object,
) -> Case:
    tensors = [None if each is None else tensorops.from_dlpack(each) for each in inputs]
    is_one = isinstance(out, torch.Tensor)
    outs = [out] if isinstance(out, torch.Tensor) else out
    targets = tuple(tensorops.from_dlpack(each) for each in outs)
    target = targets[0] if is_one else targets
    work = work_of([each for each in inputs if each is not None], outs)
    return Case(lambda: op(*tensors, out=target, **attributes), peers, judge, work, outs)


def backward_case(
    op: Any,
    given: Mapping[str, Sequence[torch.Tensor]],
    outs: Sequence[torch.Tensor],
    peers: Mapping[str, Contender],
    judge: Judge,
    **attributes: object,
) -> Case:
    """`given` has the grads, and the inputs or outputs whose values are needed. The judge sees the last."""
    tensors = {name: [tensorops.from_dlpack(each) for each in group] for name, group in given.items()}
    targets = tuple(tensorops.from_dlpack(each) for each in outs)
    keywords = {"inputs": [tensorops.shape_only(each.shape, each.dtype) for each in targets], **tensors}
    work = work_of([each for group in given.values() for each in group], outs)
    return Case(lambda: op.backward(**keywords, out=targets, **attributes)[-1], peers, judge, work, outs)


def numpy_peers(call: Callable[..., object], *tensors: torch.Tensor) -> dict[str, Contender]:
    """`call` takes the library, and then the arrays."""
    name = "CuPy" if on_gpu() else "NumPy"
    return unthreaded(name, partial(call, array_library()), as_numpy, *tensors) if in_numpy(*tensors) else {}
