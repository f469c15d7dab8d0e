"""Arithmetic, comparisons, logic and bits."""

from functools import reduce

from graph import maps, maps_each

from tensorops import ops

maps_each(
    Abs=ops.abs,
    Acos=ops.acos,
    Acosh=ops.acosh,
    Add=ops.add,
    And=ops.logical_and,
    Asin=ops.asin,
    Asinh=ops.asinh,
    Atan=ops.atan,
    Atanh=ops.atanh,
    BitwiseAnd=ops.bitwise_and,
    BitwiseNot=ops.bitwise_invert,
    BitwiseOr=ops.bitwise_or,
    BitwiseXor=ops.bitwise_xor,
    Ceil=ops.ceil,
    Clip=ops.clip,
    Cos=ops.cos,
    Cosh=ops.cosh,
    Equal=ops.equal,
    Erf=ops.erf,
    Exp=ops.exp,
    Expm1=ops.expm1,
    Floor=ops.floor,
    Greater=ops.greater,
    GreaterOrEqual=ops.greater_equal,
    IsNaN=ops.isnan,
    Less=ops.less,
    LessOrEqual=ops.less_equal,
    Log=ops.log,
    Log1p=ops.log1p,
    Mul=ops.multiply,
    Neg=ops.negative,
    Not=ops.logical_not,
    Or=ops.logical_or,
    Reciprocal=ops.reciprocal,
    Round=ops.round,
    Sign=ops.sign,
    Sin=ops.sin,
    Sinh=ops.sinh,
    Sqrt=ops.sqrt,
    Sub=ops.subtract,
    Tan=ops.tan,
    Tanh=ops.tanh,
    Where=ops.where,
    Xor=ops.logical_xor,
    Max=lambda *terms: reduce(ops.maximum, terms),
    Min=lambda *terms: reduce(ops.minimum, terms),
    Sum=lambda *terms: reduce(ops.add, terms),
    Mean=lambda *terms: ops.divide(reduce(ops.add, terms), len(terms)),
)


@maps("Div")
def divide(x, y):
    return ops.truncate_divide(x, y) if "int" in x.dtype else ops.divide(x, y)


@maps("Mod")
def modulo(x, y, *, fmod):
    return ops.fmod(x, y) if fmod else ops.remainder(x, y)


@maps("Pow")
def power(x, y):
    """ONNX gives the type of the base, where we promote."""
    result = ops.pow(x, y)
    return result if x.dtype == y.dtype else ops.cast(result, dtype=x.dtype)


@maps("BitShift")
def shift(x, y, *, direction):
    return {"LEFT": ops.bitwise_left_shift, "RIGHT": ops.bitwise_right_shift}[direction](x, y)


@maps("IsInf")
def is_infinite(x, *, detect_negative, detect_positive):
    detected = ops.where(ops.signbit(x), bool(detect_negative), bool(detect_positive))
    return ops.logical_and(ops.isinf(x), detected)


@maps("Binarizer")
def binarize(x, *, threshold):
    return ops.cast(ops.greater(x, threshold), dtype=x.dtype)
