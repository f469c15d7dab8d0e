"""Functions that are traced once for each signature, and replayed from then on."""

from __future__ import annotations

import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from enum import Enum
from numbers import Number
from typing import Any, Generic, TypeVar, overload

from . import ops
from ._errors import Error, ErrorCode
from ._native import (
    Invocation,
    Plan,
    Stream,
    Trace,
    current_trace,
    from_dlpack,
    is_array,
    leaves,
    rebuild,
)
from ._tracing import map_arrays, recording

Result = TypeVar("Result", covariant=True)
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# Each plan holds its memory, so few are kept.
MOST_PLANS = 32
# Stands for an array in the skeleton of a result.
_ARRAY = object()
_clock = itertools.count()


def _targets(out: Any, result: Any) -> list[Any]:
    """The array in `out`, or None, for each leaf of `result`."""
    if out is None:
        return [None] * len(leaves(result))
    if isinstance(result, dict):
        if not isinstance(out, dict) or out.keys() != result.keys():
            raise Error(f"out needs a dict with the keys {list(result)}, as the result has", ErrorCode.SLOTS)
        return [each for key in result for each in _targets(out[key], result[key])]
    if isinstance(result, tuple | list):
        if not isinstance(out, tuple | list) or len(out) != len(result):
            raise Error(f"out needs a tuple or a list of {len(result)}, as the result has", ErrorCode.SLOTS)
        return [each for pair in zip(out, result, strict=True) for each in _targets(*pair)]
    if result is not _ARRAY and not is_array(result):
        raise Error(f"out needs None where the result is {result!r}", ErrorCode.SLOTS)
    return [out]


def _deliver(values: list[Any], targets: list[Any], stream: Stream | None = None) -> list[Any]:
    """Copies each value that has a target, unless it is there already."""
    return [
        value if target is None or target is value else ops.copy(value, out=target, stream=stream)
        for value, target in zip(values, targets, strict=True)
    ]


class _Replay:
    """The plan for one signature, and how to make the function's result from the plan's outputs."""

    def __init__(self, function: Callable[..., Any], invocation: Invocation, arguments: Arguments) -> None:
        trace = Trace(invocation)
        try:
            with recording(trace):
                symbols = iter(trace.inputs(invocation))
                traced = map_arrays(lambda _: next(symbols), arguments)
                given = leaves(traced)
                self._mark_results(trace, function(*traced[0], **traced[1]), given)
            self.plan = trace.compile()
        finally:
            trace.end()
        self.last_use = next(_clock)

    def _mark_results(self, trace: Trace, result: object, given: list[Any]) -> None:
        # By their places among the result's leaves: the plan's outputs, and arguments that are handed back.
        self._outputs: list[int] = []
        self._handed_back: dict[int, int] = {}
        found = leaves(result)
        arguments = {id(leaf): place for place, leaf in enumerate(given)}
        for place, leaf in enumerate(found):
            if id(leaf) in arguments:
                self._handed_back[place] = arguments[id(leaf)]
            elif is_array(leaf):
                trace.output(leaf)
                self._outputs.append(place)
            elif not isinstance(leaf, Number | str | Enum | None):  # it might hold symbols
                kinds = "arrays, numbers, strings and None, in tuples, lists and dicts"
                message = f"a traced function may return {kinds}, but not a {type(leaf).__name__}"
                raise Error(message, ErrorCode.ARGUMENT)
        self._constants = [_ARRAY if is_array(leaf) else leaf for leaf in found]
        self._skeleton = rebuild(result, self._constants)
        self._is_one_output = bool(self._outputs) and self._skeleton is _ARRAY

    def run(self, invocation: Invocation, arguments: Arguments, out: object, stream: Stream | None) -> Any:
        if self._is_one_output:
            return self.plan._run(invocation, (out,))[0]
        values = self._constants.copy()
        if self._handed_back:
            given = leaves(arguments)
            for place, source in self._handed_back.items():
                values[place] = given[source]
        targets: tuple[Any, ...] = ()
        if out is not None:
            all_targets = _targets(out, self._skeleton)
            targets = tuple(all_targets[place] for place in self._outputs)
        for place, output in zip(self._outputs, self.plan._run(invocation, targets), strict=True):
            values[place] = output
        if out is not None:
            values = _deliver(values, all_targets, stream)
        return rebuild(self._skeleton, values)


