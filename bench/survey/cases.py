"""Makes the contenders and the judge of a drawn call. Every contender allocates its results."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

import tensorops
from tensorops import ops

from ..arrays import as_torch, error_ratio, in_numpy
from ..rows import Case, Contender, Judge, Work
from .operands import Operand
from .recipes import Call

# The error that is allowed, as a share of the largest element of the result. It catches a wrong result, and
# the conformance tests hold each op to its own bound. Some of PyTorch's float64 formulas have float32
# constants.
TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def _each_tensor(function: Callable[[torch.Tensor], Any], values: Sequence[Any]) -> list[Any]:
    return [function(each) if isinstance(each, torch.Tensor) else each for each in values]


def _is_inexact(x: torch.Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.detach().to(torch.promote_types(x.dtype, torch.float64)) if _is_inexact(x) else x


def _as_reals(x: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def _as_tensor(result: Any) -> torch.Tensor:
    return as_torch(np.array(result) if isinstance(result, np.generic | tuple) else result)


def _judge(call: Call, expected: Sequence[torch.Tensor], tensors: Sequence[Any], first: int = 0) -> Judge:
    """It compares a contender's results from that one on, or its only result."""
    summary = call.summary or (lambda result: result)
    types = [each.dtype.to_real() for each in (*tensors, *expected) if isinstance(each, torch.Tensor)]
    tolerance = max(TOLERANCES.get(dtype, 0) for dtype in types)

    def ratio(result: Any, wanted: torch.Tensor) -> float:
        found, wanted = _as_reals(summary(_as_tensor(result).detach())), _as_reals(summary(wanted))
        if found.shape == wanted.shape and wanted.numel() == 0:
            return 0
        if not wanted.is_floating_point():
            return error_ratio(found.long(), wanted.long(), call.integer_error)
        # A sum that cancels is judged beside its terms.
        return error_ratio(found, wanted, tolerance * max(float(wanted.abs().max()), 1e-3))

    def judge(results: Any) -> float:
        listed = results if isinstance(results, tuple | list) else [results]
        present = [each for each in listed if each is not None]
        return max(map(ratio, present[first:] if len(present) > first else present, expected))

    return judge


def _working(peers: dict[str, Contender]) -> dict[str, Contender]:
    """Leaves out the peers that lack the op for this type."""

    def works(peer: Contender) -> bool:
        try:
            peer()
        except NotImplementedError:
            return False
        return True

    return {name: peer for name, peer in peers.items() if works(peer)}


def _operands(call: Call) -> tuple[list[Any], list[Any], Work]:
    """As PyTorch and as tensorops take them."""
    tensors = [each.make() if isinstance(each, Operand) else each for each in call.inputs]
    elements = max((each.numel() for each in tensors if isinstance(each, torch.Tensor)), default=1)
    return tensors, _each_tensor(tensorops.from_dlpack, tensors), Work(elements)


def _judged_output(op: str, call: Call) -> int:
    if call.output is not None:
        return call.output
    return next((i for i, slot in enumerate(tensorops.describe_op(op).outputs) if slot.differentiable), 0)


def forward(op: str, call: Call) -> Case:
    tensors, ours, work = _operands(call)
    peers: dict[str, Contender] = {"PyTorch": partial(call.torch, *tensors)}
    if in_numpy(*(each for each in tensors if isinstance(each, torch.Tensor))):
        arrays = _each_tensor(torch.Tensor.numpy, tensors)
        functions = {"NumPy": call.numpy, **call.others}
        peers |= {name: partial(function, *arrays) for name, function in functions.items() if function}
    judge = _judge(call, [call.torch(*_each_tensor(_widened, tensors))], tensors, _judged_output(op, call))
    return Case(partial(getattr(ops, op), *ours, **call.attributes), _working(peers), judge, work)


def _traced(call: Call, tensors: Sequence[Any], slots: Sequence[int]) -> tuple[torch.Tensor, list[Any]]:
    """PyTorch's result, and the inputs that get gradients."""
    given = [each.detach().requires_grad_() if i in slots else each for i, each in enumerate(tensors)]
    return call.torch(*given), [given[i] for i in slots]


def _by_autograd(result: torch.Tensor, leaves: Sequence[torch.Tensor], g: torch.Tensor) -> Sequence[Any]:
    if not result.requires_grad:
        return [torch.zeros_like(each) for each in leaves]
    return torch.autograd.grad(result, leaves, g, retain_graph=True, materialize_grads=True)


def _torch_gradients(
    call: Call, tensors: Sequence[Any], slots: Sequence[int], g: torch.Tensor
) -> Iterator[tuple[str, Contender]]:
    result, leaves = _traced(call, tensors, slots)

    def owning(gradients: Contender) -> Contender:
        """PyTorch may hand on a view of the gradient that it was given, or of a sum, and so do no work."""
        address = g.untyped_storage().data_ptr()
        shared = [each.untyped_storage().data_ptr() == address or 0 in each.stride() for each in gradients()]
        if not any(shared):
            return gradients
        return lambda: [
            each.clone() if is_view else each for each, is_view in zip(gradients(), shared, strict=True)
        ]

    yield "PyTorch autograd", owning(partial(_by_autograd, result, leaves, g))
    # Where the op is one node of PyTorch's graph, calling that saves the cost of the engine.
    node: Any = result.grad_fn
    edges = [getattr(edge, "variable", edge) for edge, _ in node.next_functions] if node else []
    places = [i for leaf in leaves for i, edge in enumerate(edges) if edge is leaf]
    if (
        len(places) == len(leaves) == sum(edge is not None for edge in edges)
        and len(node._input_metadata) == 1
    ):

        def by_node() -> list[torch.Tensor]:
            found = node(g)
            found = found if isinstance(found, tuple) else (found,)
            return [found[i].sum_to_size(leaf.shape) for i, leaf in zip(places, leaves, strict=True)]

        with torch.no_grad():
            peer = owning(by_node)
        yield "PyTorch", torch.no_grad()(peer)


def backward(op: str, call: Call) -> Case:
    tensors, ours, work = _operands(call)
    slots = [
        i
        for i, each in enumerate(call.inputs)
        if isinstance(each, Operand) and each.has_gradient and _is_inexact(tensors[i])
    ]
    function, info = getattr(ops, op), tensorops.describe_op(op)
    results = function(*ours, **call.attributes)
    outputs = results if isinstance(results, tuple) else (results,)
    first = _judged_output(op, call)
    like = as_torch(outputs[first])
    g = torch.randn(like.shape, dtype=like.dtype if like.is_complex() else None).to(like.dtype)
    if call.has_free_order:
        g = torch.ones_like(g)
    grads = [
        tensorops.from_dlpack(g if i == first else torch.zeros_like(as_torch(each)))
        if slot.differentiable
        else None
        for i, (slot, each) in enumerate(zip(info.outputs, outputs, strict=False))
    ]
    want = None if info.inputs[0].variadic else [info.inputs[i].name for i in slots]
    run = partial(function.backward, grads=grads, inputs=ours, outputs=outputs, want=want, **call.attributes)
    expected = _by_autograd(*_traced(call, _each_tensor(_widened, tensors), slots), _widened(g))
    return Case(
        run, dict(_torch_gradients(call, tensors, slots, g)), _judge(call, expected, [*tensors, g]), work
    )
