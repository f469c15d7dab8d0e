"""The special functions, random integers, and the extended distances, loss and optimisers, against peers."""

import itertools

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.nn import functional

import tensorops
from tensorops import ops

RANDOM = np.random.default_rng(0)


def gradients(op, inputs, **attributes):
    """Of the sum of the first output, by each input that is an array of floats."""
    outputs = op(*inputs, **attributes)
    outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    slots = tensorops.describe_op(op.__name__).inputs
    want = [slot.name for slot, x in zip(slots, inputs, strict=False) if x.dtype.kind == "f"]
    found = op.backward(
        grads=[ops.ones_like(outputs[0])], inputs=inputs, outputs=outputs, want=want, **attributes
    )
    return [np.asarray(each) for each in found if each is not None]


def leaves(*arrays):
    return [torch.tensor(x, requires_grad=True) for x in arrays]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "peer", "low", "high"),
    [
        ("lgamma", special.gammaln, -6, 30),
        ("digamma", special.digamma, -6, 30),
        ("erfinv", special.erfinv, -1, 1),
    ],
)
def test_functions_of_one_operand(name, peer, low, high, dtype):
    x = RANDOM.uniform(low, high, 2000).astype(dtype)
    tolerance = 64 * np.finfo(dtype).eps
    np.testing.assert_allclose(getattr(ops, name)(x), peer(x.astype(float)), rtol=tolerance, atol=tolerance)
    (wide,) = leaves(x.astype(float))
    getattr(torch, name)(wide).sum().backward()
    # PyTorch's trigamma has about nine digits.
    tolerance = max(tolerance, 1e-8)
    np.testing.assert_allclose(
        gradients(getattr(ops, name), [x])[0], wide.grad, rtol=tolerance, atol=tolerance
    )
    edges = np.array([0, -0.0, 1, 2, -1, -2, np.inf, np.nan], dtype)
    np.testing.assert_allclose(
        getattr(ops, name)(edges), getattr(torch, name)(torch.tensor(edges)), rtol=1e-6
    )


@pytest.mark.parametrize(("name", "peer"), [("igamma", special.gammainc), ("igammac", special.gammaincc)])
def test_incomplete_gamma(name, peer):
    op = getattr(ops, name)
    a = np.exp(RANDOM.uniform(-4, 6, 3000))
    x = a * np.exp(RANDOM.normal(size=a.size) / np.sqrt(1 + a / 8))
    np.testing.assert_allclose(op(a, x), peer(a, x), rtol=1e-11, atol=1e-200)
    by_a, by_x = gradients(op, [a, x])
    step = 1e-6 * np.minimum(a, np.sqrt(a))
    np.testing.assert_allclose(
        by_a, (peer(a + step, x) - peer(a - step, x)) / (2 * step), rtol=1e-5, atol=1e-7
    )
    np.testing.assert_allclose(
        by_x if name == "igamma" else -by_x, stats.gamma.pdf(x, a), rtol=1e-10, atol=1e-200
    )
    a, x = np.meshgrid(*[[-1, 0, 1, 1e300, np.inf, np.nan]] * 2)
    np.testing.assert_allclose(op(a, x), peer(a, x), rtol=1e-14)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_nextafter_steps_through_every_16_bit_float(dtype):
    x = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16).view(dtype)
    for target in (0, 1.5, -np.inf):
        ours, theirs = (
            torch.from_dlpack(ops.nextafter(x, target)),
            torch.nextafter(x, torch.full_like(x, target)),
        )
        assert torch.equal(ours.isnan(), theirs.isnan())
        assert torch.equal(ours.view(torch.int16)[~x.isnan()], theirs.view(torch.int16)[~x.isnan()])


def test_bools_add_and_multiply():
    x, y = np.array([[False], [True]]), np.array([False, True])
    for other in (y, True, False):
        np.testing.assert_array_equal(np.asarray(ops.add(x, other)), x + other, strict=True)
        np.testing.assert_array_equal(np.asarray(ops.multiply(x, other)), x * other, strict=True)


def assert_follows(drawn, chances):
    counts, chances = np.bincount(np.ravel(drawn), minlength=len(chances)), np.asarray(chances, float)
    assert not counts[chances == 0].any()
    kept = chances > 0
    assert stats.chisquare(counts[kept], chances[kept] / chances.sum() * counts.sum()).pvalue > 1e-3


def test_integers_are_uniform():
    assert_follows(np.asarray(ops.random_integers(-3, 4, shape=50000, seed=1)) + 3, [1] * 7)
    # A remainder of 64 bits would favour the first third, and their product the multiples of 3.
    wide = np.asarray(ops.random_integers(3 << 62, shape=50000, dtype="uint64", seed=2))
    assert_follows((wide >> np.uint64(62)).astype(int), [1] * 3)
    assert_follows((wide % np.uint64(3)).astype(int), [1] * 3)
    whole = ops.random_integers(-128, 127, endpoint=True, shape=50000, dtype="int8", seed=3)
    assert_follows(np.asarray(whole).view(np.uint8), [1] * 256)


def test_permutations_are_uniform():
    orders = list(itertools.permutations(range(4)))
    assert_follows(
        [orders.index(tuple(ops.random_permutation(n, n=4, seed=1).tolist())) for n in range(3000)], [1] * 24
    )


