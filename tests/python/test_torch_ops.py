"""The general and network ops give PyTorch's values and gradients: a second opinion on their meaning."""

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


def capped_attention(q, k, v, mask):
    return (2 * torch.tanh(0.3 * q @ k.mT / 2) + mask).softmax(-1) @ v


def attention(*inputs, peer=None, theirs=None, **attributes):
    peer = peer or partial(F.scaled_dot_product_attention, enable_gqa=True, **(theirs or {}))
    return case("attention", *inputs, peer=peer, **attributes)


def pool(name, x, peer, kernel, **attributes):
    return case(name, x, peer=partial(peer, kernel_size=kernel, **attributes), kernel=kernel, **attributes)


def upsample(x, mode, theirs, **attributes):
    return case(
        "upsample", x, peer=partial(F.interpolate, mode=theirs, **attributes), mode=mode, **attributes
    )


def with_logits(x, target):
    return F.binary_cross_entropy_with_logits(x, target, pos_weight=torch.tensor(3.0))


def complex_product(x, y):
    x, y = (torch.view_as_complex(each.unflatten(-1, (-1, 2))) for each in (x, y))
    return torch.view_as_real(x * y).flatten(-2)


X, Y, POSITIVE = uniform(-4, 4), uniform(-4, 4, 4, 1), uniform(0.1, 4)
TIES = integers(-2, 3).double()
SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, -0.0, 0, -1, 2], dtype=torch.float64)
INDICES = integers(0, 4, 3, 6, 5)
DISTINCT = uniform(0, 1).argsort(1)[:, :2]
ROW, CHANNELS = (uniform(-2, 2, 5), uniform(-2, 2, 5)), (uniform(-2, 2, 4), uniform(-2, 2, 4))
MEAN, VAR = uniform(-1, 1, 4), uniform(0.5, 2, 4)
Q, K, V = uniform(-2, 2, 2, 4, 3, 6), uniform(-2, 2, 2, 2, 7, 6), uniform(-2, 2, 2, 2, 7, 5)
KERNELS = uniform(-1, 1, 3, 2, 3, 2)
WINDOWS, SPREAD = {"stride": 2, "padding": 1, "dilation": 2}, {"groups": 2, "output_padding": 1}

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
    *[along(name, X, getattr(F, name)) for name in ("softmax", "log_softmax")],
    case("rms_norm", X, ROW[0], peer=lambda x, w: F.rms_norm(x, (5,), w)),
    case("layer_norm", X, *ROW, peer=lambda x, w, b: F.layer_norm(x, (5,), w, b)),
    case("layer_norm", X, peer=lambda x: F.layer_norm(x, (4, 5), eps=0.5), axes=(1, 2), eps=0.5),
    case("group_norm", X, *CHANNELS, peer=lambda x, w, b: F.group_norm(x, 2, w, b), groups=2),
    case("batch_norm", X, *CHANNELS, peer=lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True)),
    case(
        "batch_norm",
        X,
        *CHANNELS,
        MEAN,
        VAR,
        peer=lambda x, w, b, mean, var: F.batch_norm(x, mean, var, w, b),
    ),
    *[
        case("matmul", a, b)
        for a, b in [(X, X.mT), (X, ROW[0]), (MEAN, X), (Y.T, X), (MEAN, VAR), (Q, K[0, 0].T)]
    ],
    case("matmul", X, POSITIVE[0].T, MEAN, peer=lambda x, w, b: F.linear(x, w.T, b)),
    case(
        "quantized_matmul",
        X,
        integers(0, 256, 4, 5).to(torch.uint8),
        MEAN,
        0.25,
        128,
        peer=lambda x, codes, bias, scale, zero: F.linear(x, (codes.double() - zero) * scale, bias),
        format="uint8",
    ),
    case("swiglu", X, Y, peer=lambda gate, x: F.silu(gate) * x),
    case("complex_multiply", Q, K[0, 0, :3], peer=complex_product),
    case("conv", X, uniform(-1, 1, 4, 2, 2), MEAN, peer=partial(F.conv1d, groups=2), groups=2),
    *[
        case("conv", x, w, peer=partial(f, **WINDOWS), **WINDOWS)
        for f, x, w in [(F.conv2d, K, KERNELS), (F.conv3d, K[None], KERNELS[None, :2, :, :2, :2])]
    ],
    case(
        "conv_transpose",
        K,
        KERNELS[:2],
        MEAN,
        peer=partial(F.conv_transpose2d, **WINDOWS, **SPREAD),
        **WINDOWS,
        **SPREAD,
    ),
    attention(Q, K, V),
    attention(Q, K, V, theirs={"is_causal": True}, causal=True, offset=0),
    attention(Q, K, V, theirs={"attn_mask": torch.ones(3, 7).tril(4) > 0}, causal=True),
    attention(Q, K, V, uniform(-1, 4, 3, 7) > 0),
    attention(Q[:, :2], K, V, uniform(-1, 1, 3, 7), peer=capped_attention, scale=0.3, softcap=2),
    pool("max_pool", X, F.max_pool1d, 2),
    pool("max_pool", K.round(), F.max_pool2d, 3, stride=2, padding=1, ceil_mode=True),
    pool("max_pool", V[None], F.max_pool3d, (1, 2, 2), stride=1, dilation=2),
    pool("average_pool", K, F.avg_pool2d, 3, stride=2, padding=1, ceil_mode=True),
    pool("average_pool", K, F.avg_pool2d, (3, 2), stride=1, padding=1, count_include_pad=False),
    upsample(K, "nearest", "nearest", size=(11, 4)),
    upsample(K, "nearest_exact", "nearest-exact", size=(11, 5)),
    upsample(K, "linear", "bilinear", size=(11, 4)),
    upsample(V[None], "linear", "trilinear", size=(3, 1, 9), align_corners=True),
    case("upsample", X, peer=partial(F.interpolate, scale_factor=3), factor=3),
    *[
        each
        for reduction in ("mean", "sum", "none")
        for each in (
            case("mse_loss", X, POSITIVE, reduction=reduction),
            case("smooth_l1_loss", X, POSITIVE, beta=2, reduction=reduction),
            case("binary_cross_entropy", uniform(0, 1), uniform(0, 1), reduction=reduction),
            case("cross_entropy", X, INDICES[:, 0], VAR, ignore_index=1, reduction=reduction),
            case("cross_entropy", X, INDICES[:, 0], VAR, label_smoothing=0.2, reduction=reduction),
            case("cross_entropy", X, POSITIVE, VAR, label_smoothing=0.2, reduction=reduction),
        )
    ],
    case("binary_cross_entropy", X, uniform(0, 1), peer=with_logits, logits=True, pos_weight=3),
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
    constants = {"batch_norm": (3, 4), "cross_entropy": (2,)}.get(name, ())
    is_leaf = [
        torch.is_tensor(x) and x.is_floating_point() and n not in constants for n, x in enumerate(inputs)
    ]
    leaves = [x.clone().requires_grad_() if leaf else x for x, leaf in zip(inputs, is_leaf, strict=True)]
    outputs, expected = as_tuple(op(*inputs, **attributes)), as_tuple(peer(*leaves))
    for ours, theirs in zip(outputs, expected, strict=True):
        assert_agree(ours, theirs)

    assert expected[0].requires_grad == (tensorops.describe_op(name).differentiable and any(is_leaf))
    if not expected[0].requires_grad:
        return
    g = uniform(-1, 1, expected[0].numel()).reshape(expected[0].shape)
    expected[0].backward(g)
    gradients = op.backward(grads=[g], inputs=inputs, outputs=outputs, **attributes)
    assert [each is not None for each in gradients] == is_leaf
    for ours, leaf in zip(gradients, leaves, strict=True):
        if ours is not None:
            assert_agree(ours, leaf.grad)

    def weighted(*arguments):
        return ops.sum(ops.multiply(as_tuple(op(*arguments, **attributes))[0], g))

    argnums = [n for n, leaf in enumerate(is_leaf) if leaf]
    for ours, n in zip(tensorops.grad(weighted, argnums)(*inputs), argnums, strict=True):
        assert_agree(ours, leaves[n].grad)


