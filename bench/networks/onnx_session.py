"""Runs an ONNX model. Unlike in_onnx.py, it loads none of the tools that write one."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ..rows import THREADS
from .data import Inputs


def load(model: Path | bytes, requests: Sequence[Inputs], threads: int = THREADS) -> Callable[..., Any]:
    """The session knows the extents in advance if there is only one request."""
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    if len(requests) == 1:
        batch, *_, last = requests[0][0].shape
        for name, extent in (("batch", batch), ("length", last), ("side", last)):
            options.add_free_dimension_override_by_name(name, extent)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]
