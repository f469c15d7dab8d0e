"""The rows of the processor's groups on a card, and the cost of a call there."""

import atexit
import ctypes
from dataclasses import replace
from functools import cache, partial

import torch
from torch import distributed

import tensorops
from tensorops import ops

from ..arrays import exactly, random, writing
from ..rows import Case, Group, Row, Size, Work
from . import distances, general, transforms
from .cases import forward_case

SCALE = 8


def _enlarged(row: Row, size: Size) -> Case:
    return row.build(replace(size, scale=size.scale * SCALE))


def small_add(allocates: bool, size: Size) -> Case:
    x, y, out = (random("f32", size.fixed(8, 7)) for _ in range(3))
    a, b, c = map(tensorops.from_dlpack, (x, y, out))
    ours, theirs, judge, work = ops.add, torch.add, exactly(x + y), Work(len(x))
    if allocates:
        return Case(lambda: ours(a, b), {"PyTorch": lambda: theirs(x, y)}, judge, work)
    return Case(lambda: ours(a, b, out=c), {"PyTorch": lambda: theirs(x, y, out=out)}, judge, work, [out])


@cache
def _one_rank() -> tensorops.Communicator:
    """PyTorch gets a communicator of its own. Both last as long as the process."""
    store = distributed.HashStore()  # type: ignore[attr-defined]  # public, but not on Windows
    distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    atexit.register(distributed.destroy_process_group)
    native = ctypes.c_void_p()
    if ctypes.CDLL("libnccl.so.2").ncclCommInitAll(ctypes.byref(native), 1, None) != 0:
        raise RuntimeError("NCCL did not start")
    return tensorops.Communicator(nccl=native.value, checks=False)


def all_reduce(count: int, size: Size) -> Case:
    """With one rank NCCL only copies. PyTorch's works in place, so it copies first."""
    x = random("f32", size.scaled(count, 131))
    out, ranks = torch.empty_like(x), _one_rank()
    peers = {"PyTorch": writing(out, lambda: distributed.all_reduce(out.copy_(x)))}
    return forward_case(ops.all_reduce, [x], out, peers, exactly(x), communicator=ranks)


GROUP = Group(
    f"Array ops, at {SCALE} times each row's size",
    [
        Row(row.name, partial(_enlarged, row))
        for row in (*transforms.GROUP.rows, *distances.GROUP.rows, *general.GROUP.rows)
        if not row.name.endswith("256K")
    ],
)

OVERHEAD = Group(
    "Overhead",
    [
        Row("add 8", partial(small_add, True)),
        Row("add 8, out=", partial(small_add, False)),
        Row("all_reduce f32 on one rank, 1K", partial(all_reduce, 1 << 10)),
        Row("all_reduce f32 on one rank, 32M", partial(all_reduce, 32 << 20)),
    ],
)