def test_a_compiled_training_step_follows_autograd():
    def loss(p, tokens):
        x = ops.take(p["table"], tokens[:, :-1], axis=0)
        mixed = ops.matmul(ops.rms_norm(x, p["norm"]), p["qkv"])
        q, k, v = mixed.reshape(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4)
        heard = ops.copy(ops.attention(q, k, v, causal=True).permute(0, 2, 1, 3)).reshape(x.shape)
        logits = ops.matmul(ops.add(x, ops.gelu(heard)), p["table"].T)
        return ops.cross_entropy(logits.reshape(10, 7), ops.copy(tokens[:, 1:]).reshape(10))

    def torch_loss(p, tokens):
        x = p["table"][tokens[:, :-1]]
        q, k, v = (F.rms_norm(x, [8], p["norm"]) @ p["qkv"]).reshape(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4)
        heard = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(x.shape)
        return F.cross_entropy(((x + F.gelu(heard)) @ p["table"].T).reshape(10, 7), tokens[:, 1:].flatten())

    @tensorops.compile
    def step(p, moments, tokens, count):
        value, grads = tensorops.value_and_grad(loss)(p, tokens)
        for name in p:
            ops.adamw(p[name], grads[name], 0.05, *moments[name], count, out=(p[name], *moments[name]))
        return value

    ours = {"table": uniform(-1, 1, 7, 8), "norm": uniform(0.5, 1, 8), "qkv": uniform(-1, 1, 8, 24)}
    moments = {name: (torch.zeros_like(x), torch.zeros_like(x)) for name, x in ours.items()}
    theirs = {name: x.clone().requires_grad_() for name, x in ours.items()}
    optimiser = torch.optim.AdamW(theirs.values(), lr=0.05)
    for count in range(1, 5):
        tokens = integers(0, 7, 2, 6)
        optimiser.zero_grad()
        expected = torch_loss(theirs, tokens)
        expected.backward()
        optimiser.step()
        assert_agree(step(ours, moments, tokens, torch.tensor(count)), expected)
    for name in ours:
        assert_agree(ours[name], theirs[name])


@pytest.mark.parametrize(
    ("name", "peer", "state_count", "settings"),
    [
        ("sgd", "SGD", 0, {"weight_decay": 0.1}),
        ("sgd", "SGD", 1, {"momentum": 0.9, "nesterov": True}),
        ("rmsprop", "RMSprop", 1, {}),
        ("rmsprop", "RMSprop", 2, {"momentum": 0.5, "weight_decay": 0.1}),
        ("adam", "Adam", 2, {"weight_decay": 0.1}),
        ("adamw", "AdamW", 2, {}),
    ],
)
def test_optimisers_in_place(name, peer, state_count, settings):
    ours, theirs = X.clone(), X.clone()
    states = [torch.zeros_like(X) for _ in range(state_count)]
    optimiser = getattr(torch.optim, peer)([theirs], lr=0.1, **settings)
    for step in range(1, 6):
        theirs.grad = uniform(-1, 1)
        count = [step] if "adam" in name else []
        getattr(ops, name)(ours, theirs.grad, 0.1, *states, *count, out=(ours, *states), **settings)
        optimiser.step()
        assert_agree(ours, theirs)
