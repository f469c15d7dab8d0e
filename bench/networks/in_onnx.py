"""The networks as ONNX models, in each form that might be ONNX Runtime's fastest."""

import logging
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .architectures import BATCH_NORM_EPS, HEADS, LAYER_NORM_EPS, MINILM, NETWORKS, WIDTH, Layers
from .data import Arrays

MICROSOFT = "com.microsoft"
OPSETS = {"": 20, MICROSOFT: 1}
IR_VERSION = 10
FLOAT, INT32 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT32
IMAGES = {"images": (FLOAT, ["batch", 3, "side", "side"])}
TEXT = {
    "tokens": (onnx.TensorProto.INT64, ["batch", "length"]),
    "mask": (onnx.TensorProto.BOOL, ["batch", "length"]),
}


class StandardOperators(Layers):
    """What an exporter writes. ONNX Runtime fuses what it can when it loads the model."""

    def __init__(self, weights: Arrays) -> None:
        self.arrays = dict(weights)
        self.nodes: list[onnx.NodeProto] = []

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a name, or the elements of a constant."""
        out = f"{op}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else f"{out}.{i}" for i, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                self.arrays[name] = np.asarray(each)
        self.nodes.append(helper.make_node(op, names, [out], out, **attributes))
        return out

    def conv(self, name: str, x: str, outputs: int, kernel: int, stride: int, groups: int) -> str:
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.node("Conv", x, f"{name}.weight", group=groups, **window)

    def batch_norm(self, name: str, x: str) -> str:
        parts = (f"{name}.{part}" for part in ("weight", "bias", "mean", "var"))
        return self.node("BatchNormalization", x, *parts, epsilon=BATCH_NORM_EPS)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def relu6(self, x: str) -> str:
        return self.node("Clip", x, np.float32(0), np.float32(6))

    def add(self, x: str, y: str) -> str:
        return self.node("Add", x, y)

    def max_pool(self, x: str) -> str:
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def global_pool(self, x: str) -> str:
        return self.node("Flatten", self.node("GlobalAveragePool", x))

    def linear(self, name: str, x: str, outputs: int) -> str:
        return self.add(self.node("MatMul", x, f"{name}.weight"), f"{name}.bias")

    def embeddings(self, tokens: str) -> str:
        positions = self.node("Slice", "positions", [0], self.node("Shape", tokens, start=1))
        words = self.node("Gather", "words", tokens)
        return self.add(self.add(words, self.node("Gather", "token_types", 0)), positions)

    def layer_norm(self, name: str, x: str) -> str:
        return self.node("LayerNormalization", x, f"{name}.weight", f"{name}.bias", epsilon=LAYER_NORM_EPS)

    def gelu(self, x: str) -> str:
        return self.node("Gelu", x)

    def attention(self, q: str, k: str, v: str, mask: str) -> str:
        def heads(x: str, *order: int) -> str:
            return self.node("Transpose", self.node("Reshape", x, [0, 0, HEADS, WIDTH // HEADS]), perm=order)

        scores = self.node("MatMul", heads(q, 0, 2, 1, 3), heads(k, 0, 2, 3, 1))
        scores = self.node("Mul", scores, np.float32((WIDTH // HEADS) ** -0.5))
        bias = self.node("Where", self.node("Unsqueeze", mask, [1, 2]), np.float32(0), np.float32(-1e4))
        mixed = self.node("MatMul", self.node("Softmax", self.add(scores, bias)), heads(v, 0, 2, 1, 3))
        return self.node("Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def masked_mean(self, x: str, mask: str) -> str:
        counted = self.node("Unsqueeze", self.node("Cast", mask, to=FLOAT), [2])
        total = self.node("ReduceSum", self.node("Mul", x, counted), [1], keepdims=0)
        return self.node("Div", total, self.node("ReduceSum", counted, [1], keepdims=0))


class FusedOperators(StandardOperators):
    """What ONNX Runtime's optimiser for transformers writes."""

    def fused(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.node(op, *inputs, domain=MICROSOFT, **attributes)

    def joined(self, name: str, part: str) -> Any:
        return np.concatenate(
            [self.arrays[f"{name}.{each}.{part}"] for each in ("query", "key", "value")], -1
        )

    def normed_embeddings(self, name: str, tokens: str) -> str:
        tokens = self.node("Cast", tokens, to=INT32)
        tables = "words", "positions", "token_types", f"{name}.weight", f"{name}.bias"
        types = self.node("Sub", tokens, tokens)
        out = self.fused("EmbedLayerNormalization", tokens, types, *tables, epsilon=LAYER_NORM_EPS)
        self.nodes[-1].output.append("mask_index")
        return out

    def self_attention(self, name: str, x: str, mask: str) -> str:
        weights = self.joined(name, "weight"), self.joined(name, "bias")
        return self.fused("Attention", x, *weights, self.node("Cast", mask, to=INT32), num_heads=HEADS)

    def linear_gelu(self, name: str, x: str, outputs: int) -> str:
        return self.fused("BiasGelu", self.node("MatMul", x, f"{name}.weight"), f"{name}.bias")

    def linear_skip_norm(self, name: str, norm: str, x: str, skip: str) -> str:
        product = self.node("MatMul", x, f"{name}.weight")
        vectors = f"{norm}.weight", f"{norm}.bias", f"{name}.bias"
        return self.fused("SkipLayerNormalization", product, skip, *vectors, epsilon=LAYER_NORM_EPS)


class MultiHeadOperators(FusedOperators):
    """The same with its newer operator for attention, which leaves the projections to MatMul."""

    def self_attention(self, name: str, x: str, mask: str) -> str:
        q, k, v = (self.node("MatMul", x, f"{name}.{part}.weight") for part in ("query", "key", "value"))
        mask = self.node("Cast", mask, to=INT32)
        return self.fused("MultiHeadAttention", q, k, v, self.joined(name, "bias"), mask, num_heads=HEADS)


def _model(function: Callable[..., str], net: StandardOperators, inputs: dict[str, Any]) -> onnx.ModelProto:
    out = function(net, *inputs)
    used = {name for node in net.nodes for name in node.input}
    graph = helper.make_graph(
        net.nodes,
        "network",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_tensor_value_info(out, FLOAT, ["batch", "outputs"])],
        [numpy_helper.from_array(array, name) for name, array in net.arrays.items() if name in used],
    )
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def product(weight: Any) -> bytes:
    """A model that multiplies by a constant matrix."""
    inputs = {"x": (FLOAT, ["batch", len(weight)])}
    model = _model(lambda net, x: net.node("MatMul", x, weight), StandardOperators({}), inputs)
    return bytes(model.SerializeToString())


