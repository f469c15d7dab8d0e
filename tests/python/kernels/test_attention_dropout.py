"""attention's seed may change between the runs of a plan, and its offset is not a position in the stream."""

import numpy as np

import tensorops
from tensorops import ops


def test_a_compiled_dropout_follows_its_seed_and_a_diagonal_its_offset():
    q = np.random.default_rng(0).standard_normal((1, 2, 6, 4), np.float32)

    def both(q, attributes):
        gradient = tensorops.grad(lambda q: ops.sum(ops.attention(q, kept, kept, **attributes)))(q)
        return ops.attention(kept, kept, kept, **attributes), gradient

    kept, compiled = tensorops.constant(q), tensorops.compile(both)
    for seed, offset in [(1, 0), (2, 0), (2, 1), (3, -1), (4, 0)]:
        attributes = {"dropout": 0.5, "seed": seed, "causal": True, "offset": offset}
        out, gradient = compiled(q, attributes)
        np.testing.assert_array_equal(out, ops.attention(q, q, q, **attributes))
        expected = ops.attention.backward(grads=[np.ones_like(q)], inputs=[q, q, q], **attributes)
        np.testing.assert_allclose(gradient, expected[0], atol=1e-6)
    assert compiled.compile_count <= 2
