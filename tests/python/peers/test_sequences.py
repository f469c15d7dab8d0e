"""lstm, gru, causal_conv and gated_delta, and the newer forms of attention and rope, against PyTorch."""

import functools

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.utils import rnn

import tensorops
from tensorops import ops


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def noise(*shape):
    return torch.randn(shape, dtype=torch.float64)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.from_dlpack(ours), theirs.detach().numpy(), rtol=1e-9, atol=1e-10)


def compare(ours, theirs, *inputs):
    """The results, and the gradients of a random weighted sum of them all."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    expected = as_tuple(theirs(*leaves))
    weights = [torch.randn_like(each) for each in expected]
    given = [x.detach() for x in inputs]
    for found, wanted in zip(as_tuple(ours(*given)), expected, strict=True):
        assert_close(found, wanted)

    def loss(operands):
        results = as_tuple(ours(*operands))
        terms = [ops.sum(ops.multiply(y, w)) for y, w in zip(results, weights, strict=True)]
        return functools.reduce(ops.add, terms)

    gradients = tensorops.grad(loss)([tensorops.from_dlpack(x) for x in given])
    for found, wanted in zip(gradients, torch.autograd.grad(expected, leaves, weights), strict=True):
        assert_close(found, wanted)


@pytest.mark.parametrize("units", [5, 150])
@pytest.mark.parametrize("op", ["lstm", "gru"])
def test_a_bidirectional_layer_with_lengths(op, units):
    layer = getattr(torch.nn, op.upper())(6, units, batch_first=True, bidirectional=True).double()
    names = [name for name, _ in layer.named_parameters()]
    lengths, count = torch.tensor([3, 7, 1, 5]), 2 if op == "lstm" else 1

    def theirs(x, *rest):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        states = rest[8:] if op == "lstm" else rest[8]
        out, last = torch.func.functional_call(layer, dict(zip(names, rest, strict=False)), (packed, states))
        return rnn.pad_packed_sequence(out, batch_first=True)[0], *as_tuple(last)

    def ours(x, *rest):
        want = ["new_hidden", "new_cell"][:count]
        (out, *last), (back, *first) = (
            getattr(ops, op)(
                x,
                *rest[4 * n : 4 * n + 4],
                lengths,
                *(each[n] for each in rest[8:]),
                reverse=n == 1,
                want=want,
            )
            for n in (0, 1)
        )
        return ops.concat([out, back], axis=2), *(
            ops.concat([x[None] for x in pair], axis=0) for pair in zip(last, first, strict=True)
        )

    compare(ours, theirs, noise(4, 7, 6), *layer.parameters(), *(noise(2, 4, units) for _ in range(count)))


def in_onnx_runtime(op, inputs, **attributes):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(op, list(inputs), ["out", "hidden"], **attributes)],
        op,
        [],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in ("out", "hidden")],
        [onnx.numpy_helper.from_array(x, name) for name, x in inputs.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    return runtime.InferenceSession(model.SerializeToString()).run(None, {})


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("lstm", {}),
        ("lstm", {"clip": 0.5}),
        ("gru", {"linear_before_reset": 0}),
        ("gru", {"linear_before_reset": 1}),
    ],
)
def test_the_forms_of_onnx(op, attributes, direction):
    order = [0, 2, 3, 1] if op == "lstm" else [1, 0, 2]
    gates, rng = len(order), np.random.default_rng(0)

    def drawn(*shape):
        return rng.uniform(-1, 1, shape).astype(np.float32)

    def reordered(x, order=order):
        return x.reshape(len(order), 4, -1)[order].reshape(x.shape)

    given = {
        "x": drawn(5, 3, 2),
        "w": drawn(1, 4 * gates, 2),
        "r": drawn(1, 4 * gates, 4),
        "b": drawn(1, 8 * gates),
    }
    given |= {"lengths": np.int32([5, 2, 4]), "h": drawn(1, 3, 4)}
    more = []
    if op == "lstm":
        given |= {"c": drawn(1, 3, 4), "p": drawn(1, 12)}
        more = [given["c"][0], reordered(given["p"][0], [0, 2, 1])]
    out, hidden = in_onnx_runtime(op.upper(), given, hidden_size=4, direction=direction, **attributes)
    weights = map(reordered, [given["w"][0], given["r"][0], *given["b"].reshape(2, -1)])
    inputs = [given["x"].swapaxes(0, 1), *weights, given["lengths"], given["h"][0], *more]
    settings = {name: value if name == "clip" else bool(value) for name, value in attributes.items()}
    found = getattr(ops, op)(*inputs, reverse=direction == "reverse", want="new_hidden", **settings)
    np.testing.assert_allclose(np.from_dlpack(found[0]), out[:, 0].swapaxes(0, 1), atol=1e-5)
    np.testing.assert_allclose(np.from_dlpack(found[1]), hidden[0], atol=1e-5)


@pytest.mark.parametrize("silu", [False, True])
@pytest.mark.parametrize(("steps", "channels", "taps"), [(1, 40, 4), (150, 300, 4), (9, 3, 12)])
def test_causal_conv(steps, channels, taps, silu):
    def theirs(x, weight, bias, state):
        context = torch.cat([state, x], 1)
        out = functional.conv1d(context.mT, weight[:, None], bias, groups=channels).mT
        return functional.silu(out) if silu else out, context[:, steps:]

    def ours(x, weight, bias, state):
        return ops.causal_conv(x, weight, bias, state=state, silu=silu, want="new_state")

    compare(
        ours,
        theirs,
        noise(2, steps, channels),
        noise(channels, taps),
        noise(channels),
        noise(2, taps - 1, channels),
    )


def delta_rule(q, k, v, log_decay, beta, state):
    q, k = (x.repeat_interleave(v.shape[2] // x.shape[2], 2) for x in (q, k))
    results = []
    for t in range(q.shape[1]):
        state = state * log_decay[:, t].exp().reshape(*state.shape[:2], -1, 1)
        error = v[:, t] - torch.einsum("bhij,bhi->bhj", state, k[:, t])
        state = state + torch.einsum("bh,bhi,bhj->bhij", beta[:, t], k[:, t], error)
        results.append(torch.einsum("bhij,bhi->bhj", state, q[:, t]) / q.shape[3] ** 0.5)
    return torch.stack(results, 1), state


@pytest.mark.parametrize("by_row", [False, True])
def test_gated_delta(by_row):
    def ours(*inputs):
        return ops.gated_delta(*inputs[:5], state=inputs[5], want="new_state")

    q, k, v = noise(2, 30, 2, 20), functional.normalize(noise(2, 30, 2, 20), dim=3), noise(2, 30, 4, 70)
    log_decay = functional.logsigmoid(noise(2, 30, 4, *[20] * by_row) + 2)
    compare(ours, delta_rule, q, k, v, log_decay, noise(2, 30, 4).sigmoid(), noise(2, 4, 20, 70))


@pytest.mark.parametrize("heads", [(), (3,)])
@pytest.mark.parametrize("batches", [(2, 2, 2), (1, 2, 2), (2, 1, 1), (1, 1, 2)])
def test_attention_without_heads_or_with_a_broadcast_batch(batches, heads):
    def theirs(*inputs):
        return functional.scaled_dot_product_attention(*(x.expand(2, *x.shape[1:]) for x in inputs))

    q, k, v = (noise(batch, *heads, length, 8) for batch, length in zip(batches, (5, 7, 7), strict=True))
    compare(ops.attention, theirs, q, k, v, noise(2, *heads, 5, 7))


def test_attention_drops_the_weights_that_dropout_does():
    factors = torch.from_dlpack(ops.dropout(torch.ones(2, 4, 50, 70, dtype=torch.float64), 3, p=0.3, seed=5))

    def theirs(q, k, v):
        k, v = (x.repeat_interleave(2, 1) for x in (k, v))
        scores = (q @ k.mT / 8**0.5).masked_fill(torch.ones(50, 70).triu(1) > 0, -torch.inf)
        return scores.softmax(-1) * factors @ v

    def ours(q, k, v):
        return ops.attention(q, k, v, counter=3, dropout=0.3, seed=5, causal=True, offset=0)

    compare(ours, theirs, noise(2, 4, 50, 8), noise(2, 2, 70, 8), noise(2, 2, 70, 8))


def test_rope_at_float_positions():
    positions = noise(6) * 100

    def theirs(x):
        angles = positions[:, None] * 10000 ** (-torch.arange(4, dtype=torch.float64) / 4)
        turned = torch.complex(x[..., :4], x[..., 4:]) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], -1)

    compare(lambda x: ops.rope(x, positions), theirs, noise(2, 6, 8))
