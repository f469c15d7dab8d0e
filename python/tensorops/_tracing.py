"""Whether ops run or are recorded. The choice belongs to the context, so each thread makes its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._native import Trace, is_array, leaves, rebuild, trace_variable


@contextmanager
def recording(trace: Trace | None) -> Iterator[None]:
    """With None, ops run at once."""
    token = trace_variable.set(trace)
    try:
        yield
    finally:
        trace_variable.reset(token)


def map_arrays(change: Callable[[Any], object], tree: object) -> Any:
    return rebuild(tree, [change(leaf) if is_array(leaf) else leaf for leaf in leaves(tree)])