def test_a_long_permutation_sorts_its_keys_where_their_leading_bits_tie():
    n = 1 << 22
    keys = np.asarray(ops.random_integers(2**64 - 1, endpoint=True, shape=n, dtype="uint64", seed=5))
    ordered = keys[np.asarray(ops.random_permutation(n=n, seed=5))]
    assert (ordered[1:] > ordered[:-1]).all()
    assert (np.diff(ordered >> np.uint64(23)) == 0).any()


@pytest.mark.parametrize("scale", [1, 1e-320, 1e307])
def test_multinomial_follows_its_weights(scale):
    shares = np.array([1, 0, 5, 2, 8])
    rows = np.broadcast_to(shares * float(scale), (20000, 5))
    assert_follows(ops.multinomial(rows[0], num_samples=20000, replacement=True, seed=1), shares)
    assert_follows(ops.multinomial(rows, seed=2), shares)
    pairs = np.asarray(ops.multinomial(rows, num_samples=2, seed=3))
    assert_follows(pairs @ [5, 1], (np.outer(shares / (16 - shares), shares) * (1 - np.eye(5))).ravel())


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1, 3], "negative"), ([1, np.nan, 2], "not finite"), ([0, 0, 3], "fewer than 2")],
)
def test_bad_weights_are_refused(weights, message):
    out = np.full((2, 2), 7)
    with pytest.raises(tensorops.Error, match=f"row 1 .*{message}"):
        ops.multinomial(np.array([[1.0, 1, 1], weights]), num_samples=2, seed=1, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize(("first", "second"), [((3, 21, 5), (3, 9, 5)), ((2, 1, 4, 140), (1, 3, 6, 140))])
def test_batches_of_cdist(first, second, p):
    x, y = RANDOM.normal(size=first), RANDOM.normal(size=second)
    attributes = {"metric": "minkowski", "p": p, "batch_axes": tuple(range(x.ndim - 2))}
    theirs = leaves(x, y)
    expected = torch.cdist(*theirs, p=p)
    expected.sum().backward()
    np.testing.assert_allclose(ops.cdist(x, y, **attributes), expected.detach(), rtol=1e-12)
    for found, leaf in zip(gradients(ops.cdist, [x, y], **attributes), theirs, strict=True):
        np.testing.assert_allclose(found, leaf.grad, atol=1e-11)


@pytest.mark.parametrize("k", [5, 40])
@pytest.mark.parametrize("share", [0.001, 0.02, 0.5])
@pytest.mark.parametrize("shape", [(3000,), (20, 3000)])
def test_knn_with_a_mask(shape, share, k):
    x, y = (RANDOM.normal(size=(rows, 32)).astype(np.float32) for rows in (20, 3000))
    mask = RANDOM.random(shape) < share
    theirs = leaves(x.astype(float), y.astype(float))
    values, rows = torch.cdist(*theirs).masked_fill(torch.tensor(~mask), np.inf).topk(k, largest=False)
    values[values.isfinite()].sum().backward()
    distances, indices = ops.knn(x, y, mask, k=k)
    np.testing.assert_allclose(distances, values.detach(), rtol=1e-5)
    np.testing.assert_array_equal(indices, rows.where(values.isfinite(), -1))
    for found, leaf in zip(gradients(ops.knn, [x, y, mask], k=k), theirs, strict=True):
        np.testing.assert_allclose(found, leaf.grad, atol=1e-5)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_positive_weights(reduction):
    inputs = [RANDOM.normal(size=(6, 5)), RANDOM.random((6, 5)), RANDOM.random((6, 1)), RANDOM.random(5) * 9]
    attributes = {"logits": True, "reduction": reduction}
    x, target, weight, positive = theirs = leaves(*inputs)
    expected = functional.binary_cross_entropy_with_logits(
        x, target, weight.detach(), reduction=reduction, pos_weight=positive.detach()
    )
    np.testing.assert_allclose(ops.binary_cross_entropy(*inputs, **attributes), expected.detach(), rtol=1e-12)
    # PyTorch's own op has no gradient by either kind of weight.
    terms = -weight * (
        positive * target * functional.logsigmoid(x) + (1 - target) * functional.logsigmoid(-x)
    )
    (terms.mean() if reduction == "mean" else terms.sum()).backward()
    for found, leaf in zip(gradients(ops.binary_cross_entropy, inputs, **attributes), theirs, strict=True):
        np.testing.assert_allclose(found, leaf.grad, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "peer", "attributes"),
    [
        ("adam", torch.optim.Adam, {"amsgrad": True, "weight_decay": 0.1}),
        ("adamw", torch.optim.AdamW, {"amsgrad": True}),
        ("rmsprop", torch.optim.RMSprop, {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    ],
)
def test_optimisers_with_a_third_state(name, peer, attributes):
    param, first, second, third = RANDOM.normal(size=70), *np.zeros((3, 70))
    (leaf,) = leaves(param)
    optimiser = peer([leaf], lr=0.05, **attributes)
    for step in range(1, 9):
        grad = RANDOM.normal(size=70) / step**3
        leaf.grad = torch.tensor(grad)
        optimiser.step()
        rest = (third,) if name == "rmsprop" else (step, third)
        getattr(ops, name)(
            param, grad, 0.05, first, second, *rest, out=(param, first, second, third), **attributes
        )
    np.testing.assert_allclose(param, leaf.detach(), atol=1e-12)
    with pytest.raises(tensorops.Error, match="must be wanted"):
        getattr(ops, name)(param, grad, 0.05, first, second, *rest, out=(param, first, second), **attributes)
