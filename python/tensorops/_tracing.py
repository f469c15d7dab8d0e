"""Whether ops run or are recorded. The choice belongs to the context, so each thread makes its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._errors import Error, ErrorCode
from ._native import Trace, is_array, leaves, rebuild, trace_variable

# Stands for an array in the skeleton of a result.
ARRAY = object()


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


def targets_in(out: Any, result: Any) -> list[Any]:
    """The array in `out`, or None, for each leaf of `result`."""
    if out is None:
        return [None] * len(leaves(result))
    if isinstance(result, dict):
        if not isinstance(out, dict) or out.keys() != result.keys():
            raise Error(f"out needs a dict with the keys {list(result)}, as the result has", ErrorCode.SLOTS)
        return [each for key in result for each in targets_in(out[key], result[key])]
    if isinstance(result, tuple | list):
        if not isinstance(out, tuple | list) or len(out) != len(result):
            raise Error(f"out needs a tuple or a list of {len(result)}, as the result has", ErrorCode.SLOTS)
        return [each for pair in zip(out, result, strict=True) for each in targets_in(*pair)]
    if result is not ARRAY and not is_array(result):
        raise Error(f"out needs None where the result is {result!r}", ErrorCode.SLOTS)
    return [out]
