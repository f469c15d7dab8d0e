"""Images of extreme proportions cost no more than their elements do."""

import numpy as np
import pytest

import tensorops
from tensorops import ops

# The square of this many elements is more work than a test's time allows.
LONG = 400_000
FILTERS = [
    (ops.adaptive_average_pool, {}),
    (ops.resize, {"mode": "linear", "antialias": True}),
    (ops.resize, {"mode": "cubic", "antialias": True}),
]


@pytest.mark.parametrize("before", [(1, LONG), (LONG, 1), (1, 2, LONG)])
@pytest.mark.parametrize(("op", "attributes"), FILTERS)
def test_one_axis_grows_while_another_shrinks(op, attributes, before):
    x = np.random.default_rng(0).random((1, 1, *before), np.float32)
    after = before[::-1]
    result = np.asarray(op(x, size=after, **attributes))
    one = np.asarray(op(x, size=np.minimum(before, after).tolist(), **attributes))
    np.testing.assert_allclose(result, np.broadcast_to(one, (1, 1, *after)), rtol=1e-5)
    # The op is linear, so its gradient is its transpose.
    (dx,) = op.backward(grads=[result], inputs=[x], size=after, **attributes)
    assert np.sum(np.asarray(dx) * x, dtype="f8") == pytest.approx(np.sum(result**2, dtype="f8"), rel=1e-5)


def test_a_size_far_past_an_antialiased_scale_is_refused():
    x = np.ones((1, 1, 1 << 14), np.float32)
    attributes = {"scales": 2.0**-13, "mode": "linear", "antialias": True}
    np.testing.assert_allclose(ops.resize(x, size=128, **attributes), 1, rtol=1e-6)
    with pytest.raises(tensorops.Error, match="size is 129 for axis 2, but its scale gives 2 elements"):
        ops.resize(x, size=129, **attributes)


@pytest.mark.parametrize("channels", [1, 3, 21])
def test_a_small_box_of_a_large_image(channels):
    x = np.random.default_rng(0).random((1, channels, 300, 300), np.float32)
    box = np.float32([[1, 2, 9, 7]])
    part = x[:, :, :12, :12].copy()
    np.testing.assert_array_equal(ops.roi_align(x, box, size=2), ops.roi_align(part, box, size=2))
