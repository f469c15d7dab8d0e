"""Activations and gated units."""

from graph import maps, maps_each

from tensorops import ops

from .common import widened

maps_each(
    Elu=ops.elu,
    Gelu=ops.gelu,
    HardSwish=ops.hard_swish,
    Mish=ops.mish,
    PRelu=ops.prelu,
    Relu=ops.relu,
    Sigmoid=ops.sigmoid,
    Softplus=ops.softplus,
    Softsign=ops.softsign,
)

# ONNX's defaults, which are our selu's constants in float32.
SELU = (1.67326319217681884765625, 1.05070102214813232421875)


@maps("LeakyRelu")
def leaky_relu(x, *, alpha):
    return ops.leaky_relu(x, negative_slope=alpha)


@maps("Selu")
def selu(x, *, alpha, gamma):
    return ops.selu(x) if (alpha, gamma) == SELU else ops.multiply(ops.elu(x, alpha=alpha), gamma)


@maps("Celu")
def celu(x, *, alpha):
    below = ops.multiply(ops.expm1(ops.divide(widened(x), alpha)), alpha)
    return ops.where(ops.less(x, 0), ops.cast(below, dtype=x.dtype), x)


@maps("HardSigmoid")
def hard_sigmoid(x, *, alpha, beta):
    """Ours has a slope of 1/6 and passes through 1/2."""
    return ops.hard_sigmoid(ops.add(ops.multiply(x, 6 * alpha), 6 * beta - 3))


@maps("ThresholdedRelu")
def thresholded_relu(x, *, alpha):
    return ops.where(ops.greater(x, alpha), x, 0)


@maps("Shrink")
def shrink(x, *, bias, lambd):
    moved = ops.subtract(x, ops.multiply(ops.sign(x), bias))
    return ops.where(ops.greater(ops.abs(x), lambd), moved, 0)


@maps("Swish")
def swish(x, *, alpha):
    return ops.silu(x) if alpha == 1 else ops.multiply(x, ops.sigmoid(ops.multiply(x, alpha)))


@maps("SwiGLU")
def swiglu(gate, x, *, alpha):
    if alpha == 1:
        return ops.swiglu(gate, x)
    return ops.cast(ops.multiply(swish(widened(gate), alpha=alpha), x), dtype=x.dtype)


@maps("GeGLU")
def geglu(gate, x, *, approximate):
    return ops.cast(ops.multiply(ops.gelu(widened(gate), approximate=approximate), x), dtype=x.dtype)
