"""Random weights and inputs for the networks, and the count of their multiply-adds."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .architectures import IMAGE_SIDE, MINILM, NETWORKS, POSITIONS, VOCABULARY, WIDTH, Layers

Arrays = dict[str, Any]
Inputs = tuple[Any, ...]
# The batches and lengths of a service's requests.
TRAFFIC = list(itertools.product((1, 2, 4), range(5, 45, 2)))
TABLES = {"words": VOCABULARY, "positions": POSITIONS, "token_types": 2}
STATISTICS = (".mean", ".var")
# Each network that is measured, with the shape for random_inputs. No shape stands for the traffic.
WORKLOADS: list[tuple[str, tuple[int, ...]]] = [
    *((MINILM, shape) for shape in ((1, 8), (1, 32), (32, 64), ())),
    *((network, (batch,)) for network in NETWORKS if network != MINILM for batch in (1, 8)),
]


class Signal(NamedTuple):
    shape: tuple[int, ...]
    mean_square: float = 1.0


class Normal(NamedTuple):
    shape: tuple[int, ...]
    mean: float
    deviation: float


class ShapeInference(Layers):
    """Finds the weights, and scales each so that its layer's result has a mean square of about 1."""

    def __init__(self) -> None:
        self.weights: dict[str, Normal] = {}
        self.products: list[int] = []  # the multiply-adds of each

    @property
    def multiply_adds(self) -> int:
        return sum(self.products)

    @property
    def weight_bytes(self) -> int:
        """Without the tables, of which a request reads only a few rows."""
        return 4 * sum(math.prod(each.shape) for name, each in self.weights.items() if name not in TABLES)

    def _product(self, name: str, weight: tuple[int, ...], terms: int, x: Signal, *shape: int) -> Signal:
        self.weights[f"{name}.weight"] = Normal(weight, 0, (terms * x.mean_square) ** -0.5)
        self.products.append(terms * math.prod(shape))
        return Signal(shape)

    def _vectors(self, name: str, length: int, **means: float) -> None:
        self.weights |= {f"{name}.{part}": Normal((length,), mean, 0.1) for part, mean in means.items()}

    def conv(self, name: str, x: Signal, outputs: int, kernel: int, stride: int, groups: int) -> Signal:
        batch, channels, *sides = x.shape
        weight = (outputs, channels // groups, kernel, kernel)
        sides = [math.ceil(side / stride) for side in sides]
        return self._product(name, weight, math.prod(weight[1:]), x, batch, outputs, *sides)

    def batch_norm(self, name: str, x: Signal) -> Signal:
        self._vectors(name, x.shape[1], weight=1, bias=0, mean=0, var=1)
        return x

    def relu(self, x: Signal) -> Signal:
        return Signal(x.shape, x.mean_square / 2)

    relu6 = gelu = relu

    def add(self, x: Signal, y: Signal) -> Signal:
        return Signal(x.shape, x.mean_square + y.mean_square)

    def max_pool(self, x: Signal) -> Signal:
        # The greatest of nine normal numbers has a mean square of about 2.5.
        return Signal((*x.shape[:2], *(math.ceil(side / 2) for side in x.shape[2:])), 2.5)

    def global_pool(self, x: Signal) -> Signal:
        return Signal(x.shape[:2], x.mean_square)

    def linear(self, name: str, x: Signal, outputs: int) -> Signal:
        self._vectors(name, outputs, bias=0)
        return self._product(name, (x.shape[-1], outputs), x.shape[-1], x, *x.shape[:-1], outputs)

    def embeddings(self, tokens: Signal) -> Signal:
        self.weights |= {name: Normal((rows, WIDTH), 0, 1) for name, rows in TABLES.items()}
        return Signal((*tokens.shape, WIDTH), 3)

    def layer_norm(self, name: str, x: Signal) -> Signal:
        self._vectors(name, x.shape[-1], weight=1, bias=0)
        return Signal(x.shape)

    def attention(self, q: Signal, k: Signal, v: Signal, mask: Signal) -> Signal:
        self.products.append(2 * math.prod(q.shape) * k.shape[1])
        return v

    def masked_mean(self, x: Signal, mask: Signal) -> Signal:
        return Signal((x.shape[0], x.shape[2]), x.mean_square)


def infer(network: str, inputs: Inputs) -> ShapeInference:
    net = ShapeInference()
    NETWORKS[network](net, *(Signal(each.shape) for each in inputs))
    return net


def random_inputs(network: str, shape: Sequence[int], seed: int = 0) -> Inputs:
    """Images for [batch] or [batch, side]; or tokens and their mask for [batch, length]."""
    rng = np.random.default_rng(seed)
    if network != MINILM:
        batch, side, *_ = *shape, IMAGE_SIDE
        return (rng.standard_normal((batch, 3, side, side), np.float32),)
    batch, length = shape
    lengths = rng.integers((length + 1) // 2, length + 1, (batch, 1))
    return rng.integers(VOCABULARY, size=(batch, length)), np.arange(length) < lengths


def random_traffic() -> list[Inputs]:
    order = np.random.default_rng(0).permutation(len(TRAFFIC))
    return [random_inputs(MINILM, TRAFFIC[i], int(i)) for i in order]


def random_requests(network: str, shape: Sequence[int]) -> list[Inputs]:
    return [random_inputs(network, shape)] if shape else random_traffic()


def title(network: str, shape: Sequence[int]) -> str:
    if not shape:
        return f"{network}, traffic of {len(TRAFFIC)} shapes"
    return f"{network}, {shape[0]}x{shape[1]}" if network == MINILM else f"{network}, batch {shape[0]}"


def random_weights(network: str) -> Arrays:
    rng = np.random.default_rng(0)
    return {
        name: mean + deviation * rng.standard_normal(shape, np.float32)
        for name, (shape, mean, deviation) in infer(network, random_inputs(network, (1, 1))).weights.items()
    }


def parameters(weights: Arrays) -> Arrays:
    """Copies of the weights that training changes."""
    return {name: array.copy() for name, array in weights.items() if not name.endswith(STATISTICS)}
