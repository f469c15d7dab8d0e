"""MiniLM-L6, the sentence encoder, as a plain function over constants. Its weights are random."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import tensorops
from tensorops import Tensor, ops

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY, POSITIONS = 6, 384, 12, 1536, 30_522, 512
EPSILON = 1e-12
Weights = Mapping[str, Any]


def random_arrays(seed: int = 0) -> dict[str, Any]:
    """The weights as NumPy's arrays. A matrix is [inputs, outputs]."""
    rng = np.random.default_rng(seed)
    shapes: dict[str, tuple[int, ...]] = {
        "words": (VOCABULARY, WIDTH),
        "positions": (POSITIONS, WIDTH),
        "token_types": (2, WIDTH),
    }
    products = dict.fromkeys(("query", "key", "value", "output"), (WIDTH, WIDTH))
    products |= {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    norms = ["norm"]
    for layer in range(LAYERS):
        norms += [f"{layer}.attention_norm", f"{layer}.output_norm"]
        for name, shape in products.items():
            shapes |= {f"{layer}.{name}.weight": shape, f"{layer}.{name}.bias": shape[1:]}
    shapes |= {f"{name}.{part}": (WIDTH,) for name in norms for part in ("weight", "bias")}
    arrays = {name: 0.02 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    for name in norms:
        arrays[f"{name}.weight"] += 1
    return arrays


def random_weights(seed: int = 0, stream: tensorops.Stream | None = None) -> dict[str, Tensor]:
    return {name: tensorops.constant(array, stream=stream) for name, array in random_arrays(seed).items()}


def random_batch(batch: int, length: int, seed: int = 0) -> tuple[Any, Any]:
    """Token numbers, and a mask that is false for the padding at the end of each sentence."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers((length + 1) // 2, length + 1, (batch, 1))
    return rng.integers(VOCABULARY, size=(batch, length)), np.arange(length) < lengths


def _linear(weights: Weights, name: str, x: Tensor) -> Any:
    return ops.matmul(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def _norm(weights: Weights, name: str, x: Tensor) -> Any:
    return ops.layer_norm(x, weights[f"{name}.weight"], weights[f"{name}.bias"], eps=EPSILON)


def _layer(weights: Weights, layer: int, x: Tensor, seen: Tensor) -> Any:
    batch, length, _ = x.shape
    q, k, v = (
        _linear(weights, f"{layer}.{name}", x).reshape(batch, length, HEADS, -1).permute(0, 2, 1, 3)
        for name in ("query", "key", "value")
    )
    heads = ops.copy(ops.attention(q, k, v, seen).permute(0, 2, 1, 3)).reshape(batch, length, WIDTH)
    x = _norm(weights, f"{layer}.attention_norm", ops.add(x, _linear(weights, f"{layer}.output", heads)))
    hidden = ops.gelu(_linear(weights, f"{layer}.up", x))
    return _norm(weights, f"{layer}.output_norm", ops.add(x, _linear(weights, f"{layer}.down", hidden)))


def embed(weights: Weights, tokens: Any, mask: Any) -> Any:
    """[batch, WIDTH]: for each sentence, the mean of its tokens' vectors. The arrays are [batch, length]."""
    batch, length = tokens.shape
    mask = tensorops.from_dlpack(mask)
    x = ops.add(ops.take(weights["words"], tokens, axis=0), weights["token_types"][0])
    x = _norm(weights, "norm", ops.add(x, weights["positions"][:length]))
    seen = mask.reshape(batch, 1, 1, length)
    for layer in range(LAYERS):
        x = _layer(weights, layer, x, seen)
    counted = ops.cast(mask, dtype="float32").reshape(batch, length, 1)
    return ops.divide(ops.sum(ops.multiply(x, counted), axes=1), ops.sum(counted, axes=1))
