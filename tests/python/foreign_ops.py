"""What libnd4j's ops and ccv's commands compute, in NumPy alone, under the headings of docs/names.md.

Where a note on that page says that ours differs, the definition is of the mathematics. Each function's
parameters name the values that it needs of a sample. Floats arrive as float64.
"""

import math

import numpy as np

erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)
ieee_remainder = np.vectorize(lambda x, y: math.remainder(x, y) if y else math.nan)


@np.vectorize
def gamma_ratios(a, x):
    """The lower one by its series, and the upper one by the trapezoidal rule in log(t - x)."""
    if not (a > 0 and x > 0):
        return (math.nan, math.nan) if min(a, x) < 0 or a == x else (float(x > 0), float(x == 0))
    lower = sum(math.exp((a + n) * math.log(x) - x - math.lgamma(a + n + 1)) for n in range(200))
    u = np.arange(-60, 6, 0.05)
    t = x + np.exp(u)
    return lower, 0.05 * np.exp((a - 1) * np.log(t) - t + u - math.lgamma(a)).sum()


def unary(**functions):
    return {name: lambda x, f=f: f(x) for name, f in functions.items()}


def binary(**functions):
    return {name: lambda x, y, f=f: f(x, y) for name, f in functions.items()}


def derivative(f):
    """By a complex step, which takes no difference and so keeps every digit."""
    return lambda x: f(x + 1e-100j).imag / 1e-100


def tent(coordinates):
    """The linear weights of four pixels, along a new last axis."""
    return np.maximum(1 - abs(np.clip(coordinates, 0, 3)[..., None] - np.arange(4)), 0)


def roi_align(image, boxes):
    """Two bins along each side, with a sample at the centre of each."""
    columns, rows = (tent(boxes[:, [n, n + 2]] @ [[0.75, 0.25], [0.25, 0.75]]) for n in (0, 1))
    return np.einsum("chw,kih,kjw->kcij", image, rows, columns)


def nms(boxes, scores, threshold):
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    shared = np.maximum(np.minimum(high[:, None], high) - np.maximum(low[:, None], low), 0).prod(2)
    overlaps = shared / (shared.diagonal()[:, None] + shared.diagonal() - shared)
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        if not (overlaps[i, kept] > threshold).any():
            kept.append(i)
    return np.array(kept)


def sigmoid(x):
    return 1 / (1 + np.exp(np.where(x.real < -700, 700, -x)))


def softplus(x):
    return np.logaddexp(x, 0)


def elu(x, a):
    return np.where(x.real > 0, x, a * np.expm1(x))


def selu(x):
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def swish(x, a=1):
    return x * sigmoid(a * x)


def mish(x):
    # tanh(log(1 + e)), as a fraction: NumPy's complex log1p is not accurate near 0.
    n = np.exp(x) * (np.exp(x) + 2)
    return x * n / (n + 2)


def tanh_gelu(x):
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def rational_tanh(x):
    side = np.where(x.real < 0, -1, 1)
    u = side * x * 2 / 3
    s = u + u**2 + 1.41645 * u**4
    return 1.7159 * side * np.where(s.real < 1, s / (1 + s), 1 - 1 / (1 + s))


def relative_error(x, y):
    return np.where(x == y, 0, abs(x - y) / (abs(x) + abs(y)))


def entropy(x, log=np.log):
    return -np.sum(x[x != 0] * log(x[x != 0]))


def cosine(x, y):
    return x @ y / math.sqrt((x @ x) * (y @ y)) if x.any() and y.any() else 0.0


def rotate_left(x, count, bits):
    doubled = x.astype(np.uint64) * np.uint64(2**bits + 1)
    return (doubled >> (bits - count)).astype(x.dtype)


def scatter_rows(x, indices, k):
    return np.array([x[indices == row].sum(axis=0) for row in range(k)])


