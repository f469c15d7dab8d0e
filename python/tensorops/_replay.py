"""One trace of a held plan's function, which serves the calls whose arrays have the same sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from numbers import Number
from typing import Any

from . import builtin
from ._errors import Error, ErrorCode
from ._native import (
    HeldTape,
    Invocation,
    Stream,
    Substitution,
    Tensor,
    Trace,
    empty,
    from_dlpack,
    is_array,
    leaves,
    mark_written,
    rebuild,
)
from ._tracing import ARRAY, recording, targets_in

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Port:
    """An array that a plan takes or gives. An extent that may depend on the data is None."""

    dtype: str
    shape: tuple[int | None, ...]
    device: str

    @staticmethod
    def of(x: Tensor) -> Port:
        return Port(x.dtype, x._extents, x.device)


@dataclass
class Layout:
    """How a function's result corresponds to a plan's outputs."""

    # The result's leaves, with ARRAY for each array, and the same in the result's nesting.
    constants: list[Any]
    skeleton: Any
    # By their places among those leaves: the plan's outputs, and arguments that are handed back.
    outputs: dict[int, Port] = field(default_factory=dict)
    handed_back: dict[int, int] = field(default_factory=dict)


def _mark_results(trace: Trace, result: object, given: list[Any]) -> Layout:
    found = leaves(result)
    constants = [ARRAY if is_array(leaf) else leaf for leaf in found]
    layout = Layout(constants, rebuild(result, constants))
    arguments = {id(leaf): place for place, leaf in enumerate(given)}
    for place, leaf in enumerate(found):
        if id(leaf) in arguments:
            layout.handed_back[place] = arguments[id(leaf)]
        elif is_array(leaf):
            tensor = from_dlpack(leaf)
            trace.output(tensor)
            layout.outputs[place] = Port.of(tensor)
        elif not isinstance(leaf, Number | str | Enum | None):  # it might hold symbols
            kinds = "arrays, numbers, strings and None, in tuples, lists and dicts"
            raise Error(f"a plan may return {kinds}, but not a {type(leaf).__name__}", ErrorCode.ARGUMENT)
    return layout


class Replay:
    """Making one traces the function. Nothing is compiled until its tape is used."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        invocation: Invocation,
        stream: Stream | None,
    ) -> None:
        trace = Trace(stream, None)
        try:
            with recording(trace):
                symbols = trace.inputs(invocation)
                self.layout = _trace(trace, function, arguments, symbols)
            self.inputs = [Port.of(symbol) for symbol in symbols]
            self.key = trace.key()
            written = trace.written()
            self.tape: HeldTape = trace.take_tape()
        finally:
            trace.end()
        self.written_arguments = {each for each in written if isinstance(each, int)}
        self._written_arrays = [each for each in written if not isinstance(each, int)]
        self._stream = self.tape.stream
        self._moved = {at for at, port in self.layout.outputs.items() if port.device != self._stream.device}
        self._is_one_array = self.layout.skeleton is ARRAY and bool(self.layout.outputs) and not self._moved

    def does_the_same_as(self, other: Replay) -> bool:
        # Equal numbers may still differ, as 1 and 1.0 do.
        return (self.key, self.inputs, self.layout, repr(self.layout.skeleton)) == (
            other.key,
            other.inputs,
            other.layout,
            repr(other.layout.skeleton),
        )

    def call(self, run: Callable[[tuple[Any, ...]], list[Any]], arguments: Arguments, out: Any) -> Any:
        """What the function would return. `run` runs the tape, with an array or None for each output."""
        if self._is_one_array:
            (result,) = run((out,))
            self._mark_written(arguments)
            return result

        layout = self.layout
        values = layout.constants.copy()
        given = leaves(arguments) if layout.handed_back else []
        for place, source in layout.handed_back.items():
            values[place] = given[source]
        targets = [None] * len(values) if out is None else targets_in(out, layout.skeleton)
        results = run(tuple(None if place in self._moved else targets[place] for place in layout.outputs))
        self._mark_written(arguments)
        for place, result in zip(layout.outputs, results, strict=True):
            values[place] = result
        for place in self._moved:
            if targets[place] is None:
                targets[place] = empty(values[place].shape, values[place].dtype, layout.outputs[place].device)
        for place in (*layout.handed_back, *self._moved):
            if targets[place] is not None and targets[place] is not values[place]:
                values[place] = builtin.copy(values[place], out=targets[place], stream=self._stream)
        if self._moved:
            self._stream.wait()
        return rebuild(layout.skeleton, values)

    def _mark_written(self, arguments: Arguments) -> None:
        if self.written_arguments:
            arrays = list(filter(is_array, leaves(arguments)))
            for index in self.written_arguments:
                mark_written(arrays[index])
        for array in self._written_arrays:
            mark_written(array)


def _trace(trace: Trace, function: Callable[..., Any], arguments: Arguments, symbols: list[Tensor]) -> Layout:
    unused = iter(symbols)
    substitution = Substitution(True)
    traced = substitution.apply(arguments, lambda x: next(unused) if is_array(x) else x)
    given = leaves(traced)
    trace.survey((function, traced))
    try:
        layout = _mark_results(trace, function(*traced[0], **traced[1]), given)
    finally:
        rebinds = substitution.has_changes() | trace.undo_stores()
    if rebinds:
        message = "the function rebinds an array or changes a list or dict of them, which no plan repeats"
        raise Error(f"{message}; write the array with out=", ErrorCode.UNSUPPORTED)
    return layout
