"""Branches and loops, which many expanded models need."""

from exchange import to_tensor
from graph import maps

from .common import stack


@maps("If")
def branch(condition, *, then_branch, else_branch):
    return then_branch() if condition else else_branch()


def stacked(steps):
    """From the outputs of each step, one tensor for each output."""
    return [stack(parts) for parts in zip(*steps, strict=True)]


@maps("Loop")
def loop(limit, condition, *state, body):
    going, steps = to_tensor(True) if condition is None else condition, []
    while (condition is None or going) and (limit is None or len(steps) < limit.item()):
        going, *outputs = body(to_tensor(len(steps), "int64"), going, *state)
        state = outputs[: len(state)]
        steps.append(outputs[len(state) :])
    return [*state, *stacked(steps)]


@maps("Scan", since=9)
def scan(*inputs, body, num_scan_inputs):
    state, steps = inputs[:-num_scan_inputs], []
    for slices in zip(*inputs[-num_scan_inputs:], strict=True):
        outputs = body(*state, *slices)
        state = outputs[: len(state)]
        steps.append(outputs[len(state) :])
    return [*state, *stacked(steps)]