# By libnd4j's number: whether it holds of a value v and its comparand c.
MODES = [
    lambda v, c, eps: abs(v - c) <= eps,
    lambda v, c, eps: abs(v - c) > eps,
    lambda v, c, eps: v < c,
    lambda v, c, eps: v > c,
    lambda v, c, eps: v <= c,
    lambda v, c, eps: v >= c,
    lambda v, c, eps: abs(v) < c,
    lambda v, c, eps: abs(v) > c,
    lambda v, c, eps: np.isinf(v),
    lambda v, c, eps: np.isnan(v),
    lambda v, c, eps: v == c,
    lambda v, c, eps: v != c,
    lambda v, c, eps: abs(v) >= c,
    lambda v, c, eps: abs(v) <= c,
    lambda v, c, eps: np.isfinite(v),
    lambda v, c, eps: ~np.isfinite(v),
]

TESTS = unary(
    IsInf=np.isinf,
    IsNan=np.isnan,
    IsFinite=np.isfinite,
    IsInfOrNan=lambda x: np.isinf(x) | np.isnan(x),
    IsPositive=lambda x: x > 0,
    IsNegative=lambda x: x < 0,
)

# The functions that libnd4j also has a derivative of, written to take complex numbers.
SMOOTH = unary(
    Tan=np.tan,
    Sinh=np.sinh,
    Tanh=np.tanh,
    ASinh=np.arcsinh,
    Sigmoid=sigmoid,
    SELU=selu,
    Swish=swish,
    Mish=mish,
    GELU=lambda x: swish(x, 1.702),
    PreciseGELU=tanh_gelu,
    SoftSign=lambda x: x / (1 + np.where(x.real < 0, -x, x)),
    HardSigmoid=lambda x: np.where(abs(x.real) <= 2.5, x / 5 + 0.5, x.real > 0),
    HardTanh=lambda x: np.where(abs(x.real) <= 1, x, np.sign(x.real)),
    RectifiedTanh=lambda x: np.where(x.real > 0, np.tanh(x), 0),
    RationalTanh=rational_tanh,
)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def standardised(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def binary_entropy(p, target):
    return -np.sum(target * np.log(p) + (1 - target) * np.log(1 - p), -1)


def adam_direction(g, state, step):
    m, v = 0.9 * state + 0.1 * g, 0.999 * state + 0.001 * g * g
    return m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)


def unit(x):
    return x / np.linalg.norm(x)


