"""The recipes of the ops that carry a state along a sequence."""

from typing import Any

import torch
from torch.nn import functional

from .layers import MAX_MULTIPLY_ADDS
from .operands import FLOATS, WIDE_FLOATS, Draw, Operand
from .recipes import Call, recipe

CHUNK = 64


@recipe("lstm", "gru")
def recurrent(draw: Draw) -> Call:
    dtype, rows = draw.dtype(WIDE_FLOATS), 4 if draw.op == "lstm" else 3
    batch, steps = draw.one_of(1, 1, draw.size(2, 64)), draw.size(1, 200)
    features, units = draw.size(8, 512), draw.one_of(16, 50, 64, 128, 256, 512)
    if batch * steps * rows * units * (features + units) > MAX_MULTIPLY_ADDS:
        return recurrent(draw)
    shapes = [(rows * units, features), (rows * units, units), (rows * units,), (rows * units,)]
    weights = [Operand(dtype, shape).within(-(units**-0.5), units**-0.5) for shape in shapes]
    function = getattr(torch, draw.op)

    def in_torch(x: torch.Tensor, *parameters: torch.Tensor) -> Any:
        zeros = x.new_zeros(1, batch, units)
        state = (zeros, zeros) if rows == 4 else zeros
        return function(x, state, parameters, True, 1, 0.0, x.requires_grad, False, True)[0]

    return Call([draw.shaped(dtype, batch, steps, features), *weights], in_torch)


@recipe("causal_conv")
def causal_conv(draw: Draw) -> Call:
    dtype, taps, silu = draw.dtype(FLOATS), draw.one_of(2, 3, 4, 4, 4, 15), draw.chance(0.6)
    batch, steps, channels = draw.one_of(1, 1, 4, 16), draw.size(1, 1024), 2 ** draw.size(4, 12)
    if batch * steps * channels > 4 << 20:
        return causal_conv(draw)

    def in_torch(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        out = functional.conv1d(x.mT, weight[:, None], bias, padding=taps - 1, groups=channels)[..., :steps]
        return (functional.silu(out) if silu else out).mT

    x = draw.shaped(dtype, batch, steps, channels)
    return Call(
        [x, Operand(dtype, (channels, taps)), Operand(dtype, (channels,))], in_torch, None, {"silu": silu}
    )


def _chunked_delta_rule(*inputs: torch.Tensor) -> torch.Tensor:
    """The form that PyTorch is fastest in: one triangular solve finds all the changes of a chunk of steps."""
    q, k, v, log_decay, beta = (x.transpose(1, 2) for x in inputs)
    state, results = q.new_zeros(*q.shape[:2], q.shape[3], v.shape[3]), []
    chunks = (
        x.split(CHUNK, 2) for x in (q * q.shape[3] ** -0.5, k, v, log_decay[..., None], beta[..., None])
    )
    for queries, keys, values, logs, betas in zip(*chunks, strict=True):
        so_far = logs.cumsum(2)
        between = (so_far - so_far.mT).tril().exp().tril()
        errors = betas * (values - so_far.exp() * (keys @ state))
        changes = torch.linalg.solve_triangular(
            betas * (keys @ keys.mT) * between, errors, upper=False, unitriangular=True
        )
        results.append(so_far.exp() * (queries @ state) + (queries @ keys.mT * between) @ changes)
        last = so_far[:, :, -1:]
        state = last.exp() * state + (keys * (last - so_far).exp()).mT @ changes
    return torch.cat(results, 2).transpose(1, 2)


@recipe("gated_delta")
def gated_delta(draw: Draw) -> Call:
    dtype, width = draw.dtype(WIDE_FLOATS), draw.one_of(16, 32, 64, 128, 128)
    batch, steps, heads = draw.one_of(1, 1, 4), draw.size(1, 1024), draw.one_of(2, 4, 16)
    if 4 * batch * steps * heads * width**2 > MAX_MULTIPLY_ADDS:
        return gated_delta(draw)
    rows, each = Operand(dtype, (batch, steps, heads, width)), Operand(dtype, (batch, steps, heads))
    k = rows.within(-(width**-0.5), width**-0.5)
    return Call([rows, k, rows, each.within(-0.5, 0), each.within(0, 1)], _chunked_delta_rule)
