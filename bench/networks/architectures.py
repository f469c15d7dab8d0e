"""ResNet, MobileNetV2 and MiniLM-L6, written over layers that any library can supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

CLASSES, IMAGE_SIDE = 1000, 224
LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY, POSITIONS = 6, 384, 12, 1536, 30_522, 512
BATCH_NORM_EPS, LAYER_NORM_EPS = 1e-5, 1e-12
LEARNING_RATE, MOMENTUM = 1e-3, 0.9
# For each stage of MobileNetV2: the expansion, the channels, the blocks, and the first block's stride.
MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)

# Whatever stands for a tensor in a library.
Value = Any


class Layers(ABC):
    """A layer's weights are called NAME.weight, NAME.bias and so on. A matrix is [inputs, outputs]."""

    @abstractmethod
    def conv(self, name: str, x: Value, outputs: int, kernel: int, stride: int, groups: int) -> Value:
        """With no bias, and with kernel // 2 elements of padding."""

    @abstractmethod
    def batch_norm(self, name: str, x: Value) -> Value: ...

    @abstractmethod
    def relu(self, x: Value) -> Value: ...

    @abstractmethod
    def relu6(self, x: Value) -> Value: ...

    @abstractmethod
    def add(self, x: Value, y: Value) -> Value:
        """It may overwrite x."""

    @abstractmethod
    def max_pool(self, x: Value) -> Value:
        """3x3, with a stride of 2 and a padding of 1."""

    @abstractmethod
    def global_pool(self, x: Value) -> Value: ...

    @abstractmethod
    def linear(self, name: str, x: Value, outputs: int) -> Value: ...

    @abstractmethod
    def embeddings(self, tokens: Value) -> Value:
        """The sum of rows of `words`, `token_types` and `positions`. Every token is of type 0."""

    @abstractmethod
    def layer_norm(self, name: str, x: Value) -> Value: ...

    @abstractmethod
    def gelu(self, x: Value) -> Value: ...

    @abstractmethod
    def attention(self, q: Value, k: Value, v: Value, mask: Value) -> Value:
        """q, k, v and the result are [batch, length, WIDTH]. The mask is false for padding."""

    @abstractmethod
    def masked_mean(self, x: Value, mask: Value) -> Value: ...

    # ONNX Runtime has an operator for each of the rest.

    def normed_embeddings(self, name: str, tokens: Value) -> Value:
        return self.layer_norm(name, self.embeddings(tokens))

    def self_attention(self, name: str, x: Value, mask: Value) -> Value:
        q, k, v = (self.linear(f"{name}.{part}", x, WIDTH) for part in ("query", "key", "value"))
        return self.attention(q, k, v, mask)

    def linear_gelu(self, name: str, x: Value, outputs: int) -> Value:
        return self.gelu(self.linear(name, x, outputs))

    def linear_skip_norm(self, name: str, norm: str, x: Value, skip: Value) -> Value:
        return self.layer_norm(norm, self.add(self.linear(name, x, WIDTH), skip))


def _conv_norm(
    net: Layers, name: str, x: Value, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> Value:
    return net.batch_norm(f"{name}.norm", net.conv(name, x, outputs, kernel, stride, groups))


def _basic_block(net: Layers, name: str, x: Value, outputs: int, stride: int) -> Value:
    x = net.relu(_conv_norm(net, f"{name}.first", x, outputs, 3, stride))
    return _conv_norm(net, f"{name}.second", x, outputs, 3)


def _bottleneck(net: Layers, name: str, x: Value, outputs: int, stride: int) -> Value:
    x = net.relu(_conv_norm(net, f"{name}.reduce", x, outputs // 4, 1))
    x = net.relu(_conv_norm(net, f"{name}.middle", x, outputs // 4, 3, stride))
    return _conv_norm(net, f"{name}.expand", x, outputs, 1)


def _resnet(
    block: Callable[..., Value], width: int, depths: tuple[int, ...], net: Layers, images: Value
) -> Value:
    channels = 64
    x = net.max_pool(net.relu(_conv_norm(net, "stem", images, channels, 7, 2)))
    for stage, depth in enumerate(depths):
        for index in range(depth):
            name, outputs, stride = f"{stage}.{index}", width << stage, 2 if stage and not index else 1
            y = block(net, name, x, outputs, stride)
            if outputs != channels:
                x = _conv_norm(net, f"{name}.shortcut", x, outputs, 1, stride)
            x, channels = net.relu(net.add(y, x)), outputs
    return net.linear("classifier", net.global_pool(x), CLASSES)


def mobilenet_v2(net: Layers, images: Value) -> Value:
    channels = 32
    x = net.relu6(_conv_norm(net, "stem", images, channels, 3, 2))
    for stage, (expansion, outputs, depth, first_stride) in enumerate(MOBILENET_STAGES):
        for index in range(depth):
            name, hidden, stride = f"{stage}.{index}", channels * expansion, 1 if index else first_stride
            y = x if expansion == 1 else net.relu6(_conv_norm(net, f"{name}.expand", x, hidden, 1))
            y = net.relu6(_conv_norm(net, f"{name}.depthwise", y, hidden, 3, stride, hidden))
            y = _conv_norm(net, f"{name}.project", y, outputs, 1)
            x, channels = net.add(y, x) if index else y, outputs
    x = net.relu6(_conv_norm(net, "head", x, 1280, 1))
    return net.linear("classifier", net.global_pool(x), CLASSES)


def minilm(net: Layers, tokens: Value, mask: Value) -> Value:
    """For each sentence, the mean of its tokens' vectors. The inputs are [batch, length]."""
    x = net.normed_embeddings("norm", tokens)
    for layer in range(LAYERS):
        heads = net.self_attention(str(layer), x, mask)
        x = net.linear_skip_norm(f"{layer}.output", f"{layer}.attention_norm", heads, x)
        hidden = net.linear_gelu(f"{layer}.up", x, HIDDEN)
        x = net.linear_skip_norm(f"{layer}.down", f"{layer}.output_norm", hidden, x)
    return net.masked_mean(x, mask)


MINILM = "MiniLM-L6"
NETWORKS: dict[str, Callable[..., Value]] = {
    MINILM: minilm,
    "ResNet-18": partial(_resnet, _basic_block, 64, (2, 2, 2, 2)),
    "ResNet-50": partial(_resnet, _bottleneck, 256, (3, 4, 6, 3)),
    "MobileNetV2": mobilenet_v2,
}