def _takes_out(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind_partial(out=None)
    except TypeError:
        return False
    except ValueError:  # it has no signature to ask
        pass
    return True


class Compiled(Generic[Result]):
    """A function that `compile`, `grad` or `value_and_grad` has made."""

    __module__ = "tensorops"

    def __init__(self, function: Callable[..., Result], stream: Stream | None = None) -> None:
        if not callable(function):
            raise Error(f"expected a function, not {type(function).__name__}", ErrorCode.ARGUMENT)
        if not isinstance(stream, Stream | None):
            raise Error(f"expected a tensorops.Stream, not {type(stream).__name__}", ErrorCode.ARGUMENT)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._stream: Stream | None = stream or (function._stream if isinstance(function, Compiled) else None)
        self._passes_out = _takes_out(function)
        self._replays: dict[object, _Replay] = {}
        self._lock = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Result:
        """`out=` names arrays for the results, unless the function takes that keyword itself."""
        out = None if self._passes_out else kwargs.pop("out", None)
        arguments = args, kwargs
        result: Result
        if current_trace() is not None:
            result = self._trace_inline(arguments, out)
        else:
            invocation = Invocation(args, kwargs, self._stream)
            result = self._replay(invocation, arguments).run(invocation, arguments, out, self._stream)
        return result

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """The plan for these arguments, compiled if need be but not run. Arrays may be shape-only."""
        if not self._passes_out:
            kwargs.pop("out", None)
        return self._replay(Invocation(args, kwargs, self._stream), (args, kwargs)).plan

    def __get__(self, instance: object, owner: type | None = None) -> Compiled[Result]:
        return self if instance is None else _Method(self, instance)  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"<tensorops.Compiled {getattr(self, '__qualname__', self._function)}>"

    def _trace_inline(self, arguments: Arguments, out: object) -> Any:
        args, kwargs = map_arrays(from_dlpack, arguments)
        result = self._function(*args, **kwargs)
        if out is None:
            return result
        return rebuild(result, _deliver(leaves(result), _targets(out, result)))

    def _replay(self, invocation: Invocation, arguments: Arguments) -> _Replay:
        key = invocation.key
        replay = self._replays.get(key)
        if replay is None:
            with self._lock:
                replay = self._replays.get(key) or _Replay(self._function, invocation, arguments)
                self._replays[key] = replay
                if len(self._replays) > MOST_PLANS:
                    # Not `del`: a key whose hash has changed could not be found again.
                    recent = sorted(self._replays.items(), key=lambda item: item[1].last_use)
                    self._replays = dict(recent[1:])
        replay.last_use = next(_clock)
        return replay


class _Method(functools.partial[Any]):
    """A compiled function with its instance, which Python's own bound method would not give to `plan`."""

    func: Compiled[Any]

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        return self.func.plan(*self.args, *args, **kwargs)


@overload
def compile(function: Callable[..., Result], /, *, stream: Stream | None = None) -> Compiled[Result]: ...
@overload
def compile(*, stream: Stream | None = None) -> Callable[[Callable[..., Result]], Compiled[Result]]: ...
def compile(function: Any = ..., /, *, stream: Stream | None = None) -> Any:
    """Makes a function that records the ops of `function` once for each signature, and replays them fused.

    A signature is the nesting of the arguments, the type, shape, strides and device of each array, and the
    value of everything else. So give a number that changes as an array with no axes.
    """
    return functools.partial(compile, stream=stream) if function is ... else Compiled(function, stream)
