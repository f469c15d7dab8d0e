"""The times of the steps of one run of a plan."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import _Path


@dataclass(frozen=True)
class Step:
    """One command of a plan, or a fused chain of them."""

    command: int  # its number in the order of recording; for a chain, that of the last
    name: str
    backend: str
    operands: str
    scratch_bytes: int
    start: float  # in seconds from the start of the run
    seconds: float


@dataclass(frozen=True, eq=False)
class Profile:
    """What `Plan.profile` gives. Its `str` is a table of the steps, and then of the totals for each op."""

    __module__ = "tensorops"

    result: Any = field(repr=False)
    steps: tuple[Step, ...]
    table: str = field(repr=False)
    chrome_trace: str = field(repr=False)  # JSON, which Perfetto and chrome://tracing show

    def __str__(self) -> str:
        return self.table

    def save_chrome_trace(self, path: _Path) -> None:
        Path(os.fsdecode(path)).write_text(self.chrome_trace, encoding="utf-8")
