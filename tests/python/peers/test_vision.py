"""resize, grid_sample, adaptive_average_pool, roi_align and nms against PyTorch and ONNX's reference."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

import tensorops
from tensorops import ops


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


def assert_like_torch(op, peer, inputs, **attributes):
    leaves = [each.clone().requires_grad_() for each in inputs]
    expected = peer(*leaves)
    np.testing.assert_allclose(op(*inputs, **attributes), expected.detach(), rtol=0, atol=1e-11)
    g = normal(*expected.shape)
    found = op.backward(grads=[g], inputs=inputs, **attributes)
    for ours, theirs in zip(found[: len(inputs)], torch.autograd.grad(expected, leaves, g), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-11)


def in_onnx(op, inputs, **attributes):
    onnx = pytest.importorskip("onnx")
    reference = pytest.importorskip("onnx.reference")
    given = {f"x{i}": np.asarray(each) for i, each in enumerate(inputs) if each is not None}
    names = ["" if each is None else f"x{i}" for i, each in enumerate(inputs)]
    node = onnx.helper.make_node(op, names, ["y"], **attributes)
    return reference.ReferenceEvaluator(node).run(None, given)[0]


ANTIALIASED = {"antialias": True, "exclude_outside": True}
# PyTorch's arguments, and ours for the same result. docs/vision.md has this table.
INTERPOLATIONS = [
    ({"mode": "nearest"}, {"coordinates": "asymmetric", "rounding": "floor"}),
    ({"mode": "nearest-exact"}, {"rounding": "round_prefer_ceil"}),
    ({"mode": "bilinear"}, {"mode": "linear"}),
    ({"mode": "bicubic"}, {"mode": "cubic"}),
    ({"mode": "bilinear", "align_corners": True}, {"mode": "linear", "coordinates": "align_corners"}),
    ({"mode": "bicubic", "align_corners": True}, {"mode": "cubic", "coordinates": "align_corners"}),
    ({"mode": "bilinear", "antialias": True}, {"mode": "linear", **ANTIALIASED}),
    ({"mode": "bicubic", "antialias": True}, {"mode": "cubic", "cubic_a": -0.5, **ANTIALIASED}),
]


@pytest.mark.parametrize(("theirs", "ours"), INTERPOLATIONS)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_resize_is_interpolate(theirs, ours, layout):
    x = normal(2, 3, 23, 17).contiguous(memory_format=layout)
    for size in [(8, 41), (37, 3)]:
        assert_like_torch(
            ops.resize, lambda x, size=size: functional.interpolate(x, size, **theirs), [x], size=size, **ours
        )
    scales = (1.25, 0.625)
    expected = functional.interpolate(x, scale_factor=scales, **theirs)
    np.testing.assert_allclose(ops.resize(x, scales=scales, **ours), expected, rtol=0, atol=1e-11)


COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    *({"rounding": each} for each in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    *(
        {"mode": mode, "antialias": antialias, "exclude_outside": excludes}
        for mode, antialias, excludes in itertools.product(["linear", "cubic"], [0, 1], [0, 1])
    ),
]
ONNX_NAMES = {
    "rounding": "nearest_mode",
    "coordinates": "coordinate_transformation_mode",
    "extrapolation": "extrapolation_value",
    "aspect": "keep_aspect_ratio_policy",
}


def assert_resizes_like_onnx(x, roi=None, scales=None, size=None, **attributes):
    expected = in_onnx(
        "Resize", [x, roi, scales, size], **{ONNX_NAMES.get(k, k): v for k, v in attributes.items()}
    )
    found = np.asarray(ops.resize(x, roi=roi, scales=scales, size=size, **attributes))
    assert found.dtype == expected.dtype
    # The reference keeps the cubic's coefficient in float32.
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("filtering", FILTERS)
def test_resize_is_onnxs(filtering):
    x = normal(2, 8, 10, 3).numpy()
    for coordinates in COORDINATES:
        attributes = filtering | {"coordinates": coordinates, "axes": [2, 1]}
        assert_resizes_like_onnx(x, size=[1, 16], **attributes)
        assert_resizes_like_onnx(x, scales=np.float32([0.65, 1.7]), **attributes)
    for aspect in ["not_larger", "not_smaller"]:
        assert_resizes_like_onnx(x, size=[4, 20], axes=[1, 2], aspect=aspect, **filtering)
    crop = {"coordinates": "tf_crop_and_resize", "extrapolation": 2.5, "axes": [1, 2]}
    assert_resizes_like_onnx(x, [-0.2, 0.9, 0.7, 0.1], size=[11, 6], **crop, **filtering)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_rounds_ties_to_even_and_saturates(mode):
    x = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 6, 255]), (1, 3, 20, 20))
    assert_resizes_like_onnx(x, size=[40, 10], axes=[2, 3], mode=mode)


@pytest.mark.parametrize("size", [(1,), (5,), (1, 1), (4, 15), (2, 3, 4)])
def test_adaptive_average_pool(size):
    peer = getattr(functional, f"adaptive_avg_pool{len(size)}d")
    x = normal(2, 5, *[13, 9, 6][: len(size)])
    assert_like_torch(ops.adaptive_average_pool, lambda x: peer(x, size), [x], size=size)


@pytest.mark.parametrize(
    ("mode", "rank"), [("linear", 2), ("nearest", 2), ("cubic", 2), ("linear", 3), ("nearest", 3)]
)
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample(mode, rank, padding, align_corners):
    def peer(x, grid):
        return functional.grid_sample(
            x, grid, mode if mode == "nearest" else f"bi{mode}", padding, align_corners
        )

    inputs = [normal(2, 9, *[5, 7, 4][:rank]), normal(2, *[9, 8, 2][:rank], rank)]
    assert_like_torch(ops.grid_sample, peer, inputs, mode=mode, padding=padding, align_corners=align_corners)


BOXES = np.array(
    [[1.3, 0.6, 14.2, 9.9], [-5.1, -3.3, 6.4, 30.2], [4.1, 4.2, 4.6, 4.9], [11.7, 2.2, 3.1, 8.3]]
)
IMAGES = np.array([1, 0, 1, 0])


@pytest.mark.parametrize(("mode", "theirs"), [("average", "avg"), ("max_term", "max")])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_is_onnxs(mode, theirs, aligned, ratio):
    x, shared = normal(2, 2, 7, 9).numpy(), {"spatial_scale": 0.5, "sampling_ratio": ratio}
    expected = in_onnx(
        "RoiAlign",
        [x, BOXES, IMAGES],
        mode=theirs,
        output_height=2,
        output_width=3,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        **shared,
    )
    for boxes in [(BOXES, IMAGES), (np.column_stack([IMAGES, BOXES]),)]:
        found = ops.roi_align(x, *boxes, size=(2, 3), mode=mode, aligned=aligned, **shared)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("mode", "pool"), [("average", functional.avg_pool2d), ("max", functional.max_pool2d)]
)
def test_roi_align_pools_a_grid_of_samples(mode, pool):
    x, box = normal(1, 3, 12, 16), BOXES[:1]
    steps = (torch.arange(12, dtype=torch.float64) + 0.5) / 12
    columns, rows = (
        2 * (box[0, n] + steps * (box[0, n + 2] - box[0, n])) / x.shape[3 - n] - 1 for n in (0, 1)
    )
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)[None]
    leaf, g = x.clone().requires_grad_(), normal(1, 3, 4, 4)
    expected = pool(functional.grid_sample(leaf, grid, align_corners=False), 3)
    attributes = {"size": 4, "sampling_ratio": 3, "aligned": True, "mode": mode}
    np.testing.assert_allclose(ops.roi_align(x, box, **attributes), expected.detach(), atol=1e-11)
    found = ops.roi_align.backward(grads=[g], inputs=[x, box], **attributes)[0]
    np.testing.assert_allclose(found, torch.autograd.grad(expected, leaf, g)[0], atol=1e-11)


@pytest.mark.parametrize("centred", [0, 1])
def test_nms_is_onnxs(centred):
    random = np.random.default_rng(1)
    boxes, scores = random.random((2, 60, 4), np.float32), random.random((2, 3, 60), np.float32).round(1)
    limits = [np.int64([9]), np.float32([0.3]), np.float32([0.2])]
    expected = in_onnx("NonMaxSuppression", [boxes, scores, *limits], center_point_box=centred)
    found = ops.nms(boxes, scores, limit=9, iou_threshold=0.3, score_threshold=0.2, centred=centred)
    np.testing.assert_array_equal(found, expected)


def test_nms_keeps_classes_apart():
    boxes, scores = np.float32([[0, 0, 2, 2]] * 4), np.float32([1, 4, 3, 2])
    assert ops.nms(boxes, scores).tolist() == [1]
    assert ops.nms(boxes, scores, np.int64([5, 7, 7, 5])).tolist() == [1, 3]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pool_indices(dtype, rank):
    x = normal(2, 3, *[9, 8, 7][:rank]).round().to(dtype)
    expected = getattr(functional, f"max_pool{rank}d")(x, 3, 2, 1, return_indices=True)
    for ours, theirs in zip(
        ops.max_pool(x, kernel=3, stride=2, padding=1, want="indices"), expected, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("batch", [(), (2,)])
def test_conv_keeps_the_size(batch):
    inputs = [normal(*batch, 3, 7, 8), normal(5, 3, 4, 3), normal(5)]
    attributes = {"dilation": (1, 2)}
    assert_like_torch(
        ops.conv,
        lambda *given: functional.conv2d(*given, padding="same", **attributes),
        inputs,
        auto_pad="same",
        **attributes,
    )


def test_a_plan_does_not_take_an_unbatched_convs_rows_for_its_channels():
    weight, mean = normal(6, 6, 3, 3).float(), normal(6).float()

    def layers(x):
        y = ops.batch_norm(ops.conv(x, weight, auto_pad="same"), None, None, mean, ops.exp(mean))
        return ops.relu(ops.conv(ops.relu(y), weight, auto_pad="same"))

    x = tensorops.from_dlpack(normal(6, 6, 9).float())
    np.testing.assert_array_equal(tensorops.compile(layers)(x), layers(x))
