"""What a group of rows is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

THREADS = 2

# Does the work once and returns the result.
Contender = Callable[[], Any]
# Gives a result's error as a multiple of what is allowed: above 1, or NaN, is wrong.
Judge = Callable[[Any], float]

# Peers promise less than tensorops does, and may err this many times as much.
PEER_ALLOWANCE = 10


@dataclass(frozen=True)
class Size:
    """Picks a row's shapes: those that are timed, or small odd ones that are only checked."""

    odd: bool = False
    scale: float = 1.0
    # If false, no peer will be called, so a row need not prepare the costly ones.
    with_peers: bool = True

    def fixed(self, timed: int, odd: int) -> int:
        return odd if self.odd else timed

    def scaled(self, timed: int, odd: int) -> int:
        """For the one extent that --scale multiplies."""
        return odd if self.odd else max(1, round(timed * self.scale))


@dataclass(frozen=True)
class Work:
    """The least that any implementation must do."""

    elements: int
    bytes_read: int = 0
    bytes_written: int = 0
    multiply_adds: int = 0


@dataclass(frozen=True)
class Case:
    ours: Contender
    peers: Mapping[str, Contender]
    judge: Judge
    work: Work
    # The preallocated outputs, which are spoiled before each contender is checked.
    outputs: Sequence[Any] = ()
    # Timed and shown, but not what the row is measured against.
    bystanders: Mapping[str, Contender] = field(default_factory=dict)
    # How many times one call of `ours` does the work.
    repeats: int = 1
    # The error that the judge allows, if the report is to show each contender's.
    tolerance: float | None = None


@dataclass(frozen=True)
class Row:
    name: str
    build: Callable[[Size], Case]


@dataclass(frozen=True)
class Group:
    name: str
    rows: Sequence[Row]
    # The bystanders that every row has, and that the report gives columns of their own.
    columns: Sequence[str] = ()
    # What the rows were drawn from, if the group is a survey.
    seed: int | None = None
