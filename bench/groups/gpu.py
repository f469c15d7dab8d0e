"""The rows of the processor's groups, on a card."""

from dataclasses import replace
from functools import partial

import torch

import tensorops
from tensorops import ops

from ..arrays import exactly, random
from ..rows import Case, Group, Row, Size, Work
from . import distances, general, transforms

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


GROUP = Group(
    f"Array ops, at {SCALE} times each row's size",
    "1.2 in the mean, and no row under 0.8",
    [
        Row(row.name, partial(_enlarged, row))
        for row in (*transforms.GROUP.rows, *distances.GROUP.rows, *general.GROUP.rows)
        if not row.name.endswith("256K")
    ],
)

OVERHEAD = Group(
    "Overhead",
    "no slower than PyTorch",
    [Row("add 8", partial(small_add, True)), Row("add 8, out=", partial(small_add, False))],
)