LIBND4J = {
    "TransformAny": {"Assign": lambda x, dtype: x.astype(dtype)},
    "TransformSame": {
        **unary(Abs=abs, Neg=np.negative, Ceiling=np.ceil, Floor=np.floor, Sign=np.sign, Ones=np.ones_like),
        **unary(Square=np.square, Reciprocal=np.reciprocal, Identity=np.copy, Copy=np.copy),
        "Cube": lambda x: x**3,
        "OneMinus": lambda x: 1 - x,
        "TimesOneMinus": lambda x: x * (1 - x),
        "Round": lambda x: np.trunc(x + np.copysign(0.5, x)),
        "ClipByValue": lambda x, a, b: np.clip(x, a, b),
        "CompareAndSetTransform": lambda x, a, b, holds: np.where(holds(x, a), b, x),
    },
    "TransformFloat": unary(Sqrt=np.sqrt, RSqrt=lambda x: 1 / np.sqrt(x)),
    "TransformBool": {
        **TESTS,
        "Not": lambda x: x == 0,
        "MatchConditionBool": lambda x, a, holds: holds(x, a),
    },
    "TransformStrict": {
        **SMOOTH,
        **{f"{name}Derivative": derivative(f) for name, f in SMOOTH.items()},
        **unary(Exp=np.exp, Log=np.log, Expm1=np.expm1, Log1p=np.log1p, Erf=erf, Erfc=erfc, Rint=np.rint),
        **unary(Sin=np.sin, Cosine=np.cos, ASin=np.arcsin, ACos=np.arccos, ATan=np.arctan),
        **unary(Cosh=np.cosh, ACosh=np.arccosh, ATanh=np.arctanh, SoftPlus=softplus),
        "LogSigmoid": lambda x: -softplus(-x),
        "ScaledTanh": lambda x, a, b: a * np.tanh(b * x),
        "Affine": lambda x, a, b: a * x + b,
        "SetRange": lambda x, a, b: np.clip(x, a, b),
        "Stabilize": lambda x, a: np.clip(a * x, -3.79297773665, 3.79297773665) / a,
        "StabilizeFP16": lambda x: np.where(x > 0, x, np.finfo(np.float16).smallest_normal),
        "CubeDerivative": lambda x: 3 * x**2,
        "SpecialDerivative": lambda x: x * (1 - x),
        "ACoshDerivative": lambda x: 1 / np.sqrt(x**2 - 1),
        "LogSigmoidDerivative": lambda x: 1 / (1 + np.exp(x)),
    },
    "PairwiseTransform": {
        **binary(Add=np.add, Subtract=np.subtract, Multiply=np.multiply, Divide=np.divide, Pow=np.power),
        **binary(FloorDiv=np.floor_divide, Mod=np.mod, FloorMod=np.mod, FMod=np.fmod, TruncateMod=np.fmod),
        **binary(Remainder=ieee_remainder, MaxPairwise=np.maximum, MinPairwise=np.minimum),
        **binary(LogicalAnd=np.logical_and, LogicalOr=np.logical_or, LogicalXor=np.logical_xor),
        **dict.fromkeys(["SafeDivide", "DivideNoNan"], lambda x, y: np.where(y == 0, 0, x / y)),
        **dict.fromkeys(["CopyPws", "Copy2"], lambda y: y),
        "ReverseSubtract": lambda x, y: y - x,
        "ReverseDivide": lambda x, y: y / x,
        "ReverseMod": lambda x, y: np.fmod(y, x),
        "TruncateDiv": lambda x, y: np.trunc(x / y),
        "PowDerivative": lambda x, y: np.where(y == 0, 0, y * x ** (y - 1)),
        "SquaredSubtract": lambda x, y: (x - y) ** 2,
        "Atan2": lambda x, y: np.arctan2(y, x),
        "Axpy": lambda x, y, a: a * x + y,
        "AMaxPairwise": lambda x, y: np.where(x**2 > y**2, x, y),
        "AMinPairwise": lambda x, y: np.where(x**2 < y**2, x, y),
        "ReplaceNans": lambda x, y: np.where(np.isnan(x), y, x),
        "CompareAndReplace": lambda x, y, a, holds: np.where(holds(x, a), y, x),
        "CompareAndSet": lambda x, y, a, holds: np.where(holds(y, a), y, x),
        "LogicalNot": lambda x, y: (x == 0) | (y == 0),
        "RelativeError": relative_error,
        "BinaryRelativeError": lambda x, y, a: relative_error(x, y) > a,
        "BinaryMinimumAbsoluteRelativeError": lambda x, y, a, b: (
            (relative_error(x, y) > a) & (abs(x - y) >= b)
        ),
        "IGamma": lambda x, y: gamma_ratios(x, y)[0],
        "IGammac": lambda x, y: gamma_ratios(x, y)[1],
        "Xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
        "Xlog1py": lambda x, y: np.where(x == 0, 0, x * np.log1p(y)),
        "Xdivy": lambda x, y: np.where(x == 0, 0, x / y),
        "LogPoissonLoss": lambda x, y: np.exp(y) - x * y,
        "LogPoissonLossFull": lambda x, y: (
            np.exp(y) - x * y + np.log(np.sqrt(2 * np.pi * x) * (x / np.e) ** x)
        ),
    },
    "PairwiseBool": {
        **binary(EqualTo=np.equal, NotEqualTo=np.not_equal, Not=np.not_equal),
        **binary(LessThan=np.less, LessThanOrEqual=np.less_equal),
        **binary(GreaterThan=np.greater, GreaterThanOrEqual=np.greater_equal),
        **binary(And=np.logical_and, Or=np.logical_or, Xor=np.logical_xor),
        "Epsilon": lambda x, y, eps: abs(x - y) <= eps,
        "MatchCondition": lambda x, y, holds: holds(x, y),
    },
    "PairwiseInt": {
        **binary(IntAnd=np.bitwise_and, IntOr=np.bitwise_or, IntXor=np.bitwise_xor),
        **binary(ShiftLeft=np.left_shift, ShiftRight=np.right_shift),
        "CyclicShiftLeft": lambda x, y, bits: rotate_left(x, y, bits),
        "CyclicShiftRight": lambda x, y, bits: rotate_left(x, bits - y, bits),
    },
    "Scalar": {
        **dict.fromkeys(["Step", "RELUDerivative"], lambda x, a: np.heaviside(x - a, 0)),
        "RELU": lambda x, a: np.where(x < a, a, x),
        "RELU6": lambda x, a: np.minimum(np.maximum(x, a), 6),
        "LeakyRELU": lambda x, a: np.where(x < 0, a * x, x),
        "LeakyRELUDerivative": lambda x, a: np.where(x > 0, 1, a),
        "ELU": elu,
        "ELUDerivative": lambda x, a: np.where(x > 0, 1, a * np.exp(x)),
        "LstmClip": lambda x, a: np.clip(x, -a, a),
        "LogX": lambda x, a: np.log2(x) / np.log2(a),
        "ReversePow": lambda x, a: a**x,
        "SquaredReverseSubtract": lambda x, a: (a - x) ** 2,
        "SXELogitsSmoother": lambda x, a: (1 - a) * x + a * 0.5,
    },
    "ReduceSame": {
        **unary(Sum=np.sum, Prod=np.prod, Max=np.max, Min=np.min),
        **unary(ASum=lambda x: abs(x).sum(), AMax=lambda x: abs(x).max(), AMin=lambda x: abs(x).min()),
    },
    "ReduceFloat": {
        **unary(Mean=np.mean, Norm2=np.linalg.norm, NormFrobenius=np.linalg.norm, Entropy=entropy),
        "AMean": lambda x: abs(x).mean(),
        "Norm1": lambda x: abs(x).sum(),
        "NormP": lambda x, a: (abs(x) ** a).sum() ** (1 / a),
        "NormMax": lambda x: abs(x).max(),
        "SquaredNorm": lambda x: x @ x,
        "LogEntropy": lambda x: np.log(entropy(x)),
        "ShannonEntropy": lambda x: entropy(x, np.log2),
    },
    "ReduceBool": {
        **{name: lambda x, f=f: f(x).any() for name, f in TESTS.items()},
        **unary(Any=np.any, All=np.all, IsFinite=lambda x: np.isfinite(x).all()),
    },
    "ReduceLong": {
        "CountNonZero": lambda x: np.sum(x != 0),
        "CountZero": lambda x: np.sum(x == 0),
        "MatchCondition": lambda x, a, holds: np.sum(holds(x, a)),
    },
    "SummaryStats": {
        "SummaryStatsVariance": lambda x: x.var(ddof=1),
        "SummaryStatsStandardDeviation": lambda x: x.std(ddof=1),
    },
    "Reduce3": {
        **binary(Dot=np.dot, CosineSimilarity=cosine, EuclideanDistance=math.dist),
        "ManhattanDistance": lambda x, y: abs(x - y).sum(),
        "CosineDistance": lambda x, y: 1 - cosine(x, y),
        "JaccardDistance": lambda x, y: (
            1 - np.minimum(x, y).sum() / np.maximum(x, y).sum() if (x != y).any() else 0.0
        ),
        "SimpleHammingDistance": lambda x, y: np.mean(x != y),
        "EqualsWithEps": lambda x, y, eps: np.sum(abs(x - y) > eps, dtype=float),
    },
    "IndexReduce": {
        **unary(IndexMax=np.argmax, IndexMin=np.argmin),
        **unary(IndexAbsoluteMax=lambda x: abs(x).argmax(), IndexAbsoluteMin=lambda x: abs(x).argmin()),
        "FirstIndex": lambda x, a, holds: min(np.flatnonzero(holds(x, a)), default=-1),
        "LastIndex": lambda x, a, holds: max(np.flatnonzero(holds(x, a)), default=-1),
    },
}


