"""What ccv's commands for language models compute, each with the shapes of its operands."""

import numpy as np
from foreign_ops import sigmoid, softmax

DEFINITIONS, SHAPES = {}, {}


def command(name, **shapes):
    """An operand that is given as an array is used as it is."""

    def register(definition):
        DEFINITIONS[name], SHAPES[name] = definition, shapes
        return definition

    return register


def sample_of(name):
    rng = np.random.default_rng(0)
    return {key: rng.standard_normal(x) if isinstance(x, tuple) else x for key, x in SHAPES[name].items()}


def normalised(x, eps):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)


@command("LSTM", x=(5, 2, 3), h=(2, 4), c=(2, 4), w=(16, 3), r=(16, 4))
def lstm(x, h, c, w, r):
    results = []
    for step in x:
        i, f, g, o = np.split(step @ w.T + h @ r.T, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        results.append(h)
    return np.stack(results), h, c


@command("CAUSAL_CONVOLUTION", x=(2, 5, 3), y=(2, 3, 3), z=(3, 4))
def causal_convolution(x, y, z):
    context = np.concatenate([y, x], axis=1)
    sums = sum(z[:, tap] * context[:, tap : tap + 5] for tap in range(4))
    return sums * sigmoid(sums), context[:, 5:]


@command(
    "GATED_DELTA", q=(1, 4, 1, 3), k=(1, 4, 1, 3), v=(1, 4, 2, 5), g=(1, 4, 2), beta=(1, 4, 2), s=(1, 2, 5, 3)
)
def gated_delta(q, k, v, g, beta, s):
    out = np.empty_like(v)
    for t, head in np.ndindex(4, 2):
        state = s[0, head]
        state *= np.exp(g[0, t, head])
        state += np.outer(beta[0, t, head] * (v[0, t, head] - state @ k[0, t, 0]), k[0, t, 0])
        out[0, t, head] = state @ q[0, t, 0]
    return out, s


@command("RMSNORM_CMUL", x=(3, 6), y=(3, 6), z=(6,))
def rmsnorm_cmul(x, y, z, a):
    return ((normalised(x, a) * z).view(complex) * y.view(complex)).view(float)


@command("RMSNORM_GATED", x=(3, 6), y=(3, 6), z=(6,))
def rmsnorm_gated(x, y, z, a):
    return normalised(x, a) * z * y * sigmoid(y)


@command("SWIGLU", x=(3, 4), y=(5, 4), z=(5, 4))
def swiglu(x, y, z):
    return (x @ z.T) * (x @ y.T) * sigmoid(x @ y.T)


@command(
    "SEGMENTED_SWIGLU",
    x=(6, 4),
    indices=np.int32([2, 0]),
    counts=np.int32([4, 2]),
    y=(3, 5, 4),
    z=(3, 5, 4),
    w=(6, 1),
)
def segmented_swiglu(x, indices, counts, y, z, w):
    return w * np.stack(
        [swiglu(row, y[n], z[n]) for row, n in zip(x, np.repeat(indices, counts), strict=True)]
    )


@command("MOE_ROUTING", logits=(7, 5), bias=(5,), x=(7, 2))
def moe_routing(logits, bias, x, k, a):
    routes = []
    for token, scores in enumerate(np.sqrt(np.logaddexp(0, logits))):
        experts = np.argsort(-scores - bias)[:k]
        routes += [(expert, token, a * scores[expert] / scores[experts].sum()) for expert in experts]
    experts, tokens, weights = map(np.array, zip(*sorted(routes), strict=True))
    return x[tokens], weights, tokens, np.bincount(experts, minlength=5)


@command("MESSAGE_GATE", x=(3, 4), y=(3, 4), down=(2, 8), forget=(4, 2), gain=(4, 2))
def message_gate(x, y, down, forget, gain, a):
    mix = normalised(x, a) @ down[:, :4].T + normalised(y, a) @ down[:, 4:].T
    return x - np.tanh(mix @ forget.T) * x + np.tanh(mix @ gain.T) * y


@command("HYPER_CONNECTION", mix=(2, 15), scale=(3,), base=(15,), x=(2, 3, 4), y=(2, 4))
def hyper_connection(mix, scale, base, x, y, k, a):
    sums = mix * np.repeat(scale, [3, 3, 9]) + base
    pre, post = sigmoid(sums[:, :3]) + a, 2 * sigmoid(sums[:, 3:6])
    comb = softmax(sums[:, 6:].reshape(2, 3, 3)) + a
    for iteration in range(k):
        if iteration > 0:
            comb /= comb.sum(2, keepdims=True) + a
        comb /= comb.sum(1, keepdims=True) + a
    return np.einsum("ri,rid->rd", pre, x), np.einsum("ri,rd->rid", post, y) + np.einsum(
        "rji,rjd->rid", comb, x
    )


@command("ATTENTION_RESIDUAL", x=(3, 5, 4), y=(5, 4), z=(2, 4))
def attention_residual(x, y, z, a, b):
    states = normalised(np.concatenate([x, y[None]]), a)
    return np.einsum("qrs,src->qrc", softmax(b * np.einsum("qc,src->qrs", z, states)), states)


@command("SCALED_DOT_PRODUCT_ARG_PARTITION", x=(3, 9, 4), y=(7, 4), z=(3, 9))
def arg_partition(x, y, z, k, a):
    scores = a * np.einsum("thc,th->tc", np.maximum(np.einsum("thd,cd->thc", x, y), 0), z)
    return np.argsort(-scores, kind="stable")[:, :k]


@command(
    "SPARSE_INDEXED_ATTENTION",
    **{"q": (3, 2, 4), "k": (5, 4), "v": (5, 4), "sparse_k": (6, 4), "sparse_v": (6, 4)},
    indices=np.int32([[5, 0], [2, -1], [-1, -1]]),
)
def sparse_indexed_attention(q, k, v, sparse_k, sparse_v, indices, a):
    results = []
    for t, chosen in enumerate(indices):
        end, rows = len(k) - len(q) + t + 1, chosen[chosen >= 0]
        keys, values = np.vstack([k[:end], sparse_k[rows]]), np.vstack([v[:end], sparse_v[rows]])
        results.append(softmax(a * q[t] @ keys.T) @ values)
    return np.stack(results)


@command("SOL_ATTENTION", x=(2, 18, 4), y=(2, 18, 4), z=(2, 18, 4), tau=0.5)
def sol_attention(x, y, z, k, a, tau):
    out, gain = np.empty_like(x), a * np.log2(np.e)
    for head, row in np.ndindex(*x.shape[:2]):
        queries, keys, values = (t[head].reshape(-1, k, 4) for t in (x, y, z))
        query, centres = queries[row // k].mean(0), keys.mean(1)
        threshold = gain * query @ centres.mean(0) + tau * np.sqrt(gain**2 * query**2 @ centres.var(0) + 1e-6)
        total, weight = 0, 0
        for block, centre in enumerate(centres):
            is_exact = abs(block - row // k) <= 1 or gain * query @ centre > threshold
            powers = np.exp(a * (keys[block] if is_exact else np.tile(centre, (k, 1))) @ x[head, row])
            total, weight = total + powers @ values[block], weight + powers.sum()
        out[head, row] = total / weight
    return out


@command("CONFORM_DATA_FORMAT", x=(3, 128))
def conform_data_format(x):
    blocks = x.reshape(-1, 64)
    scale = 2 ** np.ceil(np.log2(np.maximum(abs(blocks).max(1, keepdims=True), 1e-4) / 448))
    # Three bits of fraction, and no exponent below -6.
    step = 2 ** (np.maximum(np.floor(np.log2(abs(blocks / scale))), -6) - 3)
    return (np.round(blocks / scale / step) * step * scale).reshape(x.shape)
