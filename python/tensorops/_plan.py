"""Plans that the caller holds, which replay a function's ops and run none of its Python."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field
from enum import Enum
from numbers import Number
from typing import Any

from . import builtin
from ._errors import Error, ErrorCode
from ._native import (
    Executable,
    Invocation,
    Stream,
    Substitution,
    Trace,
    current_trace,
    is_array,
    leaves,
    mark_written,
    rebuild,
)
from ._tracing import ARRAY, recording, targets_in

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass
class _Layout:
    """How a function's arguments and result correspond to a plan's inputs and outputs."""

    signature: tuple[object, ...]
    # The result's leaves, with ARRAY for each array, and the same in the result's nesting.
    constants: list[Any]
    skeleton: Any
    # By their places among those leaves: the plan's outputs, and arguments that are handed back.
    outputs: list[int] = field(default_factory=list)
    handed_back: dict[int, int] = field(default_factory=dict)


def _mark_results(trace: Trace, signature: tuple[object, ...], result: object, given: list[Any]) -> _Layout:
    found = leaves(result)
    constants = [ARRAY if is_array(leaf) else leaf for leaf in found]
    layout = _Layout(signature, constants, rebuild(result, constants))
    arguments = {id(leaf): place for place, leaf in enumerate(given)}
    for place, leaf in enumerate(found):
        if id(leaf) in arguments:
            layout.handed_back[place] = arguments[id(leaf)]
        elif is_array(leaf):
            trace.output(leaf)
            layout.outputs.append(place)
        elif not isinstance(leaf, Number | str | Enum | None):  # it might hold symbols
            kinds = "arrays, numbers, strings and None, in tuples, lists and dicts"
            raise Error(f"a plan may return {kinds}, but not a {type(leaf).__name__}", ErrorCode.ARGUMENT)
    return layout


class Plan:
    """The ops that a compiled function recorded for some arguments. Call it as the function is called.

    It runs no Python. Numbers and seeds stay as they were recorded, and it keeps the arrays from outside that
    the ops read or write.
    """

    __module__ = "tensorops"

    def __init__(self, trace: Trace, layout: _Layout, prepare: Prepare) -> None:
        self._executable: Executable = trace.compile()
        self._stream = self._executable.stream
        self._layout = layout
        self._prepare = prepare
        written = trace.written()
        self._written_arguments = {each for each in written if isinstance(each, int)}
        self._written_arrays = [each for each in written if not isinstance(each, int)]

    @property
    def command_count(self) -> int:
        """The commands that run, with the backward pass."""
        return self._executable.command_count

    @property
    def step_count(self) -> int:
        """The same, where a fused chain counts once."""
        return self._executable.step_count

    @property
    def peak_bytes(self) -> int:
        """The memory that it holds on its device, besides the arguments and the results."""
        return self._executable.peak_bytes

    def dot(self) -> str:
        """The plan in Graphviz's DOT language, with a box round each fused chain."""
        return self._executable.dot()

    def __repr__(self) -> str:
        counts = f"command_count={self.command_count}, step_count={self.step_count}"
        return f"Plan({counts}, peak_bytes={self.peak_bytes})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current_trace() is not None:
            message = "a plan cannot run inside a traced function; call the compiled function there"
            raise Error(message, ErrorCode.UNSUPPORTED)
        args, out = self._prepare(args, kwargs)
        layout = self._layout
        invocation = Invocation(args, kwargs, self._stream)
        if invocation.key != layout.signature:
            message = "only arrays may differ from the arguments that the plan was made for"
            raise Error(f"{message}; give a number that changes as an array with no axes", ErrorCode.ARGUMENT)
        if layout.skeleton is ARRAY and layout.outputs:
            return self._run(invocation, (args, kwargs), (out,))[0]

        values = layout.constants.copy()
        given = leaves((args, kwargs)) if layout.handed_back else []
        for place, source in layout.handed_back.items():
            values[place] = given[source]
        targets = [None] * len(values) if out is None else targets_in(out, layout.skeleton)
        results = self._run(invocation, (args, kwargs), tuple(targets[place] for place in layout.outputs))
        for place, result in zip(layout.outputs, results, strict=True):
            values[place] = result
        for place in layout.handed_back:
            if targets[place] is not None and targets[place] is not values[place]:
                values[place] = builtin.copy(values[place], out=targets[place], stream=self._stream)
        return rebuild(layout.skeleton, values)

    def _run(self, invocation: Invocation, arguments: Arguments, targets: tuple[Any, ...]) -> list[Any]:
        results = self._executable.run(invocation, targets)
        if self._written_arguments:
            arrays = list(filter(is_array, leaves(arguments)))
            for index in self._written_arguments:
                mark_written(arrays[index])
        for array in self._written_arrays:
            mark_written(array)
        return results


# Gives the positional arguments that the function gets, and takes a call's own `out` from the keywords.
Prepare = Callable[[tuple[Any, ...], dict[str, Any]], tuple[tuple[Any, ...], Any]]


def make_plan(
    function: Callable[..., Any],
    arguments: Arguments,
    prepare: Prepare,
    stream: Stream | None,
    held: MutableMapping[bytes, Plan],
) -> Plan:
    """Traces the function. A plan in `held` that does the very same is given again."""
    args, kwargs = arguments
    with recording(None):
        args, _ = prepare(args, kwargs)
    invocation = Invocation(args, kwargs, stream)
    trace = Trace(stream, None)
    try:
        with recording(trace):
            symbols = iter(trace.inputs(invocation))
            substitution = Substitution(True)
            traced = substitution.apply((args, kwargs), lambda x: next(symbols) if is_array(x) else x)
            given = leaves(traced)
            trace.survey((function, traced))
            try:
                layout = _mark_results(trace, invocation.key, function(*traced[0], **traced[1]), given)
            finally:
                rebinds = substitution.has_changes() | trace.undo_stores()
        if rebinds:
            message = "the function rebinds an array or changes a list or dict of them, which no plan repeats"
            raise Error(f"{message}; write the array with out=", ErrorCode.UNSUPPORTED)
        key = trace.key()
        plan = held.get(key)
        # Equal numbers may still differ, as 1 and 1.0 do.
        if plan is None or (plan._layout, plan._prepare, repr(plan._layout.skeleton)) != (
            layout,
            prepare,
            repr(layout.skeleton),
        ):
            plan = held[key] = Plan(trace, layout, prepare)
        return plan
    finally:
        trace.end()
