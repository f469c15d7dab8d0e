"""A recipe draws one call of an op, and says how the peers make the same call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .operands import Draw, Operand

Function = Callable[..., Any]


@dataclass(frozen=True)
class Call:
    inputs: Sequence[Operand | float | None]
    # Each function takes the inputs. In float64, PyTorch's is also the reference.
    torch: Function
    numpy: Function | None = None
    attributes: Mapping[str, object] = field(default_factory=dict)
    # Further peers, which take NumPy arrays.
    others: Mapping[str, Function] = field(default_factory=dict)
    # What is compared of a result that is random, or whose order is free.
    summary: Function | None = None
    # The output that the functions give, if that is not the first one with a gradient.
    output: int | None = None
    # Whether that output's elements may come in any order. Its gradient is then the same for all.
    has_free_order: bool = False
    # How far an integer may be from PyTorch's, where that rounds on the way.
    integer_error: int = 0


Recipe = Callable[[Draw], Call]
RECIPES: dict[str, Recipe] = {}


def recipe(*names: str) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(names, function))
        return function

    return register
