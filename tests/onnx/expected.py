"""What the run must come to: the counts, and the cases that must not pass."""

from dataclasses import dataclass

TOTAL = 2228
PASSING = 1747


@dataclass(frozen=True)
class Difference:
    reason: str
    symptom: str  # a pattern for the message, so that the case cannot fail in some other way
    cases: tuple[str, ...]


# Shapes and types are compared first, so with this message they are right.
OTHER_VALUES = "Not equal to tolerance"

ON_PURPOSE = (
    Difference(
        "We refuse the maximum or minimum of nothing, as the Array API allows; ONNX gives an infinity",
        "have no element to choose",
        ("reduce_max_empty_set", "reduce_min_empty_set", "reduce_log_sum_exp_empty_set_expanded_ver29"),
    ),
    Difference(
        "The expected values come from NumPy's random stream; ours is counter-based",
        OTHER_VALUES,
        (
            *(f"bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")),
            *(f"training_dropout{ratio}{mask}" for ratio in ("", "_default") for mask in ("", "_mask")),
        ),
    ),
    Difference(
        "We refuse to cut more than an axis has, as PyTorch does; ONNX cuts on into the other end's padding",
        "which cut more than shape",
        ("constant_pad_negative_pads",),
    ),
    Difference(
        "What a last window overhangs is no padding to us, as in PyTorch; the case counts it as zeros",
        OTHER_VALUES,
        ("averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",),
    ),
    Difference(
        "The expected values round every step of a softmax to float16; ours rounds once",
        "Mismatched elements: 2 / 192",
        ("attention_4d_causal_fp16_expanded",),
    ),
)

# test_nodes.py shows that ONNX's own evaluator fails each of these.
UNPASSABLE = Difference(
    "The model takes log(1 + tiny), which rounds to 0, but the case expects log1p(tiny)",
    OTHER_VALUES,
    tuple(
        f"logsoftmax_small_log_probability_float{bits}_axis_{axis}_expanded{version}"
        for bits in (16, 32, 64)
        for axis in (-1, 0, 1)
        for version in ("", "_ver18")
    ),
)

DIFFERENCES = (*ON_PURPOSE, UNPASSABLE)