def save(network: str, weights: Arrays, folder: Path) -> dict[str, Path]:
    """Writes each form of the network in float32, and gives the files by the names of the peers."""
    forms: dict[str, type[StandardOperators]] = {"ONNX Runtime": StandardOperators}
    if network == MINILM:
        forms["ONNX Runtime, Attention"] = FusedOperators
        forms["ONNX Runtime, MultiHeadAttention"] = MultiHeadOperators
    files = {name: folder / f"{network}.{form.__name__}.onnx" for name, form in forms.items()}
    for name, form in forms.items():
        onnx.save(
            _model(NETWORKS[network], form(weights), TEXT if network == MINILM else IMAGES), files[name]
        )
    return files


def save_with_external_data(source: Path) -> Path:
    """The same model with its weights in a second file, which ONNX Runtime maps into memory."""
    target = source.with_suffix(".external.onnx")
    onnx.save(onnx.load(source), target, save_as_external_data=True, location=f"{target.name}.data")
    return target


def save_in_8_bits(files: dict[str, Path]) -> dict[str, Path]:
    """The same models with 8-bit products."""
    cpuinfo = Path("/proc/cpuinfo")
    flags = cpuinfo.read_text() if cpuinfo.exists() else ""
    # Without VNNI its x86 kernels add pairs of products in 16 bits, which only 7-bit weights cannot overflow.
    saturates = "avx2" in flags and "vnni" not in flags
    quantised = {f"{name}, int8": path.with_suffix(".int8.onnx") for name, path in files.items()}
    logging.disable(logging.WARNING)  # it advises preprocessing, which fuses operators as the forms here do
    try:
        for source, target in zip(files.values(), quantised.values(), strict=True):
            import_module("onnxruntime.quantization").quantize_dynamic(
                source,
                target,
                ["MatMul", "Attention"],
                per_channel=True,
                reduce_range=saturates,
                extra_options={"DefaultTensorType": FLOAT},
            )
    finally:
        logging.disable(logging.NOTSET)
    return quantised
