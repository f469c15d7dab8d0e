"""The rows of the other groups, at sizes that fill a card."""

from dataclasses import replace
from functools import partial

from ..rows import Case, Group, Row, Size
from . import distances, general, transforms

SCALE = 8


def _enlarged(row: Row, size: Size) -> Case:
    return row.build(replace(size, scale=size.scale * SCALE))


GROUP = Group(
    f"GPU, at {SCALE} times each row's size",
    "1.5 in the mean, and no row under 0.95",
    [
        Row(row.name, partial(_enlarged, row))
        for row in (*transforms.GROUP.rows, *distances.GROUP.rows, *general.GROUP.rows)
        if not row.name.endswith("256K")
    ],
)
