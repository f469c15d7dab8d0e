"""The networks in tensorops, as a user would write them: row-major NCHW arrays, and one op for each layer."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import tensorops
from tensorops import Plan, Tensor, ops

from .architectures import BATCH_NORM_EPS, HEADS, LAYER_NORM_EPS, LEARNING_RATE, MOMENTUM, NETWORKS, Layers
from .data import Arrays, Inputs, parameters

Weights = Mapping[str, Any]


class Ops(Layers):
    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def _affine(self, name: str) -> tuple[Any, Any]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def conv(self, name: str, x: Tensor, outputs: int, kernel: int, stride: int, groups: int) -> Any:
        return ops.conv(x, self.weights[f"{name}.weight"], stride=stride, padding=kernel // 2, groups=groups)

    def batch_norm(self, name: str, x: Tensor) -> Any:
        mean, var = self.weights.get(f"{name}.mean"), self.weights.get(f"{name}.var")
        return ops.batch_norm(x, *self._affine(name), mean, var, eps=BATCH_NORM_EPS)

    def relu(self, x: Tensor) -> Any:
        return ops.relu(x)

    def relu6(self, x: Tensor) -> Any:
        return ops.clip(x, 0, 6)

    def add(self, x: Tensor, y: Tensor) -> Any:
        return ops.add(x, y)

    def max_pool(self, x: Tensor) -> Any:
        return ops.max_pool(x, kernel=3, stride=2, padding=1)

    def global_pool(self, x: Tensor) -> Any:
        return ops.mean(x, axes=(2, 3))

    def linear(self, name: str, x: Tensor, outputs: int) -> Any:
        return ops.matmul(x, *self._affine(name))

    def embeddings(self, tokens: Tensor) -> Any:
        x = ops.add(ops.take(self.weights["words"], tokens, axis=0), self.weights["token_types"][0])
        return ops.add(x, self.weights["positions"][: tokens.shape[1]])

    def layer_norm(self, name: str, x: Tensor) -> Any:
        return ops.layer_norm(x, *self._affine(name), eps=LAYER_NORM_EPS)

    def gelu(self, x: Tensor) -> Any:
        return ops.gelu(x)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Any:
        batch, length, width = q.shape
        q, k, v = (each.reshape(batch, length, HEADS, -1).permute(0, 2, 1, 3) for each in (q, k, v))
        heads = ops.attention(q, k, v, mask.reshape(batch, 1, 1, length))
        return ops.copy(heads.permute(0, 2, 1, 3)).reshape(batch, length, width)

    def masked_mean(self, x: Tensor, mask: Tensor) -> Any:
        counted = ops.cast(mask, dtype="float32").reshape(*mask.shape, 1)
        return ops.divide(ops.sum(ops.multiply(x, counted), axes=1), ops.sum(counted, axes=1))


def constants(weights: Arrays) -> dict[str, Tensor]:
    return {name: tensorops.constant(array) for name, array in weights.items()}


def forward(network: str, weights: Weights) -> Callable[..., Any]:
    return lambda *inputs: NETWORKS[network](Ops(weights), *map(tensorops.from_dlpack, inputs))


def plan(network: str, weights: Weights, inputs: Inputs, trades: Iterable[str] = ()) -> Plan:
    return tensorops.compile(forward(network, weights), trades=trades).plan(*inputs)


def training_plan(network: str, weights: Arrays, images: Any, labels: Any) -> tuple[Plan, dict[str, Tensor]]:
    """A plan that takes one step and gives the loss, and the velocities that it updates."""
    params = {name: ops.copy(array) for name, array in parameters(weights).items()}
    velocities = {name: ops.copy(np.zeros_like(weights[name])) for name in params}

    @tensorops.value_and_grad
    def loss_and_gradients(params: Weights, images: Any, labels: Any) -> Any:
        return ops.cross_entropy(NETWORKS[network](Ops(params), images), labels)

    def step(images: Any, labels: Any) -> Any:
        loss, gradients = loss_and_gradients(params, images, labels)
        for name, param in params.items():
            velocity = velocities[name]
            ops.sgd(param, gradients[name], LEARNING_RATE, velocity, momentum=MOMENTUM, out=(param, velocity))
        return loss

    return tensorops.compile(step).plan(images, labels), velocities
