"""The general array ops give PyTorch's values and gradients: a second opinion on what each one means."""

import math
from functools import partial

import pytest

import tensorops
from tensorops import ops

torch = pytest.importorskip("torch", reason="PyTorch is not installed", exc_type=ModuleNotFoundError)
F = torch.nn.functional

GENERATOR = torch.Generator().manual_seed(0)


def uniform(low, high, *shape):
    return low + (high - low) * torch.rand(shape or (3, 4, 5), dtype=torch.float64, generator=GENERATOR)


def integers(low, high, *shape):
    return torch.randint(low, high, shape or (3, 4, 5), generator=GENERATOR)


def case(name, *inputs, peer=None, **attributes):
    """With no `peer`, it is PyTorch's function of that name, with the same attributes."""
    if peer is None:
        function = getattr(torch, name, None) or getattr(F, name, None) or getattr(F, name.replace("_", ""))
        peer = partial(function, **attributes)
    return pytest.param(name, inputs, attributes, peer, id=name)


def cases(names, *inputs):
    return [case(name, *inputs) for name in names.split()]


def reduction(name, x, peer=None, **attributes):
    peer = partial(peer or getattr(torch, name), dim=(0, 2), keepdim=True, **attributes)
    return case(name, x, peer=peer, axes=(0, 2), keepdims=True, **attributes)


def along(name, x, peer):
    return case(name, x, peer=partial(peer, dim=1), axis=1)


def padding(mode):
    return case(
        "pad", X, peer=partial(F.pad, pad=(2, 3, 1, -1), mode=mode), before=(1, 2), after=(-1, 3), mode=mode
    )


X, Y, POSITIVE = uniform(-4, 4), uniform(-4, 4, 4, 1), uniform(0.1, 4)
TIES = integers(-2, 3).double()
SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, -0.0, 0, -1, 2], dtype=torch.float64)
INDICES = integers(0, 4, 3, 6, 5)
DISTINCT = uniform(0, 1).argsort(1)[:, :2]

