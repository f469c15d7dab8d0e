"""Draws the survey's rows from the registry."""

import itertools
import random
from collections.abc import Iterator

import tensorops

from ..rows import Case, Group, Row, Size
from . import (
    axes,
    cases,
    elementwise,
    fourier,
    indexing,
    layers,
    linalg,
    products,
    sequences,
    special,
    vision,
)
from .operands import Draw
from .recipes import RECIPES, Call

ROWS = 500
# They need several processes.
LEFT_OUT_FAMILY = "collective"


def _passes(op: str) -> list[bool]:
    """Whether each is backward."""
    return [False, True] if tensorops.describe_op(op).differentiable else [False]


def _commands(seed: int) -> Iterator[tuple[str, bool]]:
    """Each pass of each op once. Then any, but seldom an elementwise one, as those share one driver."""
    names = [op for op in tensorops.list_ops() if tensorops.describe_op(op).family != LEFT_OUT_FAMILY]
    if missing := [op for op in names if op not in RECIPES]:
        raise LookupError(f"bench/survey has no recipe for {', '.join(missing)}")
    commands = [(op, is_backward) for op in names for is_backward in _passes(op)]
    yield from commands
    weights = {elementwise.__name__: 1, axes.__name__: 8, layers.__name__: 12, products.__name__: 12}
    weights[fourier.__name__] = 4
    weights[special.__name__] = 1
    weights[vision.__name__] = 8
    weights[linalg.__name__] = 3
    weights[indexing.__name__] = 8
    weights[sequences.__name__] = 12
    # A product has many more kinds of shape than other ops have.
    chances = [weights[RECIPES[op].__module__] * (4 if op == "matmul" else 1) for op, _ in commands]
    yield from random.Random(seed).choices(commands, chances, k=ROWS - len(commands))


def _describe(call: Call) -> str:
    inputs = [str(each) for each in call.inputs if each is not None]
    runs = [(text, len(list(run))) for text, run in itertools.groupby(inputs)]
    shown = [text if count == 1 else f"{count} of {text}" for text, count in runs]
    shown += [
        f"{name}={value}".replace(" ", "")
        for name, value in call.attributes.items()
        if name not in ("seed", "want")
    ]
    return ", ".join(shown)


def _row(op: str, is_backward: bool, seed: str) -> Row:
    call = RECIPES[op](Draw(op, is_backward, seed))

    def build(_: Size) -> Case:
        return (cases.backward if is_backward else cases.forward)(op, call)

    return Row(f"{op}{' backward' if is_backward else ''} {_describe(call)}", build)


def group(seed: int) -> Group:
    rows = [_row(op, is_backward, f"{seed} {i}") for i, (op, is_backward) in enumerate(_commands(seed))]
    return Group(
        "Survey", sorted({row.name: row for row in rows}.values(), key=lambda row: row.name), seed=seed
    )