def run_lengths(x):
    starts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
    return x[starts], np.diff(starts, append=len(x))


CCV = {
    "Elementwise": {
        **unary(EWABS=abs, EWSQRT=np.sqrt, EWEXP=np.exp, EWLOG=np.log, EWSIN=np.sin, EWCOS=np.cos),
        **unary(SIGMOID=sigmoid, EWSOFTPLUS=softplus, RELU=lambda x: np.maximum(x, 0)),
        **binary(EWSUM=np.add, EWPROD=np.multiply, EWDIV=np.divide, MAX=np.maximum, MIN=np.minimum),
        "EWPOW": lambda x, a: x**a,
        "ADD": lambda x, y, a, b: a * x + b * y,
        "MUL": lambda x, y, a: a * x * y,
        "SCALAR_MUL": lambda x, a: a * x,
        "CLAMP": lambda x, a, b: np.clip(x, a, b),
        "LEAKY_RELU": lambda x, a: np.where(x < 0, a * x, x),
        "TANH": lambda x, a: a * np.tanh(x / a),
        "SWISH": swish,
        "GELU": lambda x: x * erfc(-x / math.sqrt(2)) / 2,
        "SIGNED_SQRT": lambda x, a: np.where(x < 0, -1, 1) * np.sqrt(np.clip(abs(x), a, None)),
        "MASKED_FILL": lambda x, y, a, b: np.where(y == a, b, x),
        "FILL_IF_LESS_THAN": lambda x, y, z, a: np.where(y < z, a, x),
    },
    "Reductions and order": {
        **unary(REDUCE_SUM=np.sum, REDUCE_MEAN=np.mean, REDUCE_MAX=np.max, REDUCE_MIN=np.min),
        **unary(REDUCE_NORM2=np.linalg.norm, ARGMAX=np.argmax, ARGMIN=np.argmin),
        "REDUCE_LOGSUMEXP": lambda x, a: np.logaddexp.reduce(a * x),
        "REDUCE_ISNAN": lambda x: np.isnan(x).any(),
        "SORT": lambda x: (np.sort(x), np.argsort(x, kind="stable")),
        "PARTITION": lambda x, k: (np.sort(x)[:k], np.argsort(x, kind="stable")[:k]),
        "HISTOGRAM": lambda x, k, a, b: np.histogram(x, k, (a, b))[0],
        "UNIQUE_CONSECUTIVE": run_lengths,
    },
    "Layers": {
        "GEMM": lambda x, y, z: x @ y + z,
        "SEGMENTED_GEMM": lambda x, y, indices, counts: np.einsum("ri,rio->ro", x, y[indices.repeat(counts)]),
        "CONVOLUTION": lambda x, y: np.einsum(
            "nchwij,ocij->nohw", np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3)), y[..., :2, :2]
        ),
        "CONVOLUTION_TRANSPOSE": lambda x, y: np.einsum(
            "ngchw,gcoij->ngohiwj", x.reshape(4, 2, 2, 4, 4), y.reshape(2, 2, 4, 4, 4)
        ).reshape(4, 8, 16, 16),
        "CMUL": lambda x, y: (x.view(complex) * y.view(complex)).view(float),
        "WALSH_HADAMARD_TRANSFORM": lambda x, a: a * x @ np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]),
        "SWISH_MUL": lambda x, y: x * y * sigmoid(y),
        "SOFTMAX": softmax,
        "RMSNORM": lambda x, y, a: x / np.sqrt(np.mean(x * x, -1, keepdims=True) + a) * y,
        "LAYER_NORM": lambda x, y, z, a: standardised(x, -1, a) * y + z,
        "GROUP_NORM": lambda x, a: standardised(x.reshape(len(x), 2, -1), -1, a).reshape(x.shape),
        "BATCH_NORM": lambda x, a: standardised(x, (0, 2, 3), a),
        "SCALED_DOT_PRODUCT_ATTENTION": lambda x, y, z, a: np.einsum(
            "bhij,bjhd->bihd", softmax(a * np.einsum("bihd,bjhd->bhij", x, y)), z
        ),
        "MAX_POOL": lambda x: x.reshape(4, 4, 2, 2, 2, 2).max((3, 5)),
        "AVERAGE_POOL": lambda x: x.reshape(4, 4, 2, 2, 2, 2).mean((3, 5)),
        "UPSAMPLE": lambda x: x.repeat(2, 2).repeat(2, 3),
        "GRID_SAMPLE": lambda x, y: np.einsum(
            "nchw,nijh,nijw->ncij", x, tent(1.5 * (y[..., 1] + 1)), tent(1.5 * (y[..., 0] + 1))
        ),
        "ROI_ALIGN": lambda x, y, k: roi_align(x[0], k * y[0, 0] - 0.5),
        "NMS": lambda x, y, a: nms(y[0, 0], x[0, 0, 0], a),
        "MSE": lambda x, y: np.mean((x - y) ** 2, -1),
        "SMOOTH_L1": lambda x, y, a: np.where(abs(x - y) < a, (x - y) ** 2 / (2 * a), abs(x - y) - a / 2).sum(
            -1
        ),
        "BINARY_CROSSENTROPY": lambda x, y: binary_entropy(x, y),
        "SIGMOID_BINARY_CROSSENTROPY": lambda x, y: binary_entropy(sigmoid(x), y),
        "SOFTMAX_CROSSENTROPY": lambda x, y: np.sum(y * (np.log(np.exp(x).sum(1, keepdims=True)) - x), 1),
        "CATEGORICAL_CROSSENTROPY": lambda x, y: -np.sum(y * np.log(x), 1),
        "SGD": lambda x, y, z, a: (x - a * (z / 2 + y), z / 2 + y),
        "RMSPROP": lambda x, y, z, a, b: (x - a * y / (np.sqrt((z + y * y) / 2) + b), (z + y * y) / 2),
        "ADAM": lambda x, y, z, a, k: x - a * adam_direction(y, z, k),
        "ADAMW": lambda x, y, z, a, k: x - a * (adam_direction(y, z, k) + 0.01 * x),
        "LAMB": lambda x, y, z, a, k: x - a * np.linalg.norm(x) * unit(adam_direction(y, z, k)),
    },
    "Moving data": {
        "SET": lambda x, a: np.full_like(x, a),
        "DATA_TRANSFER": lambda x: x,
        "DATATYPE_CONVERSION": lambda x, dtype: x.astype(dtype),
        "TRANSPOSE": lambda x: np.swapaxes(x, 1, 2),
        "FORMAT_TRANSFORM": lambda x: np.einsum("nhwc->nchw", x),
        "ROTATE_HALF": lambda x: np.roll(x, x.shape[-1] // 2, axis=-1),
        "PAD": lambda x: x[..., [0, *range(x.shape[-1]), -1, -1]],
        "INDEX_SELECT": lambda x, indices: x[indices],
        "SCATTER_ADD": scatter_rows,
    },
    # Of one rank. tests/distributed has several.
    "Collectives": dict.fromkeys(
        ["COMM_ALLREDUCE", "COMM_REDUCE", "COMM_BROADCAST", "COMM_ALL_TO_ALL"], lambda x: x
    ),
    "Random": {
        "RANDOM_UNIFORM": lambda x, a, b, rng: rng.uniform(a, b, x.shape),
        "RANDOM_NORMAL": lambda x, a, b, rng: rng.normal(b, a, x.shape),
        "DROPOUT": lambda x, a, rng: x * rng.binomial(1, 1 - a, x.shape) / (1 - a),
        "GUMBEL_ARGMAX": lambda x, a, rng: np.argmax(x + rng.gumbel(0, a, x.shape), axis=-1),
    },
}
