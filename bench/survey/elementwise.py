"""The recipes of elementwise ops, casts, losses, optimisers and random numbers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import special
from torch.nn import functional
from torch.optim.adam import adam as adam_step
from torch.optim.rmsprop import rmsprop as rmsprop_step
from torch.optim.sgd import sgd as sgd_step

from ..arrays import TYPES
from .operands import BOOLS, COMPLEX, FLOATS, INTEGERS, NUMBERS, WIDE_FLOATS, Draw, Operand, Types
from .recipes import Call, Function, recipe

POSITIVE, UNIT = (0.25, 9.0), (-0.9, 0.9)


class Formula(NamedTuple):
    types: Types = FLOATS
    # The range of each operand's values, where the op needs one.
    x: tuple[float, float] | None = None
    y: tuple[float, float] | None = None
    # Omitted: the function that has the op's name, if there is one.
    torch: Function | None = None
    numpy: Function | None = None

    def call(self, op: str, *inputs: Operand | float) -> Call:
        in_torch = self.torch or getattr(torch, op, None) or getattr(functional, op)
        return Call(inputs, in_torch, self.numpy or getattr(np, op, None))


def _each(names: str, formula: Formula) -> dict[str, Formula]:
    return dict.fromkeys(names.split(), formula)


UNARY = {
    **_each("abs negative sign square", Formula(NUMBERS)),
    **_each("ceil floor round trunc isfinite isinf isnan signbit nan_to_num exp expm1", Formula()),
    **_each(
        "asinh atan cos cosh sin sinh tanh elu gelu leaky_relu mish selu silu softplus softsign", Formula()
    ),
    **_each("log log10 log1p log2 reciprocal rsqrt sqrt", Formula(x=POSITIVE)),
    **_each("acos asin atanh tan", Formula(x=UNIT)),
    "acosh": Formula(x=(1.5, 9)),
    "angle": Formula(COMPLEX),
    "conj": Formula(COMPLEX, torch=torch.conj_physical),
    # The peers' own functions give views.
    "imag": Formula(COMPLEX, torch=lambda x: x.imag.clone(), numpy=lambda x: x.imag.copy()),
    "real": Formula(COMPLEX, torch=lambda x: x.real.clone(), numpy=lambda x: x.real.copy()),
    "bitwise_invert": Formula(INTEGERS, torch=torch.bitwise_not),
    "cube": Formula(torch=lambda x: x**3, numpy=lambda x: x * x * x),
    "erf": Formula(numpy=special.erf),
    "erfc": Formula(numpy=special.erfc),
    "hard_sigmoid": Formula(torch=functional.hardsigmoid),
    "hard_swish": Formula(torch=functional.hardswish),
    "log_sigmoid": Formula(torch=functional.logsigmoid),
    "logical_not": Formula(BOOLS),
    "one_minus": Formula(torch=lambda x: 1 - x, numpy=lambda x: 1 - x),
    "ones_like": Formula(NUMBERS),
    "relu": Formula(numpy=lambda x: np.maximum(x, 0)),
    "sigmoid": Formula(numpy=special.expit),
    "times_one_minus": Formula(torch=lambda x: x * (1 - x), numpy=lambda x: x * (1 - x)),
}
WITH_SCALARS = {
    **_each("add subtract multiply greater greater_equal less less_equal not_equal", Formula(NUMBERS)),
    **_each("bitwise_and bitwise_or bitwise_xor", Formula(INTEGERS)),
    **_each("bitwise_left_shift bitwise_right_shift", Formula(INTEGERS, y=(0, 8))),
    **_each("fmod remainder", Formula({**WIDE_FLOATS, **INTEGERS}, y=(1, 9))),
    "copysign": Formula(),
    "divide": Formula(y=POSITIVE),
    "equal": Formula(NUMBERS, torch=torch.eq),
    "floor_divide": Formula(
        {**WIDE_FLOATS, **INTEGERS}, y=(1, 9), torch=lambda x, y: torch.div(x, y, rounding_mode="floor")
    ),
    "pow": Formula(x=POSITIVE),
    "truncate_divide": Formula(
        {**WIDE_FLOATS, **INTEGERS}, y=(1, 9), torch=lambda x, y: torch.div(x, y, rounding_mode="trunc")
    ),
}
BINARY = {
    **WITH_SCALARS,
    **_each("atan2 hypot isclose logaddexp", Formula()),
    **_each("logical_and logical_or logical_xor", Formula(BOOLS)),
    **_each("maximum minimum", Formula(NUMBERS)),
    "divide_no_nan": Formula(y=POSITIVE, torch=lambda x, y: (x / y).masked_fill_(y == 0, 0)),
    "prelu": Formula(torch=lambda x, weight: torch.ops.aten._prelu_kernel(x, weight)),
    "squared_difference": Formula(torch=lambda x, y: (x - y).square(), numpy=lambda x, y: np.square(x - y)),
    "swiglu": Formula(torch=lambda gate, x: functional.silu(gate) * x),
    "xlogy": Formula(y=POSITIVE, numpy=special.xlogy),
}


@recipe(*UNARY)
def unary(draw: Draw) -> Call:
    formula = UNARY[draw.op]
    return formula.call(draw.op, replace(draw.operand(formula.types), values=formula.x))


@recipe(*BINARY)
def binary(draw: Draw) -> Call:
    formula = BINARY[draw.op]
    x = draw.operand(formula.types)
    y: Operand | float = replace(draw.partner(x), values=formula.y)
    if draw.op in WITH_SCALARS and draw.chance(0.7 if draw.op == "pow" else 0.3):
        y = draw.one_of(0.5, 1.5, 2, 3) if x.dtype in FLOATS else draw.one_of(2, 3, 7)
    return formula.call(draw.op, replace(x, values=formula.x), y)


@recipe("clip")
def clip(draw: Draw) -> Call:
    return Call([draw.operand(NUMBERS), 0, 6], torch.clip, np.clip)


@recipe("where")
def where(draw: Draw) -> Call:
    x = draw.operand(NUMBERS)
    condition = replace(draw.partner(x), dtype="bool")
    other: Operand | int = 0 if draw.chance(0.5) else draw.partner(x)
    return Call([condition, x, other], torch.where, np.where)


@recipe("match")
def match(draw: Draw) -> Call:
    return Call(
        [draw.operand(), 1], lambda x, y: x.abs() < y, lambda x, y: abs(x) < y, {"condition": "abs_less"}
    )


@recipe("replace_if")
def replace_if(draw: Draw) -> Call:
    return Call(
        [draw.operand(), 2, 0.5],
        lambda x, value, limit: x.masked_fill(x < limit, value),
        lambda x, value, limit: np.where(x < limit, value, x),
        {"condition": "less"},
    )


def _name(dtype: str) -> str:
    return str(TYPES[dtype]).removeprefix("torch.")


@recipe("cast")
def cast(draw: Draw) -> Call:
    x = draw.operand(NUMBERS).within(0, 100)
    to = draw.dtype({name: n for name, n in NUMBERS.items() if name != x.dtype})
    in_numpy = None if to == "bf16" else lambda x: x.astype(_name(to))
    return Call([x], lambda x: x.to(TYPES[to]), in_numpy, {"dtype": _name(to)})


@recipe("copy")
def copy(draw: Draw) -> Call:
    return Call(
        [draw.operand(NUMBERS)], lambda x: x.clone(memory_format=torch.contiguous_format), np.ndarray.copy
    )


@recipe("mse_loss", "smooth_l1_loss", "binary_cross_entropy")
def loss(draw: Draw) -> Call:
    x, function = draw.operand(), getattr(functional, draw.op)
    target, attributes = (
        x.without_gradient(),
        dict[str, object](reduction=draw.one_of("mean", "mean", "none")),
    )
    if draw.op == "binary_cross_entropy":
        target = target.within(0, 1)
        if draw.chance(0.5):
            function, attributes["logits"] = functional.binary_cross_entropy_with_logits, True
        else:
            x = x.within(0.05, 0.95)
    return Call([x, target], lambda x, t: function(x, t, reduction=attributes["reduction"]), None, attributes)


def _adam(decay: float) -> Function:
    def step(param: Any, grad: Any, lr: float, m: Any, v: Any, count: int) -> Any:
        new = param.clone()
        state: tuple[Any, Any, Any, Any] = [m.clone()], [v.clone()], [], [torch.tensor(count - 1.0)]
        adam_step([new], [grad], *state, fused=True, decoupled_weight_decay=True, amsgrad=False,
                  maximize=False,
                  beta1=0.9, beta2=0.999, lr=lr, weight_decay=decay, eps=1e-8)  # fmt: skip
        return new

    return step


def _lamb(param: Any, grad: Any, lr: float, m: Any, v: Any, count: int) -> Any:
    mean = m.lerp(grad, 0.1) / (1 - 0.9**count)
    direction = mean.div_(
        (v * 0.999).addcmul_(grad, grad, value=0.001).div(1 - 0.999**count).sqrt_().add_(1e-6)
    )
    return param.add(direction, alpha=-lr * float(param.norm() / direction.norm()))


def _rmsprop(param: Any, grad: Any, lr: float, mean_square: Any) -> Any:
    new = param.clone()
    rmsprop_step([new], [grad], [mean_square.clone()], [], [], [torch.tensor(1.0)],
                 lr=lr, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0, centered=False)  # fmt: skip
    return new


def _sgd(param: Any, grad: Any, lr: float, velocity: Any) -> Any:
    new = param.clone()
    sgd_step([new], [grad], [velocity.clone()], fused=True,
             lr=lr, weight_decay=0, momentum=0.9, dampening=0, nesterov=False, maximize=False)  # fmt: skip
    return new


@recipe("adam", "adamw", "lamb", "rmsprop", "sgd")
def optimiser(draw: Draw) -> Call:
    x = Operand(draw.dtype(WIDE_FLOATS), draw.shape())
    if draw.op == "sgd":
        return Call([x, x, 0.125, x], _sgd, None, {"momentum": 0.9, "want": ("new_param", "new_velocity")})
    if draw.op == "rmsprop":
        return Call([x, x, 0.125, x.within(*POSITIVE)], _rmsprop)
    step = {"adam": _adam(0), "adamw": _adam(0.01), "lamb": _lamb}[draw.op]
    return Call([x, x, 0.125, x, x.within(*POSITIVE), 7], step)


def _spread(result: torch.Tensor) -> torch.Tensor:
    """The root mean square of random numbers, to the nearest whole number."""
    return result.double().square().mean().sqrt().round()


@recipe("random_normal", "random_uniform")
def random_numbers(draw: Draw) -> Call:
    dtype, shape, generator = draw.dtype(FLOATS), (draw.size(4096, 1 << 20),), np.random.default_rng(0)
    is_normal = draw.op == "random_normal"
    in_torch: Callable[..., Any] = torch.randn if is_normal else torch.rand
    in_numpy: Callable[..., Any] = generator.standard_normal if is_normal else generator.random
    return Call(
        [],
        lambda: in_torch(shape, dtype=TYPES[dtype]),
        (lambda: in_numpy(shape, _name(dtype))) if dtype in WIDE_FLOATS else None,
        {"shape": shape, "dtype": _name(dtype), "seed": 1},
        summary=_spread,
    )


@recipe("dropout")
def dropout(draw: Draw) -> Call:
    x = draw.shaped(draw.dtype(FLOATS), draw.size(32, 1024), draw.size(128, 1024))
    return Call([x], lambda x: functional.dropout(x, 0.25), None, {"p": 0.25, "seed": 1}, summary=_spread)
