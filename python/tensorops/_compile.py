"""Functions whose ops are recorded at every call, and run as a plan that is kept for the next."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, SupportsIndex, TypeVar, overload

from . import builtin
from ._errors import Error, ErrorCode
from ._native import (
    RecordingCache,
    Stream,
    Substitution,
    Tensor,
    Trace,
    current_trace,
    from_dlpack,
    is_array,
    leaves,
    rebuild,
    trace_variable,
)
from ._plan import Plan, make_plan
from ._tracing import targets_in
from ._trades import checked_trades, trade_bits

Result = TypeVar("Result", covariant=True)


def _takes_out(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind_partial(out=None)
    except TypeError:
        return False
    except ValueError:  # it has no signature to ask
        pass
    return True


def _with_targets(result: Any, out: Any, deliver: Callable[[Any, Any], object]) -> Any:
    """`result` with the arrays of `out` in their places. `deliver` gets each with the value that it takes."""
    values = leaves(result)
    for place, target in enumerate(targets_in(out, result)):
        if target is not None and target is not values[place]:
            deliver(values[place], target)
            values[place] = target
    return rebuild(result, values)


def _as_returned(trace: Trace, substitution: Substitution, result: Any, out: Any) -> Any:
    """Every symbol that is neither an argument nor a target becomes a row-major tensor of the call's own."""

    def deliver(value: Any, target: Any) -> None:
        if substitution.original(value) is target:
            return
        if isinstance(value, Tensor) and value._is_symbol and value.device != trace.device:
            builtin.copy(value, out=target)
        else:
            trace.deliver(value, target)

    def own(array: Any) -> Any:
        stays = trace.is_result(array) or id(array) in targets or not trace.owns(array)
        return array if stays else builtin.copy(array)

    targets: set[int] = set()
    if out is None and trace.is_result(result):
        return result
    if out is not None and is_array(result):
        deliver(result, out)
        return out
    if out is not None:
        result = _with_targets(result, out, deliver)
        targets = set(map(id, leaves(out)))
    return substitution.restore(result, own)


def _wind_up(trace: Trace, substitution: Substitution, given: object, error: BaseException) -> None:
    """What the function did before `error` stays done, as it would without a trace. The rest is undone."""
    if not isinstance(error, Exception) or (trace.has_failed and not isinstance(error, Error)):
        traceback.clear_frames(error.__traceback__)  # an interrupt does not wait for local variables
    try:
        with contextlib.suppress(Error):
            trace.finish(False)
    finally:
        trace.undo_stores()
        with contextlib.suppress(Error):
            substitution.write_back(given)
    trace.salvage()


@dataclass(frozen=True, eq=False)
class _Preparation:
    """Turns what a plan is called with into what its function gets."""

    compiled: Compiled[Any]
    instance: tuple[object, ...]  # of a method

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], Any]:
        out = None if self.compiled._passes_out else kwargs.pop("out", None)
        return self.compiled._as_plan_arguments(self.instance + args), out

    # The instance is part of the plan's signature.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Preparation) and len(other.instance) == len(self.instance)


