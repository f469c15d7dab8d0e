"""Softmax, norms, matrix products, attention and convolution, forward and backward."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy
import torch
from torch.nn import functional

from tensorops import ops

from ..arrays import as_numpy, random, within, writing
from ..rows import Case, Contender, Group, Judge, Row, Size
from .cases import TOLERANCE, backward_case, forward_case

aten = torch.ops.aten
NORMS: dict[str, Callable[..., torch.Tensor]] = {
    "softmax": lambda x: torch.softmax(x, -1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, x.shape[1:], weight, bias),
    "rms_norm": lambda x, weight: functional.rms_norm(x, x.shape[1:], weight),
}


def _by_rows(expected: torch.Tensor, tolerance: float = 8 * TOLERANCE) -> Judge:
    """Terms cancel, so an element is judged beside the largest of its row."""
    return within(expected, tolerance * expected.abs().amax(-1, keepdim=True))


def autograd(
    function: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor], g: torch.Tensor
) -> Contender:
    """Finds every gradient from a saved forward pass, and gives the last."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    with torch.enable_grad():
        result = function(*leaves)
    return lambda: torch.autograd.grad(result, leaves, g, retain_graph=True)[-1]


def _true_gradient(
    function: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor], g: torch.Tensor
) -> Any:
    return autograd(function, [each.double() for each in inputs], g.double())()


def _with_products(case: Case, multiply_adds: int) -> Case:
    return replace(case, work=replace(case.work, multiply_adds=multiply_adds))


def _norm_inputs(name: str, rows: int, size: Size) -> list[torch.Tensor]:
    x = random("f32", size.scaled(rows, 131), size.fixed(1024, 257))
    return [
        x,
        *(random("f32", x.shape[1]) for _ in range({"softmax": 0, "rms_norm": 1, "layer_norm": 2}[name])),
    ]


def norm(name: str, rows: int, size: Size) -> Case:
    inputs = _norm_inputs(name, rows, size)
    out = torch.empty_like(inputs[0])
    peers: dict[str, Contender] = {"PyTorch": lambda: NORMS[name](*inputs)}
    if name == "softmax":
        peers["PyTorch"] = lambda: torch.softmax(inputs[0], -1, out=out)
    judge = _by_rows(NORMS[name](*(each.double() for each in inputs)))
    return forward_case(getattr(ops, name), inputs, out, peers, judge)


def norm_backward(name: str, rows: int, size: Size) -> Case:
    inputs = _norm_inputs(name, rows, size)
    g, outs = torch.randn_like(inputs[0]), [torch.empty_like(each) for each in inputs]
    peers = {"PyTorch autograd": autograd(NORMS[name], inputs, g)}
    given = {"grads": [g], "inputs": inputs}
    if name == "softmax":
        y = NORMS[name](*inputs)
        peers["PyTorch"] = lambda: aten._softmax_backward_data.out(g, y, -1, y.dtype, grad_input=outs[0])
        given = {"grads": [g], "outputs": [y]}
    return backward_case(
        getattr(ops, name), given, outs, peers, _by_rows(_true_gradient(NORMS[name], inputs, g))
    )


def _factors(size: Size) -> tuple[torch.Tensor, torch.Tensor, int]:
    a = random("f32", size.scaled(1024, 131), size.fixed(1024, 257))
    b = random("f32", a.shape[1], size.fixed(1024, 67))
    return a, b, a.numel() * b.shape[1]


def _products(*triples: tuple[torch.Tensor, torch.Tensor, torch.Tensor]) -> dict[str, Contender]:
    """Each triple is two factors and their output."""
    arrays = [[as_numpy(each) for each in triple] for triple in triples]
    return {
        "PyTorch": writing(triples[-1][2], lambda: [torch.mm(a, b, out=out) for a, b, out in triples]),
        "NumPy": writing(triples[-1][2], lambda: [numpy.matmul(a, b, out=out) for a, b, out in arrays]),
    }


def matmul(size: Size) -> Case:
    a, b, terms = _factors(size)
    out = torch.empty(a.shape[0], b.shape[1])
    case = forward_case(ops.matmul, [a, b], out, _products((a, b, out)), _by_rows(a.double() @ b.double()))
    return _with_products(case, terms)


def matmul_backward(size: Size) -> Case:
    a, b, terms = _factors(size)
    g, outs = random("f32", a.shape[0], b.shape[1]), [torch.empty_like(a), torch.empty_like(b)]
    peers = _products((g, b.T, outs[0]), (a.T, g, outs[1]))
    case = backward_case(
        ops.matmul, {"grads": [g], "inputs": [a, b]}, outs, peers, _by_rows(a.double().T @ g.double())
    )
    return _with_products(case, 2 * terms)


