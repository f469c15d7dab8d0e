"""The networks in PyTorch: the reference in float64, and the peer for training."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .architectures import BATCH_NORM_EPS, HEADS, LAYER_NORM_EPS, LEARNING_RATE, MOMENTUM, NETWORKS, Layers
from .data import Arrays, Inputs, parameters


class Functions(Layers):
    """It works in place where torchvision's models do."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = weights

    def _affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def conv(self, name: str, x: Tensor, outputs: int, kernel: int, stride: int, groups: int) -> Tensor:
        return functional.conv2d(x, self.weights[f"{name}.weight"], None, stride, kernel // 2, groups=groups)

    def batch_norm(self, name: str, x: Tensor) -> Tensor:
        mean, var = self.weights.get(f"{name}.mean"), self.weights.get(f"{name}.var")
        return functional.batch_norm(x, mean, var, *self._affine(name), mean is None, eps=BATCH_NORM_EPS)

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def relu6(self, x: Tensor) -> Tensor:
        return functional.relu6(x, inplace=True)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x.add_(y)

    def max_pool(self, x: Tensor) -> Any:
        return functional.max_pool2d(x, 3, 2, 1)

    def global_pool(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def linear(self, name: str, x: Tensor, outputs: int) -> Tensor:
        weight, bias = self._affine(name)
        return functional.linear(x, weight.T, bias)

    def embeddings(self, tokens: Tensor) -> Tensor:
        positions = self.weights["positions"][: tokens.shape[1]]
        return self.weights["words"][tokens] + self.weights["token_types"][0] + positions

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._affine(name), LAYER_NORM_EPS)

    def gelu(self, x: Tensor) -> Tensor:
        return functional.gelu(x)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (each.view(*mask.shape, HEADS, -1).transpose(1, 2) for each in (q, k, v))
        return (
            functional.scaled_dot_product_attention(q, k, v, mask[:, None, None]).transpose(1, 2).flatten(2)
        )

    def masked_mean(self, x: Tensor, mask: Tensor) -> Tensor:
        return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _tensor(array: Any, dtype: torch.dtype, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
    tensor = torch.from_numpy(array)
    if tensor.ndim == 4:
        return tensor.to(dtype, memory_format=layout)
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def reference(network: str, weights: Arrays, requests: list[Inputs]) -> Tensor:
    """The results of all the requests, one after another along the batch."""
    net = Functions({name: _tensor(array, torch.float64) for name, array in weights.items()})
    return torch.cat(
        [NETWORKS[network](net, *(_tensor(each, torch.float64) for each in inputs)) for inputs in requests]
    )


def training_step(
    network: str, weights: Arrays, images: Any, labels: Any, dtype: torch.dtype, layout: torch.memory_format
) -> Callable[[], tuple[Tensor, dict[str, Tensor]]]:
    """A function that takes one step, and gives the loss and the velocities."""
    params = {
        name: _tensor(each, dtype, layout).requires_grad_() for name, each in parameters(weights).items()
    }
    optimiser = torch.optim.SGD(params.values(), LEARNING_RATE, MOMENTUM, fused=True)
    x, target = _tensor(images, dtype, layout), torch.from_numpy(labels)

    def step() -> tuple[Tensor, dict[str, Tensor]]:
        optimiser.zero_grad()
        loss = functional.cross_entropy(NETWORKS[network](Functions(params), x), target)
        torch.autograd.backward(loss)
        optimiser.step()
        return loss.detach(), {
            name: optimiser.state[each]["momentum_buffer"] for name, each in params.items()
        }

    return step
