"""Plans that the caller holds, which replay a function's ops, and run its Python only for new sizes."""

from __future__ import annotations

import contextlib
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ._errors import Error, ErrorCode
from ._native import Invocation, RecordingCache, Stream, current_trace, is_array, leaves
from ._profile import Profile, Step
from ._replay import Arguments, Port, Replay
from ._tracing import recording
from ._trades import trade_bits

# Gives the positional arguments that the function gets, and takes a call's own `out` from the keywords.
Prepare = Callable[[tuple[Any, ...], dict[str, Any]], tuple[tuple[Any, ...], Any]]

# The sets of sizes whose traces a plan keeps, besides the first.
MAX_SIZES = 128


@dataclass(frozen=True)
class ValueInfo:
    """An array that a plan takes or gives."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]  # when the plan was made; None where it may depend on the data
    varying_axes: tuple[int, ...]  # those, and the ones that have had another extent in a call
    device: str
    is_written: bool


def _named_leaves(name: str, node: Any) -> Iterator[tuple[str, Any]]:
    found = leaves(node)
    if len(found) == 1 and found[0] is node:
        yield name, node
    else:
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _named_leaves(f"{name}[{key!r}]", child)


def _array_names(function: Callable[..., Any], arguments: Arguments) -> list[str]:
    args, kwargs = arguments
    names = []
    with contextlib.suppress(ValueError):  # it has no signature to ask
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += [f"args[{i}]" for i in range(len(names), len(args))]
    roots = [*zip(names, args, strict=False), *kwargs.items()]
    return [name for root in roots for name, leaf in _named_leaves(*root) if is_array(leaf)]


def _refuse_other_kind(name: str, recorded: Port, given: Port) -> None:
    if given.device != recorded.device:
        raise Error(f"{name} is on {given.device} but must be on {recorded.device}", ErrorCode.DEVICE)
    if given.dtype != recorded.dtype:
        raise Error(f"{name} is {given.dtype} but must be {recorded.dtype}", ErrorCode.TYPE)
    if len(given.shape) != len(recorded.shape):
        message = f"{name} has shape {given.shape} but must have as many axes as {recorded.shape}"
        raise Error(message, ErrorCode.SHAPE)


class Plan:
    """The ops that a compiled function recorded for some arguments. Call it as the function is called.

    It runs no Python, except once for each set of sizes that it has not met. Numbers and seeds stay as they
    were recorded, and it keeps the arrays from outside that the ops read or write.
    """

    __module__ = "tensorops"

    def __init__(
        self,
        function: Callable[..., Any],
        prepare: Prepare,
        invocation: Invocation,
        first: Replay,
        names: list[str],
        trades: frozenset[str],
    ) -> None:
        self._function = function
        self._prepare = prepare
        self._signature = invocation.key
        self._stream = first.tape.stream
        self._names = names
        self._trades = trades
        self._cache = RecordingCache(trade_bits(trades))
        self._first, self._first_layouts = first, invocation.layouts
        self._others: OrderedDict[bytes, Replay] = OrderedDict()
        # Each is an input's index or an output's place, and an axis.
        self._varied_inputs: set[tuple[int, int]] = set()
        self._varied_outputs: set[tuple[int, int]] = set()
        self._counts = first.tape.counts(self._cache)

    @property
    def trades(self) -> frozenset[str]:
        """The names of the trades that it allows, which are those of its compiled function."""
        return self._trades

    @property
    def command_count(self) -> int:
        """The commands that run, with the backward pass."""
        return self._counts[0]

    @property
    def step_count(self) -> int:
        """The same, where commands that are fused count once."""
        return self._counts[1]

    @property
    def peak_bytes(self) -> int:
        """The memory that a run needs at the first sizes, besides the arguments and the results."""
        return self._counts[2]

    @property
    def arena_bytes(self) -> int:
        """The memory that it holds now, for its largest sizes and the most runs that were at once."""
        return self._cache.arena_bytes

    @property
    def derived_bytes(self) -> int:
        """The memory of the derived forms of the constants from outside."""
        return self._first.tape.derived_bytes()

    @property
    def inputs(self) -> tuple[ValueInfo, ...]:
        """The arrays among the arguments, in order."""
        written = self._first.written_arguments
        return tuple(
            _describe(self._names[index], port, index, self._varied_inputs, index in written)
            for index, port in enumerate(self._first.inputs)
        )

    @property
    def outputs(self) -> tuple[ValueInfo, ...]:
        """The arrays among the results, in order, without any argument that is handed back."""
        layout = self._first.layout
        names = [name for name, _ in _named_leaves("result", layout.skeleton)]
        return tuple(
            _describe(names[place], port, place, self._varied_outputs, True)
            for place, port in layout.outputs.items()
        )

    def dot(self) -> str:
        """The plan in Graphviz's DOT language, with a box round each fused chain."""
        return self._first.tape.dot(self._cache)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Makes one call, and times its steps."""
        replay, invocation, arguments, out = self._begin(args, kwargs)
        times: list[Any] = []

        def run(targets: tuple[Any, ...]) -> list[Any]:
            results, *times[:] = replay.tape.profile(self._cache, invocation, targets)
            return results

        result = replay.call(run, arguments, out)
        steps, table, chrome_trace = times
        return Profile(result, tuple(Step(*step) for step in steps), table, chrome_trace)

    def __repr__(self) -> str:
        counts = f"command_count={self.command_count}, step_count={self.step_count}"
        return f"Plan({counts}, peak_bytes={self.peak_bytes})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        replay, invocation, arguments, out = self._begin(args, kwargs)
        return replay.call(partial(replay.tape.run, self._cache, invocation), arguments, out)

    def _begin(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Replay, Invocation, Arguments, Any]:
        if current_trace() is not None:
            message = "a plan cannot run inside a traced function; call the compiled function there"
            raise Error(message, ErrorCode.UNSUPPORTED)
        args, out = self._prepare(args, kwargs)
        invocation = Invocation(args, kwargs, self._stream)
        if invocation.key != self._signature:
            message = "only arrays may differ from the arguments that the plan was made for"
            raise Error(f"{message}; give a number that changes as an array with no axes", ErrorCode.ARGUMENT)
        arguments = args, kwargs
        is_first = invocation.layouts == self._first_layouts
        return (
            self._first if is_first else self._replay_for(invocation, arguments),
            invocation,
            arguments,
            out,
        )

    def _replay_for(self, invocation: Invocation, arguments: Arguments) -> Replay:
        """Each use of the table is one call of it, since other threads may use it in between."""
        layouts = invocation.layouts
        replay = self._others.get(layouts)
        if replay is not None:
            with contextlib.suppress(KeyError):
                self._others.move_to_end(layouts)
            return replay

        first = self._first
        for name, recorded, given in zip(self._names, first.inputs, invocation.describe(), strict=True):
            _refuse_other_kind(name, recorded, Port(*given))
        replay = Replay(self._function, arguments, invocation, self._stream)
        self._varied_inputs |= _differences(dict(enumerate(first.inputs)), dict(enumerate(replay.inputs)))
        self._varied_outputs |= _differences(first.layout.outputs, replay.layout.outputs)
        replay = self._others.setdefault(layouts, replay)
        if len(self._others) > MAX_SIZES:
            self._others.popitem(last=False)
        return replay


def _differences(first: dict[int, Port], other: dict[int, Port]) -> set[tuple[int, int]]:
    return {
        (key, axis)
        for key in first.keys() & other.keys()
        for axis, (a, b) in enumerate(zip(first[key].shape, other[key].shape, strict=False))
        if a != b
    }


def _describe(name: str, port: Port, key: int, varied: set[tuple[int, int]], is_written: bool) -> ValueInfo:
    axes = tuple(axis for axis, extent in enumerate(port.shape) if extent is None or (key, axis) in varied)
    return ValueInfo(name, port.dtype, port.shape, axes, port.device, is_written)


def make_plan(
    function: Callable[..., Any],
    named_like: Callable[..., Any],
    arguments: Arguments,
    prepare: Prepare,
    stream: Stream | None,
    trades: frozenset[str],
    held: MutableMapping[bytes, Plan],
) -> Plan:
    """Traces the function. A plan in `held` that does the very same is given again."""
    args, kwargs = arguments
    with recording(None):
        args, _ = prepare(args, kwargs)
    invocation = Invocation(args, kwargs, stream)
    first = Replay(function, (args, kwargs), invocation, stream)
    plan = held.get(first.key)
    if (
        plan is None
        or plan._others  # which the function might trace otherwise by now
        or (plan._signature, plan._prepare) != (invocation.key, prepare)
        or not plan._first.does_the_same_as(first)
    ):
        names = _array_names(named_like, (args, kwargs))
        plan = held[first.key] = Plan(function, prepare, invocation, first, names, trades)
    return plan
