"""Whole networks: inference beside ONNX Runtime, and training steps beside PyTorch."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from ..arrays import as_torch, error_ratio
from ..networks import data, in_tensorops, in_torch, onnx_session
from ..networks.architectures import CLASSES, IMAGE_SIDE, MINILM
from ..rows import Case, Group, Row, Size, Work

# Beside the largest element of a sample's result, for each set of trades. A product of 7-bit weights
# errs by about 2%, and MiniLM has 24 products one after another.
TOLERANCES = {(): 1e-5, ("fold_batch_norm", "winograd"): 1e-4, ("int8",): 0.15}
NO_TRADES, IMAGE_TRADES, TEXT_TRADES = TOLERANCES
LOSS_TOLERANCE = 1e-4
# Rounding switches a few ReLUs on or off, and that moves a gradient far more than rounding itself does.
GRADIENT_TOLERANCE = 5e-2
# A bias that the next batch_norm removes has a gradient of zero. It is judged beside this share of the whole.
GRADIENT_FLOOR = 1e-3
LAYOUTS = {"PyTorch, channels-last": torch.channels_last, "PyTorch, channels-first": torch.contiguous_format}

_weights = cache(data.random_weights)


@cache
def _folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


@cache
def _onnx_files(network: str, with_int8: bool) -> dict[str, Path]:
    # Only now, since the GPU groups run without ONNX.
    in_onnx = import_module("..networks.in_onnx", __package__)
    if with_int8:
        files = _onnx_files(network, False)
        return {**files, **in_onnx.save_in_8_bits(files)}
    return dict(in_onnx.save(network, _weights(network), Path(_folder().name)))


def _requests(network: str, shape: Sequence[int], size: Size) -> list[data.Inputs]:
    if not shape:
        traffic = data.random_traffic()
        return traffic[: size.scaled(len(traffic), 3)]
    extent = size.fixed(shape[1], 7) if network == MINILM else size.fixed(IMAGE_SIDE, 67)
    return [data.random_inputs(network, (size.scaled(shape[0], 3), extent))]


@cache
def _reference(network: str, shape: tuple[int, ...], size: Size) -> torch.Tensor:
    return in_torch.reference(network, _weights(network), _requests(network, shape, size))


def inference(network: str, shape: tuple[int, ...], trades: tuple[str, ...], size: Size) -> Case:
    requests, tolerance = _requests(network, shape, size), TOLERANCES[trades]
    expected = _reference(network, shape, size)

    def serve(run: Callable[..., Any]) -> list[Any]:
        return [run(*inputs) for inputs in requests]

    def judge(results: list[Any]) -> float:
        found = torch.cat([as_torch(each) for each in results])
        return error_ratio(found, expected, tolerance * expected.abs().amax(-1, keepdim=True))

    plan = in_tensorops.plan(network, in_tensorops.constants(_weights(network)), requests[0], trades)
    files = _onnx_files(network, "int8" in trades) if size.with_peers else {}
    peers = {name: partial(serve, onnx_session.load(path, requests)) for name, path in files.items()}
    counts = [data.infer(network, inputs) for inputs in requests]
    weight_bytes = sum(each.weight_bytes for each in counts) // (4 if "int8" in trades else 1)
    work = Work(len(expected), weight_bytes, multiply_adds=sum(each.multiply_adds for each in counts))
    return Case(partial(serve, plan), peers, judge, work, tolerance=tolerance)


def training(network: str, batch: int, size: Size) -> Case:
    ((images,),) = _requests(network, (batch,), size)
    labels, weights = np.random.default_rng(0).integers(CLASSES, size=len(images)), _weights(network)
    in_pytorch = partial(in_torch.training_step, network, weights, images, labels)
    # After a first step, the velocities are the gradients.
    true_loss, gradients = in_pytorch(torch.float64, torch.contiguous_format)()
    norms = torch.stack([each.norm() for each in gradients.values()])
    allowed = GRADIENT_TOLERANCE * (norms + GRADIENT_FLOOR * norms.norm())

    def judge(result: tuple[Any, dict[str, Any]]) -> float:
        loss, velocities = result
        errors = torch.stack([(as_torch(velocities[name]) - each).norm() for name, each in gradients.items()])
        loss_error = (as_torch(loss) / true_loss - 1).abs() / LOSS_TOLERANCE
        return float(torch.maximum(loss_error, (errors / allowed).max()))

    plan, velocities = in_tensorops.training_plan(network, weights, images, labels)
    peers = {name: in_pytorch(torch.float32, layout) for name, layout in LAYOUTS.items() if size.with_peers}
    # Each product has two more in the backward pass, but nobody needs the gradient of the images.
    products = data.infer(network, (images,)).products
    work = Work(len(images), multiply_adds=3 * sum(products) - products[0])
    return Case(lambda: (plan(images, labels), velocities), peers, judge, work)


def _rows(image_trades: tuple[str, ...], text_trades: tuple[str, ...]) -> list[Row]:
    return [
        Row(
            data.title(network, shape),
            partial(inference, network, shape, text_trades if network == MINILM else image_trades),
        )
        for network, shape in data.WORKLOADS
    ]


GROUP = Group("Networks", _rows(NO_TRADES, NO_TRADES))
WITH_TRADES = Group("Networks with trades", _rows(IMAGE_TRADES, TEXT_TRADES))
TRAINING = Group(
    "Training steps",
    [
        Row(data.title(network, (8,)), partial(training, network, 8))
        for network in ("ResNet-18", "MobileNetV2")
    ],
)