class Compiled(Generic[Result]):
    """A function that `compile`, `grad` or `value_and_grad` has made."""

    __module__ = "tensorops"
    _trades: frozenset[str] = frozenset()

    def __init__(
        self, function: Callable[..., Result], stream: Stream | None = None, trades: Iterable[str] = ()
    ) -> None:
        if not callable(function):
            raise Error(f"expected a function, not {type(function).__name__}", ErrorCode.ARGUMENT)
        if not isinstance(stream, Stream | None):
            raise Error(f"expected a tensorops.Stream, not {type(stream).__name__}", ErrorCode.ARGUMENT)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._stream: Stream | None = stream or (function._stream if isinstance(function, Compiled) else None)
        self._trades = checked_trades(trades) or (function if isinstance(function, Compiled) else self).trades
        self._passes_out = _takes_out(function)
        self._start_caches()

    def _start_caches(self) -> None:
        self._cache = RecordingCache(trade_bits(self._trades))
        self._held: weakref.WeakValueDictionary[bytes, Plan] = weakref.WeakValueDictionary()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Result:
        """`out=` names arrays for the results, unless the function takes that keyword itself."""
        out = None if self._passes_out else kwargs.pop("out", None)
        result: Result = (self._trace if current_trace() is None else self._join)(args, kwargs, out)
        return result

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Records the ops for these arguments, and runs none. Arrays may be shape-only."""
        return self._plan((), args, kwargs)

    @property
    def trades(self) -> frozenset[str]:
        """The names of the trades that its plans allow."""
        return self._trades

    @property
    def compile_count(self) -> int:
        """How many plans its calls have compiled."""
        return self._cache.compile_count

    @property
    def plan_count(self) -> int:
        """How many of those it still keeps."""
        return self._cache.plan_count

    @property
    def arena_bytes(self) -> int:
        """The memory that those plans hold on their devices."""
        return self._cache.arena_bytes

    def __get__(self, instance: object, owner: type | None = None) -> Compiled[Result]:
        return self if instance is None else _Method(self, instance)  # type: ignore[return-value]

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """One that a module defines is pickled by its name, as a function is. A copy has no plans yet."""
        name = getattr(self, "__qualname__", "")
        with contextlib.suppress(AttributeError):
            if operator.attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_cache", "_held")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_caches()

    def __repr__(self) -> str:
        return f"<tensorops.Compiled {getattr(self, '__qualname__', self._function)}>"

    def _plan(self, instance: tuple[object, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Plan:
        prepare = _Preparation(self, instance)
        return make_plan(
            self._function, self, (args, kwargs), prepare, self._stream, self._trades, self._held
        )

    def _as_plan_arguments(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return args

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: object) -> Any:
        trace = Trace(self._stream, self._cache)
        substitution = Substitution(False)
        args, kwargs = substitution.apply((args, kwargs), trace.argument)
        given = self._function, args, kwargs
        trace.survey(given)
        token = trace_variable.set(trace)
        try:
            # Nothing here holds the function's own result, so that the plan makes no tensor beside `out`.
            result = _as_returned(trace, substitution, self._function(*args, **kwargs), out)
            trace.finish(True)
            if trace.has_failed:  # and the function caught the error
                trace.undo_stores()
        except BaseException as error:
            result = None
            _wind_up(trace, substitution, given, error)
            raise
        finally:
            trace_variable.reset(token)
            trace.end()
        substitution.write_back(given)
        return result

    def _join(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: object) -> Any:
        """Records the function in the current trace."""
        substitution = Substitution(False)
        args, kwargs = substitution.apply((args, kwargs), _as_tensor)
        try:
            result = self._function(*args, **kwargs)
        finally:
            substitution.write_back((self._function, args, kwargs))
        return result if out is None else _with_targets(result, out, lambda x, to: builtin.copy(x, out=to))


def _as_tensor(array: Any) -> Tensor:
    return array if isinstance(array, Tensor) else from_dlpack(array)


class _Method(functools.partial[Any]):
    """A compiled function with its instance, which Python's own bound method would not give to `plan`."""

    func: Compiled[Any]

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        return self.func._plan(self.args, args, kwargs)


@overload
def compile(
    function: Callable[..., Result], /, *, stream: Stream | None = None, trades: Iterable[str] = ()
) -> Compiled[Result]: ...
@overload
def compile(
    *, stream: Stream | None = None, trades: Iterable[str] = ()
) -> Callable[[Callable[..., Result]], Compiled[Result]]: ...
def compile(function: Any = ..., /, *, stream: Stream | None = None, trades: Iterable[str] = ()) -> Any:
    """Makes a function that gives what `function` gives, with its ops fused and their memory planned.

    Every call runs `function` on symbols, which have shapes but no values yet, and then runs the ops that it
    called. Their plan is kept, and serves again for other arrays, shapes, numbers and seeds.

    `trades` names what the plans may do to gain speed, at the price of the eager bits: "fold_batch_norm",
    "winograd", "bfloat16" and "int8". Inside another compiled function, that one's trades hold instead.
    """
    if function is ...:
        return functools.partial(compile, stream=stream, trades=checked_trades(trades))
    return Compiled(function, stream, trades)