def _weights_and_vector(size: Size) -> tuple[torch.Tensor, torch.Tensor]:
    weights = random("bf16", size.scaled(8192, 131), size.fixed(4096, 257))
    return weights, random("bf16", weights.shape[1])


def matrix_vector(size: Size) -> Case:
    weights, x = _weights_and_vector(size)
    out = torch.empty(weights.shape[0], dtype=x.dtype)
    peers = {
        "PyTorch mv": lambda: torch.mv(weights, x, out=out),
        "PyTorch linear": lambda: functional.linear(x, weights),
    }
    return forward_case(
        ops.matmul, [weights, x], out, peers, _by_rows(weights.double() @ x.double(), 2.0**-8)
    )


def matrix_vector_backward(size: Size) -> Case:
    weights, x = _weights_and_vector(size)
    g, outs = random("bf16", weights.shape[0]), [torch.empty_like(weights), torch.empty_like(x)]
    peers = {
        "PyTorch": lambda: (torch.outer(g, x, out=outs[0]), torch.mv(weights.T, g, out=outs[1]))[1],
        "PyTorch autograd": autograd(torch.mv, [weights, x], g),
    }
    judge = _by_rows(g.double() @ weights.double(), 2.0**-8)
    return backward_case(ops.matmul, {"grads": [g], "inputs": [weights, x]}, outs, peers, judge)


def _causal(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def _heads(size: Size) -> tuple[list[torch.Tensor], int]:
    """q, k and v, and the terms of one product over the visible half."""
    shape = (1, size.fixed(8, 3), size.scaled(1024, 131), size.fixed(64, 37))
    inputs = [random("f32", *shape) for _ in range(3)]
    return inputs, inputs[0].numel() * shape[2] // 2


def attention(size: Size) -> Case:
    inputs, terms = _heads(size)
    judge = _by_rows(_causal(*(each.double() for each in inputs)))
    peers = {"PyTorch": lambda: _causal(*inputs)}
    return _with_products(
        forward_case(ops.attention, inputs, torch.empty_like(inputs[0]), peers, judge, causal=True), 2 * terms
    )


def attention_backward(size: Size) -> Case:
    inputs, terms = _heads(size)
    g, outs = torch.randn_like(inputs[0]), [torch.empty_like(each) for each in inputs]
    peers = {"PyTorch autograd": autograd(_causal, inputs, g)}
    judge = _by_rows(_true_gradient(_causal, inputs, g))
    case = backward_case(ops.attention, {"grads": [g], "inputs": inputs}, outs, peers, judge, causal=True)
    return _with_products(case, 5 * terms)


_conv = partial(functional.conv2d, padding=1)


def _images(size: Size) -> tuple[list[torch.Tensor], int]:
    x = random("f32", size.scaled(8, 3), size.fixed(64, 19), size.fixed(56, 23), size.fixed(56, 31))
    weight = random("f32", x.shape[1], x.shape[1], 3, 3)
    return [x, weight], x.numel() * weight[0].numel()


def conv(size: Size) -> Case:
    inputs, terms = _images(size)
    judge = _by_rows(_conv(*(each.double() for each in inputs)))
    case = forward_case(
        ops.conv, inputs, torch.empty_like(inputs[0]), {"PyTorch": lambda: _conv(*inputs)}, judge, padding=1
    )
    return _with_products(case, terms)


def conv_backward(size: Size) -> Case:
    inputs, terms = _images(size)
    g, outs = torch.randn_like(inputs[0]), [torch.empty_like(each) for each in inputs]
    expected = _true_gradient(_conv, inputs, g)
    judge = within(expected, 8 * TOLERANCE * expected.abs().max())
    peers = {"PyTorch autograd": autograd(_conv, inputs, g)}
    return _with_products(
        backward_case(ops.conv, {"grads": [g], "inputs": inputs}, outs, peers, judge, padding=1), 2 * terms
    )


GROUP = Group(
    "Network",
    [
        *(
            Row(f"{name}{label} f32, {rows}x1024", partial(build, name, rows))
            for rows in (256, 32768)
            for label, build in (("", norm), (" backward", norm_backward))
            for name in NORMS
        ),
        Row("matmul f32, 1024x1024x1024", matmul),
        Row("matmul backward f32, 1024x1024x1024", matmul_backward),
        Row("matrix-vector bf16, 8192x4096", matrix_vector),
        Row("matrix-vector backward bf16, 8192x4096", matrix_vector_backward),
        Row("causal attention f32, 8x1024x64", attention),
        Row("causal attention backward f32, 8x1024x64", attention_backward),
        Row("3x3 conv f32, 8x64x56x56", conv),
        Row("3x3 conv backward f32, 8x64x56x56", conv_backward),
    ],
)
