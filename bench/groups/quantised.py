"""Products with constant quantised weights, against ggml and ONNX Runtime's MatMulNBits."""

from functools import lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import torch

import tensorops
from tensorops import ops

from .. import ggml
from ..arrays import as_torch, random
from ..rows import THREADS, Case, Contender, Group, Row, Size, Work

GGUF = ("q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "mxfp4")
# Of the root mean square of the result. Rounding normal activations to 8 bits costs about half of this.
TOLERANCE = 0.01


class Plain(NamedTuple):
    """Unsigned codes, as MatMulNBits takes them. Without zero points, the middle code is 0."""

    bits: int
    codes: torch.Tensor
    scales: torch.Tensor
    zero_points: torch.Tensor | None = None


def _pairs(codes: torch.Tensor) -> torch.Tensor:
    codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
    return codes[..., ::2] | codes[..., 1::2] << 4


def _as_plain(blocks: torch.Tensor, name: str) -> Plain:
    """The same weights as those of q8_0 or q4_0 blocks."""
    blocks = blocks.view(len(blocks), -1, 34 if name == "q8_0" else 18)
    scales, codes = blocks[..., :2].contiguous().view(torch.float16)[..., 0].float(), blocks[..., 2:]
    if name == "q8_0":
        return Plain(8, codes ^ 128, scales)
    return Plain(4, _pairs(torch.cat([codes & 15, codes >> 4], -1)), scales)


def _mat_mul_n_bits(x: torch.Tensor, plain: Plain) -> dict[str, Contender]:
    """With 8-bit activations, which is its fastest mode, and with its input and output bound."""
    onnx, onnxruntime = import_module("onnx"), import_module("onnxruntime")
    (rows, groups), width = plain.scales.shape, x.shape[1]
    weights = {"codes": plain.codes.reshape(rows, groups, -1), "scales": plain.scales}
    if plain.zero_points is not None:
        weights["zero_points"] = _pairs(plain.zero_points) if plain.bits == 4 else plain.zero_points
    attributes = {
        "K": width,
        "N": rows,
        "bits": plain.bits,
        "block_size": width // groups,
        "accuracy_level": 4,
    }
    node = onnx.helper.make_node("MatMulNBits", ["x", *weights], ["y"], domain="com.microsoft", **attributes)
    out = torch.empty(len(x), rows)
    ports = [
        [onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, t.shape)]
        for n, t in (("x", x), ("y", out))
    ]
    tensors = [
        onnx.numpy_helper.from_array(each.contiguous().numpy(), name) for name, each in weights.items()
    ]
    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "product", *ports, tensors), opset_imports=opsets, ir_version=10
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x.numpy())
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(out.numpy()))

    def run() -> torch.Tensor:
        session.run_with_iobinding(binding)
        return out

    return {"MatMulNBits": run}


@lru_cache(maxsize=1)
def _blocks(name: str, rows: int, width: int) -> torch.Tensor:
    return as_torch(ops.quantize(random("f32", rows, width), format=name))


def _case(x: torch.Tensor, blocks: torch.Tensor, peers: dict[str, Contender], **keywords: Any) -> Case:
    expected = x @ as_torch(ops.dequantize(blocks, **keywords)).T
    out = torch.empty_like(expected)
    operands = {k: v for k, v in keywords.items() if isinstance(v, torch.Tensor)}
    keywords |= {name: tensorops.constant(each) for name, each in operands.items()}
    ours = partial(
        ops.quantized_matmul,
        tensorops.from_dlpack(x),
        tensorops.constant(blocks),
        out=tensorops.from_dlpack(out),
        **keywords,
    )
    read = x.nbytes + blocks.nbytes + sum(each.nbytes for each in operands.values())
    return Case(
        ours,
        peers,
        lambda result: float((as_torch(result) - expected).norm() / expected.norm()) / TOLERANCE,
        Work(out.numel(), read, out.nbytes),
        [out],
        tolerance=TOLERANCE,
    )


def _gguf_case(name: str, shape: tuple[int, int, int], size: Size) -> Case:
    count, width, rows = size.fixed(shape[0], 19), size.fixed(shape[1], 768), size.scaled(shape[2], 77)
    x, blocks = random("f32", count, width), _blocks(name, rows, width)
    peers = ggml.contenders(x, blocks, name) if size.with_peers else {}
    if size.with_peers and name in {"q8_0", "q4_0"}:
        peers |= _mat_mul_n_bits(x, _as_plain(blocks, name))
    return _case(x, blocks, peers, format=name)


def _plain_case(bits: int, group: int, shape: tuple[int, int, int], size: Size) -> Case:
    count, width, rows = size.fixed(shape[0], 19), size.fixed(shape[1], 768), size.scaled(shape[2], 77)
    x, codes = random("f32", count, width), random("u8", rows, width * bits // 8)
    scales = torch.rand(rows, width // group) + 0.5
    zero_points = torch.randint(-2, 2, scales.shape).add(1 << (bits - 1)).to(torch.uint8)
    peers = _mat_mul_n_bits(x, Plain(bits, codes, scales, zero_points)) if size.with_peers else {}
    return _case(x, codes, peers, format=f"uint{bits}", scales=scales, zero_points=zero_points)


def _rows() -> list[Row]:
    """Each is named for x's rows, the width and the weights' rows."""
    square, small, large = (4096, 4096), (576, 1536), (4096, 32000)
    cases = [(name, partial(_gguf_case, name), square) for name in GGUF]
    cases += [(name, partial(_gguf_case, name), small) for name in ("q8_0", "q4_0")]
    cases += [
        (f"uint{b} by {g}", partial(_plain_case, b, g), square) for b, g in ((4, 32), (4, 128), (8, 128))
    ]
    rows = [(name, build, (count, *shape)) for name, build, shape in cases for count in (1, 8, 256)]
    rows += [(name, partial(_gguf_case, name), (1, *large)) for name in ("q8_0", "q4_0", "q4_k", "q6_k")]
    times = "\N{MULTIPLICATION SIGN}"
    return [
        Row(f"{name} {times.join(map(str, shape))}", partial(build, shape)) for name, build, shape in rows
    ]


GROUP = Group("Quantised products", _rows())