CASES = [
    *cases("exp expm1 erf erfc trunc sin cos tan atan sinh cosh tanh asinh", X),
    *cases("log log1p log2 log10 sqrt rsqrt", POSITIVE),
    *cases("asin acos atanh", X / 4),
    case("acosh", POSITIVE + 1),
    *cases("relu leaky_relu elu selu gelu silu mish sigmoid log_sigmoid softplus softsign", X),
    *cases("hard_sigmoid hard_swish", X),
    *cases("relu leaky_relu", TIES),
    case("leaky_relu", X, negative_slope=0.25),
    case("elu", X, alpha=2),
    case("gelu", X, approximate="tanh"),
    case("softplus", X, beta=2),
    case("prelu", X, Y, peer=lambda x, weight: F.prelu(x, weight[:, 0])),
    *cases("isnan isinf isfinite signbit nan_to_num", SPECIAL),
    case("nan_to_num", SPECIAL, nan=1, posinf=2, neginf=3),
    case("where", X > 0, X, Y),
    *cases("maximum minimum remainder fmod atan2 hypot copysign logaddexp", X, Y),
    *cases("maximum minimum", TIES, TIES.flip(0)),
    case("pow", POSITIVE, Y),
    case("xlogy", Y, POSITIVE),
    case("floor_divide", X, Y, peer=partial(torch.div, rounding_mode="floor")),
    case("truncate_divide", X, Y, peer=partial(torch.div, rounding_mode="trunc")),
    case("squared_difference", X, Y, peer=lambda x, y: (x - y) ** 2),
    case("divide_no_nan", X, TIES, peer=lambda x, y: (y != 0) * x / (y + (y == 0))),
    *cases("floor_divide remainder fmod pow", integers(-99, 99), integers(1, 9)),
    *cases("bitwise_and bitwise_or bitwise_xor", integers(-99, 99), integers(-99, 99)),
    *cases("bitwise_left_shift bitwise_right_shift", integers(-99, 99), integers(0, 9)),
    case("bitwise_invert", integers(-99, 99), peer=torch.bitwise_not),
    *[reduction(name, X) for name in ("mean", "logsumexp")],
    *[reduction(name, X, correction=n) for name in ("var", "std") for n in (0, 1)],
    *[reduction("vector_norm", X, torch.linalg.vector_norm, ord=n) for n in (1, 2, 3, -1, math.inf)],
    *[reduction(name, TIES) for name in ("any", "all")],
    reduction("max", TIES, torch.amax),
    reduction("min", TIES, torch.amin),
    reduction("entropy", POSITIVE, lambda x, **keywords: torch.special.entr(x).sum(**keywords)),
    case("prod", TIES, peer=partial(torch.prod, dim=1), axes=1),
    *cases("count_nonzero argmax argmin", TIES),
    along("argmax", TIES, torch.argmax),
    along("cumulative_sum", X, torch.cumsum),
    along("cumulative_prod", TIES, torch.cumprod),
    along("sort", TIES, lambda x, dim: x.sort(dim=dim, stable=True).values),
    case("argsort", TIES, descending=True, stable=True),
    *[case("topk", X, k=2, largest=largest) for largest in (True, False)],
    case("take", X, INDICES[0] - 2, peer=lambda x, i: x[:, i], axis=1),
    case("take_along_axis", X, INDICES, peer=partial(torch.take_along_dim, dim=1), axis=1),
    case("scatter", X, DISTINCT, POSITIVE[:, :2], peer=lambda x, i, v: x.scatter(1, i, v), axis=1),
    case(
        "scatter_add", X, INDICES, uniform(0, 1, 3, 6, 5), peer=lambda x, i, v: x.scatter_add(1, i, v), axis=1
    ),
    case("nonzero", TIES, peer=lambda x: x.nonzero().T),
    case("histogram", X, peer=lambda x: x.detach().histc(7, -3, 3).long(), bins=7, min=-3, max=3),
    case("concat", X, TIES[:, :1], POSITIVE, peer=lambda *parts: torch.cat(parts, 1), axis=1),
    *map(padding, ["constant", "replicate", "reflect", "circular"]),
    case("tile", X, peer=lambda x: x.tile(2, 1, 1, 3), repetitions=(2, 1, 1, 3)),
    case("tril", X, peer=lambda x: x.tril(1), k=1),
    case("triu", X, peer=lambda x: x.triu(-1), k=-1),
    case("full", Y, peer=lambda value: value.expand(3, 4, 5), shape=(3, 4, 5)),
    case("arange", 9, -4, -3),
    case("arange", 0.5, 3, 0.3, dtype=torch.float64),
]


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def assert_agree(ours, theirs):
    # PyTorch keeps a few constants as float32, such as hard_sigmoid's slope.
    torch.testing.assert_close(
        torch.from_dlpack(ours), theirs.detach(), rtol=1e-7, atol=1e-12, equal_nan=True
    )


@pytest.mark.parametrize(("name", "inputs", "attributes", "peer"), CASES)
def test_values_and_gradients(name, inputs, attributes, peer):
    op = getattr(ops, name)
    is_float = [torch.is_tensor(x) and x.is_floating_point() for x in inputs]
    leaves = [x.clone().requires_grad_() if leaf else x for x, leaf in zip(inputs, is_float, strict=True)]
    outputs, expected = as_tuple(op(*inputs, **attributes)), as_tuple(peer(*leaves))
    for ours, theirs in zip(outputs, expected, strict=True):
        assert_agree(ours, theirs)

    assert expected[0].requires_grad == (tensorops.describe_op(name).differentiable and any(is_float))
    if not expected[0].requires_grad:
        return
    g = uniform(-1, 1, expected[0].numel()).reshape(expected[0].shape)
    expected[0].backward(g)
    gradients = op.backward(grads=[g], inputs=inputs, outputs=outputs, **attributes)
    assert [each is not None for each in gradients] == is_float
    for ours, leaf in zip(gradients, leaves, strict=True):
        if ours is not None:
            assert_agree(ours, leaf.grad)
