"""The layers of networks, one at a time, in float32 and channels-last. Forward, weights are constants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch.nn import functional

import tensorops
from tensorops import ops

from ..arrays import as_numpy, random, within, writing
from ..networks import onnx_session
from ..rows import Case, Contender, Group, Judge, Row, Size
from .cases import TOLERANCE, backward_case, forward_case, work_of

Shape = tuple[int, int, int, int]
Tensors = Sequence[torch.Tensor]


@dataclass(frozen=True)
class Layer:
    op: Any
    attributes: Mapping[str, Any]
    # Takes x and the weights.
    in_torch: Callable[..., torch.Tensor]
    weights: Tensors = ()
    # For a product: its multiply-adds, from x and the result.
    multiply_adds: Callable[[torch.Tensor, torch.Tensor], int] = lambda x, y: 0
    # PyTorch's ways with weights that it has packed beforehand. Each makes a contender for an x.
    prepacked: Mapping[str, Callable[[torch.Tensor], Contender]] = field(default_factory=dict)
    backward_reads_inputs: bool = True


# Takes the number of channels.
MakeLayer = Callable[[int], Layer]


def _channels_last(*shape: int) -> torch.Tensor:
    return random("f32", *shape).to(memory_format=torch.channels_last)


def conv(outputs: int, kernel: int, channels: int, stride: int = 1, groups: int = 1) -> Layer:
    weight = _channels_last(outputs, channels // groups, kernel, kernel)
    attributes = {"stride": stride, "padding": kernel // 2, "groups": groups}
    window = [kernel // 2] * 2, [stride] * 2, [1, 1], groups

    def prepack(x: torch.Tensor) -> Contender:
        packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *window, x.shape)
        return partial(torch.ops.mkldnn._convolution_pointwise, x, packed, None, *window, "none", [], "")

    return Layer(
        ops.conv,
        attributes,
        partial(functional.conv2d, **attributes),
        [weight],
        lambda x, y: y.numel() * weight[0].numel(),
        {"PyTorch, prepacked": prepack} if hasattr(torch.ops.mkldnn, "_convolution_pointwise") else {},
    )


def depthwise(stride: int, channels: int) -> Layer:
    return conv(channels, 3, channels, stride, channels)


def transposed(outputs: int, channels: int) -> Layer:
    weight = _channels_last(channels, outputs, 4, 4)
    attributes: dict[str, Any] = {"stride": 2, "padding": 1}
    in_torch = partial(functional.conv_transpose2d, **attributes)
    return Layer(
        ops.conv_transpose, attributes, in_torch, [weight], lambda x, y: x.numel() * weight[0].numel()
    )


def max_pool(channels: int) -> Layer:
    return Layer(
        ops.max_pool, {"kernel": 3, "stride": 2, "padding": 1}, lambda x: functional.max_pool2d(x, 3, 2, 1)
    )


def average_pool(channels: int) -> Layer:
    return Layer(ops.average_pool, {"kernel": 2}, lambda x: functional.avg_pool2d(x, 2))


def upsample(channels: int) -> Layer:
    in_torch = partial(functional.interpolate, scale_factor=2, mode="bilinear")
    return Layer(ops.upsample, {"factor": 2, "mode": "linear"}, in_torch, backward_reads_inputs=False)


def batch_norm(has_statistics: bool, channels: int) -> Layer:
    def in_torch(x: torch.Tensor, weight: Any, bias: Any, mean: Any = None, var: Any = None) -> torch.Tensor:
        return functional.batch_norm(x, mean, var, weight, bias, training=mean is None)

    vectors = [torch.rand(channels) + 0.5 for _ in range(4 if has_statistics else 2)]
    return Layer(ops.batch_norm, {}, in_torch, vectors)


def _beside_largest(expected: torch.Tensor) -> Judge:
    return within(expected, 8 * TOLERANCE * expected.abs().max())


def _images(shape: Shape, size: Size) -> torch.Tensor:
    batch, channels, height, width = shape
    return _channels_last(size.scaled(batch, 3), channels, size.fixed(height, 9), size.fixed(width, 13))


def _with_constants(layer: Layer, x: torch.Tensor, peers: Mapping[str, Contender]) -> Case:
    expected = layer.in_torch(*(each.double() for each in (x, *layer.weights)))
    out = _channels_last(*expected.shape) if x.ndim == 4 else torch.empty(expected.shape)
    constants = [tensorops.constant(each) for each in layer.weights]

    def op(x: tensorops.Tensor, out: tensorops.Tensor) -> Any:
        return layer.op(x, *constants, out=out, **layer.attributes)

    work = replace(work_of([x, *layer.weights], [out]), multiply_adds=layer.multiply_adds(x, out))
    return replace(forward_case(op, [x], out, peers, _beside_largest(expected)), work=work)


def forward(make: MakeLayer, shape: Shape, size: Size) -> Case:
    x, layer = _images(shape, size), make(shape[1])
    peers = {name: prepack(x) for name, prepack in layer.prepacked.items()}
    return _with_constants(layer, x, {"PyTorch": partial(layer.in_torch, x, *layer.weights), **peers})


def _gradients(layer: Layer, inputs: Tensors, g: torch.Tensor) -> Contender:
    leaves = [each.detach().requires_grad_() for each in inputs]
    return partial(torch.autograd.grad, layer.in_torch(*leaves), leaves, g, retain_graph=True)


def backward(make: MakeLayer, shape: Shape, size: Size) -> Case:
    layer = make(shape[1])
    inputs = [_images(shape, size), *layer.weights]
    g, outs = _channels_last(*layer.in_torch(*inputs).shape), [torch.empty_like(each) for each in inputs]
    judges = [*map(_beside_largest, _gradients(layer, [each.double() for each in inputs], g.double())())]

    def judge(results: Tensors) -> float:
        # Unlike Python's max, PyTorch's keeps a NaN.
        return float(torch.tensor([one(each) for one, each in zip(judges, results, strict=True)]).max())

    given = {"grads": [g], "inputs": inputs} if layer.backward_reads_inputs else {"grads": [g]}
    peers = {"PyTorch autograd": _gradients(layer, inputs, g)}
    case = backward_case(layer.op, given, outs, peers, judge, **layer.attributes)
    work = replace(case.work, multiply_adds=2 * layer.multiply_adds(inputs[0], g))
    return replace(case, ours=writing(outs, case.ours), work=work)


def matmul(rows: int, side: int, size: Size) -> Case:
    x = random("f32", size.scaled(rows, rows + 2), size.fixed(side, 257))
    weight = random("f32", x.shape[1], size.fixed(side, 67))
    by_outputs, array = weight.T.contiguous(), as_numpy(x)
    peers: dict[str, Contender] = {
        "PyTorch mm": partial(torch.mm, x, weight),
        "PyTorch linear": partial(functional.linear, x, by_outputs),
        "NumPy": partial(array.__matmul__, as_numpy(weight)),
    }
    if size.with_peers:
        model = import_module("..networks.in_onnx", __package__).product(as_numpy(weight))
        peers["ONNX Runtime"] = partial(onnx_session.load(model, [(array,)]), array)
    layer = Layer(ops.matmul, {}, torch.mm, [weight], lambda x, y: len(x) * weight.numel())
    return _with_constants(layer, x, peers)


# The name, the layer, and the shape of x for the forward and the backward row, if there is one.
LAYERS: list[tuple[str, MakeLayer, Shape, Shape | None]] = [
    ("3x3 depthwise", partial(depthwise, 1), (1, 144, 56, 56), (8, 192, 28, 28)),
    ("strided 3x3 depthwise", partial(depthwise, 2), (1, 96, 112, 112), (8, 144, 56, 56)),
    ("1x1 conv", partial(conv, 512, 1), (1, 2048, 7, 7), None),
    ("3x3 conv", partial(conv, 512, 3), (1, 512, 7, 7), (8, 512, 7, 7)),
    ("strided 3x3 conv", partial(conv, 128, 3, stride=2), (1, 64, 56, 56), (8, 64, 56, 56)),
    ("grouped 3x3 conv", partial(conv, 256, 3, groups=32), (1, 256, 28, 28), (8, 256, 28, 28)),
    ("4x4 conv_transpose", partial(transposed, 64), (1, 128, 28, 28), (8, 128, 28, 28)),
    ("3x3 max_pool", max_pool, (1, 64, 112, 112), (8, 64, 112, 112)),
    ("2x2 average_pool", average_pool, (1, 128, 56, 56), None),
    ("bilinear upsample", upsample, (1, 128, 56, 56), (8, 128, 28, 28)),
    ("batch_norm, given statistics", partial(batch_norm, True), (1, 64, 112, 112), None),
    ("batch_norm", partial(batch_norm, False), (8, 64, 56, 56), (8, 64, 56, 56)),
]

GROUP = Group(
    "Layers",
    [
        *(
            Row(f"{name}{label}, {'x'.join(map(str, shape))}", partial(build, make, shape))
            for name, make, *shapes in LAYERS
            for label, build, shape in zip(("", " backward"), (forward, backward), shapes, strict=True)
            if shape
        ),
        *(
            Row(f"matmul by a constant, {rows}x{side}x{side}", partial(matmul, rows, side))
            for rows, side in ((1, 4096), (4, 4096), (8, 4096), (16, 4096), (64, 1024), (1024, 1024))
        ),
    ],
)
