"""The ops over sequences give the same bits in pieces, in any batch, with any threads, and from constants."""

import numpy as np
import pytest
from drawing import assert_same_bits

import tensorops
from tensorops import ops

CELLS = [("lstm", {}), ("gru", {}), ("gru", {"linear_before_reset": False})]


def drawn(rng, scale, *shapes):
    return [(scale * rng.standard_normal(shape)).astype("f4") for shape in shapes]


def layer(rng, op, batch, units):
    rows = units * (4 if op == "lstm" else 3)
    return drawn(rng, 1, (batch, 6, 9)) + drawn(rng, units**-0.5, (rows, 9), (rows, units), (rows,), (rows,))


def assert_same_with_any_threads(function, inputs, **attributes):
    def results(threads):
        stream = tensorops.Stream(threads=threads)
        out = function(*inputs, stream=stream, **attributes)
        return out, *function.backward(grads=[out], inputs=inputs, stream=stream, **attributes)

    for alone, shared in zip(results(1), results(3), strict=True):
        if alone is not None:
            assert_same_bits(shared, alone)


# Threads share the units of the first and the last, and the samples of the other.
@pytest.mark.parametrize(("batch", "units"), [(1, 333), (55, 40), (5, 270)])
@pytest.mark.parametrize(("op", "attributes"), CELLS)
def test_a_recurrent_layer(tier, rng, op, attributes, batch, units):
    inputs, function = layer(rng, op, batch, units), getattr(tier, op)
    lengths = rng.integers(3, 7, batch)
    assert_same_with_any_threads(function, [*inputs, lengths], reverse=True, **attributes)

    x, *weights = inputs
    whole, want = function(*inputs, **attributes), ["new_hidden", "new_cell"][: 2 if op == "lstm" else 1]
    _, *states = function(x[-1:, :4], *weights, want=want, **attributes)
    constants = [tensorops.constant(each) for each in weights]
    for _ in range(2):
        assert_same_bits(function(x[-1:, 4:], *constants, None, *states, **attributes), whole[-1:, 4:])
    assert_same_bits(function(x[-1:, 4:5], *weights, None, *states, **attributes), whole[-1:, 4:5])
    assert_same_with_any_threads(function, [x[:, :1], *weights, None, whole[:, 0]], **attributes)


def test_causal_conv(tier, rng):
    inputs = x, weight, bias = drawn(rng, 1, (3, 300, 270), (270, 4), (270,))
    assert_same_with_any_threads(tier.causal_conv, inputs, silu=True)
    whole, state = tier.causal_conv(*inputs), np.zeros((3, 3, 270), "f4")
    for piece in (slice(0, 1), slice(1, 3), slice(3, 200), slice(200, 300)):
        out, _ = tier.causal_conv(x[:, piece], weight, bias, state=state, out=[None, state])
        assert_same_bits(out, whole[:, piece])


def test_gated_delta(tier, rng):
    inputs = drawn(rng, 0.15, (2, 40, 2, 40), (2, 40, 2, 40), (2, 40, 4, 70), (2, 40, 4), (2, 40, 4))
    assert_same_with_any_threads(tier.gated_delta, inputs)
    whole, state = tier.gated_delta(*inputs), np.zeros((2, 4, 40, 70), "f4")
    for piece in (slice(0, 1), slice(1, 33), slice(33, 40)):
        out, _ = tier.gated_delta(*(x[:, piece] for x in inputs), state=state, out=[None, state])
        assert_same_bits(out, whole[:, piece])


def test_a_compiled_attention_takes_new_seeds_and_keeps_its_offset(rng):
    def attend(x, seed, offset):
        return ops.attention(x, x, x, dropout=0.5, seed=seed, causal=True, offset=offset)

    compiled, (x,) = tensorops.compile(attend), drawn(rng, 1, (2, 9, 4))
    for seed, offset in [(1, 0), (2, 0), (2, 3)]:
        assert_same_bits(np.asarray(compiled(x, seed, offset)), np.asarray(attend(x, seed, offset)))
