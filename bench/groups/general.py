"""Maths, activations and reductions, forward and backward."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from tensorops import ops

from ..arrays import exactly, random, within, writing
from ..rows import Case, Contender, Group, Row, Size
from .cases import COUNTS, ODD_COUNT, TOLERANCE, backward_case, forward_case, numpy_peers

aten = torch.ops.aten
FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "exp": torch.exp,
    "tanh": torch.tanh,
    "gelu": torch.nn.functional.gelu,
}
# For a sum, at the sum of the magnitudes of its terms.
SUM_TOLERANCE = 8 * TOLERANCE
AXES = {"axis 0": 0, "axis 1": 1}


def function(name: str, count: int, size: Size) -> Case:
    x = random("f32", size.scaled(count, ODD_COUNT))
    out, expected = torch.empty_like(x), FUNCTIONS[name](x.double())
    peers: dict[str, Contender] = {"PyTorch": lambda: FUNCTIONS[name](x, out=out)}
    if name != "gelu":
        peers |= numpy_peers(lambda np, a, b: getattr(np, name)(a, out=b), x, out)
    # PyTorch's gelu cancels in the tail, and is judged only beside x.
    scale = x.abs() if name == "gelu" else expected.abs()
    return forward_case(getattr(ops, name), [x], out, peers, within(expected, TOLERANCE * scale))


def function_backward(name: str, count: int, size: Size) -> Case:
    x, g = (random("f32", size.scaled(count, ODD_COUNT)) for _ in range(2))
    saved = x if name == "gelu" else FUNCTIONS[name](x)
    out = torch.empty_like(x)
    plain: Any = torch.mul if name == "exp" else getattr(aten, f"{name}_backward")
    peers: dict[str, Contender] = {
        "PyTorch": partial(plain, g, saved, out=out)
        if name == "exp"
        else partial(plain.grad_input, g, saved, grad_input=out)
    }
    if name == "exp":
        peers |= numpy_peers(lambda np, *arrays: np.multiply(*arrays), g, saved, out)
    judge = within(plain(g.double(), saved.double()), 2 * TOLERANCE * g.abs() * saved.abs().clamp(min=1))
    given = {"grads": [g], "inputs" if name == "gelu" else "outputs": [saved]}
    return backward_case(getattr(ops, name), given, [out], peers, judge)


def add(count: int, size: Size) -> Case:
    x, y = (random("bf16", size.scaled(count, ODD_COUNT)) for _ in range(2))
    out = torch.empty_like(x)
    return forward_case(ops.add, [x, y], out, {"PyTorch": lambda: torch.add(x, y, out=out)}, exactly(x + y))


def add_backward(count: int, size: Size) -> Case:
    """Each gradient gets a tensor of its own. An autograd that hands on the one it was given does no work."""
    g = random("bf16", size.scaled(count, ODD_COUNT))
    outs = [torch.empty_like(g), torch.empty_like(g)]
    peers = {"PyTorch": writing(outs[-1], lambda: [each.copy_(g) for each in outs])}
    return backward_case(ops.add, {"grads": [g]}, outs, peers, exactly(g))


def _matrix(size: Size) -> torch.Tensor:
    return random("f32", size.scaled(8192, 131), size.fixed(4096, 257))


def _numpy_reduction(name: str, x: torch.Tensor, axis: int, out: torch.Tensor) -> dict[str, Contender]:
    """The kept axis comes first, since that is the one which threads can share."""
    slices = x if axis == 1 else x.T
    return numpy_peers(lambda np, a, b: getattr(np, name)(a, axis=1, out=b), slices, out)


def sum_along(axis: int, size: Size) -> Case:
    x = _matrix(size)
    out, ones = torch.empty(x.shape[1 - axis]), torch.ones(x.shape[axis])
    slices = x if axis == 1 else x.T
    peers = {
        "PyTorch": lambda: torch.sum(x, axis, out=out),
        "PyTorch mv": lambda: torch.mv(slices, ones, out=out),
        **_numpy_reduction("sum", x, axis, out),
    }
    judge = within(x.double().sum(axis), SUM_TOLERANCE * x.abs().sum(axis))
    return forward_case(ops.sum, [x], out, peers, judge, axes=axis)


def sum_backward(axis: int, size: Size) -> Case:
    out = _matrix(size)
    g = random("f32", out.shape[1 - axis])
    spread = g.unsqueeze(axis).expand_as(out)
    peers = {
        "PyTorch": lambda: out.copy_(spread),
        **numpy_peers(lambda np, a, b: np.copyto(b, a), spread, out),
    }
    return backward_case(ops.sum, {"grads": [g]}, [out], peers, exactly(spread), axes=axis)


def var(axis: int, size: Size) -> Case:
    x = _matrix(size)
    out, expected = torch.empty(x.shape[1 - axis]), x.double().var(axis, correction=0)
    peers = {
        "PyTorch": lambda: torch.var(x, axis, correction=0, out=out),
        **_numpy_reduction("var", x, axis, out),
    }
    return forward_case(ops.var, [x], out, peers, within(expected, 2 * SUM_TOLERANCE * expected), axes=axis)


def var_backward(axis: int, size: Size) -> Case:
    x = _matrix(size)
    g, out = random("f32", x.shape[1 - axis]), torch.empty_like(x)

    def by_hand(values: torch.Tensor, target: torch.Tensor | None) -> torch.Tensor:
        centred = torch.sub(values, values.mean(axis, keepdim=True), out=target)
        return centred.mul_(g.unsqueeze(axis) * (2 / x.shape[axis]))

    leaf = x.detach().requires_grad_()
    result = leaf.var(axis, correction=0)
    peers = {
        "PyTorch autograd": lambda: torch.autograd.grad(result, leaf, g, retain_graph=True)[0],
        "PyTorch by hand": lambda: by_hand(x, out),
    }
    expected = by_hand(x.double(), None)
    judge = within(expected, SUM_TOLERANCE * expected.abs().amax(axis, keepdim=True))
    return backward_case(ops.var, {"grads": [g], "inputs": [x]}, [out], peers, judge, axes=axis)


def argmax(axis: int, size: Size) -> Case:
    x = _matrix(size)
    expected = x.argmax(axis)
    out, values = torch.empty_like(expected), torch.empty(expected.shape)
    peers = {
        "PyTorch": lambda: torch.argmax(x, axis, out=out),
        "PyTorch max": lambda: torch.max(x, axis, out=(values, out))[1],
        **_numpy_reduction("argmax", x, axis, out),
    }
    return forward_case(ops.argmax, [x], out, peers, exactly(expected), axis=axis)


def _elementwise_rows(label: str, count: int) -> list[Row]:
    return [
        *(Row(f"{name} f32, {label}", partial(function, name, count)) for name in FUNCTIONS),
        Row(f"add bf16, {label}", partial(add, count)),
        *(
            Row(f"{name} backward f32, {label}", partial(function_backward, name, count))
            for name in FUNCTIONS
        ),
        Row(f"add backward bf16, {label}", partial(add_backward, count)),
    ]


REDUCTIONS = {
    "sum": sum_along,
    "var": var,
    "argmax": argmax,
    "sum backward": sum_backward,
    "var backward": var_backward,
}

GROUP = Group(
    "General",
    [
        *(row for label, count in COUNTS.items() for row in _elementwise_rows(label, count)),
        *(
            Row(f"{name} f32, 8192x4096, {label}", partial(build, axis))
            for name, build in REDUCTIONS.items()
            for label, axis in AXES.items()
        ),
    ],
)
