"""Gradients of functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Complex, Rational
from typing import Any, ParamSpec, TypeVar, overload

from . import builtin
from ._compile import Compiled
from ._errors import Error, ErrorCode
from ._native import Substitution, Tensor, Trace, current_trace, from_dlpack, is_array, leaves, rebuild
from ._tracing import map_arrays

Function = Callable[..., Any]
Argnums = int | Sequence[int]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def detach(arrays: Any, /) -> Any:
    """The same elements, as tensors that no gradient passes. It takes an array, or nested ones."""
    trace = current_trace()
    return map_arrays(from_dlpack if trace is None else trace.detach, arrays)


def checkpoint(function: Callable[Parameters, Result], /) -> Callable[Parameters, Result]:
    """Makes a function whose results a backward pass computes again, instead of keeping them.

    That trades time for memory, and changes no bit of a gradient. Outside `grad` it only calls `function`.
    """
    if not callable(function):
        raise Error(f"expected a function, not {type(function).__name__}", ErrorCode.ARGUMENT)

    @functools.wraps(function, updated=())
    def bracketed(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        trace = current_trace()
        if trace is None:
            return function(*args, **kwargs)
        trace.mark_checkpoint(True)
        try:
            return function(*args, **kwargs)
        finally:
            trace.mark_checkpoint(False)

    return bracketed


@functools.lru_cache
def _is_float_type(kind: type) -> bool:
    return issubclass(kind, Complex) and not issubclass(kind, Rational)


def _float_as_array(leaf: Any) -> Any:
    if not _is_float_type(type(leaf)):  # type: ignore[arg-type]
        return leaf
    dtype = getattr(leaf, "dtype", "complex128" if isinstance(leaf, complex) else "float64")
    return builtin.full(leaf, shape=(), dtype=dtype)


def _variable(trace: Trace, is_inner: bool, position: int, leaf: Any) -> Tensor | None:
    """A symbol of its own, so that the gradient leaves out what reaches the same array by another way."""
    if leaf is None:
        return None
    leaf = from_dlpack(leaf) if is_array(leaf) else _float_as_array(leaf)
    if not is_array(leaf) or not ("float" in leaf.dtype or "complex" in leaf.dtype):
        found = f"an array of {leaf.dtype}" if is_array(leaf) else f"a value of type {type(leaf).__name__}"
        raise Error(f"grad: argument {position} must hold only floats, but has {found}", ErrorCode.TYPE)
    # Detaching costs nothing, but would stop an outer gradient too.
    return builtin.copy(leaf) if is_inner and leaf._is_symbol else trace.variable(leaf)


def _scalar(value: Any) -> Tensor:
    wanted = "grad: the function must return a float array with no axes"
    if not is_array(value):
        hint = "; has_aux=True allows a pair" if isinstance(value, tuple) else ""
        raise Error(f"{wanted}, not a {type(value).__name__}{hint}", ErrorCode.ARGUMENT)
    tensor = from_dlpack(value)
    if tensor.ndim != 0:
        raise Error(
            f"{wanted}, not one of shape {tensor._extents}; reduce it, as ops.sum does", ErrorCode.SHAPE
        )
    if "float" not in tensor.dtype:
        raise Error(f"{wanted}, not one of {tensor.dtype}", ErrorCode.TYPE)
    return tensor


@dataclass(frozen=True)
class _Derivative:
    """Records a function and its backward pass in the current trace."""

    function: Function
    positions: tuple[int, ...]
    is_single: bool
    has_aux: bool
    with_value: bool

    def positions_among(self, args: tuple[Any, ...]) -> list[int]:
        for position in self.positions:
            if not -len(args) <= position < len(args):
                message = f"grad: argnums names argument {position}, but {len(args)} came by position"
                raise Error(message, ErrorCode.ARGUMENT)
        return [position % len(args) for position in self.positions]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = current_trace()
        assert trace is not None
        positions = self.positions_among(args)
        substitution = Substitution(True)
        given = list(args)
        is_inner = trace.enter_gradient()
        try:
            for position in dict.fromkeys(positions):
                variable = functools.partial(_variable, trace, is_inner, position)
                given[position] = substitution.apply(args[position], variable)
            # A copy of the nesting, since the function may change its lists and dicts.
            wanted = tuple(given[position] for position in positions)
            by = leaves(wanted)
            wanted = rebuild(wanted, by)
            result = self.function(*given, **kwargs)
        finally:
            trace.leave_gradient()
            substitution.write_back((self.function, given, kwargs))
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise Error("grad: with has_aux, the function must return a pair", ErrorCode.ARGUMENT)

        value = _scalar(result[0] if self.has_aux else result)
        made = iter(trace.gradients(value, tuple(leaf for leaf in by if leaf is not None)))
        gradients = rebuild(wanted, [None if leaf is None else next(made) for leaf in by])
        if self.is_single:
            (gradients,) = gradients
        if self.with_value:
            return result, gradients
        return (gradients, result[1]) if self.has_aux else gradients


class _Gradient(Compiled[Any]):
    def __init__(self, function: Function, argnums: Argnums, has_aux: bool, with_value: bool) -> None:
        super().__init__(function)
        positions = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
        if not all(type(each) is int for each in positions):
            raise Error(f"grad: argnums is an int or a tuple of them, not {argnums!r}", ErrorCode.ARGUMENT)
        self._function: _Derivative = _Derivative(
            function, positions, type(argnums) is int, has_aux, with_value
        )

    def _as_plan_arguments(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """A float to differentiate by is an input of the plan."""
        prepared = list(args)
        for position in self._function.positions_among(args):
            found = leaves(args[position])
            if any(map(_is_float_type, set(map(type, found)))):
                prepared[position] = rebuild(args[position], list(map(_float_as_array, found)))
        return tuple(prepared)


@overload
def grad(function: Function, /, argnums: Argnums = 0, *, has_aux: bool = False) -> Compiled[Any]: ...
@overload
def grad(*, argnums: Argnums = 0, has_aux: bool = False) -> Callable[[Function], Compiled[Any]]: ...
def grad(function: Any = ..., /, argnums: Argnums = 0, *, has_aux: bool = False) -> Any:
    """Makes a compiled function that gives the gradient of `function`, whose result is a float with no axes.

    The gradient is by the positional argument `argnums`, and nested as that is; a tuple of them gives a
    tuple. With `has_aux`, `function` returns (value, anything), and the new one (gradient, anything).
    """
    make = functools.partial(_Gradient, argnums=argnums, has_aux=has_aux, with_value=False)
    return make if function is ... else make(function)


@overload
def value_and_grad(
    function: Function, /, argnums: Argnums = 0, *, has_aux: bool = False
) -> Compiled[tuple[Any, Any]]: ...
@overload
def value_and_grad(
    *, argnums: Argnums = 0, has_aux: bool = False
) -> Callable[[Function], Compiled[tuple[Any, Any]]]: ...
def value_and_grad(function: Any = ..., /, argnums: Argnums = 0, *, has_aux: bool = False) -> Any:
    """As `grad`, but the new function gives (what `function` returns, the gradient)."""
    make = functools.partial(_Gradient, argnums=argnums, has_aux=has_aux, with_value=True)
    return make if function is ... else make(function)
