"""ONNX's node cases: which of them can run, and how one is judged."""

import warnings

import numpy as np
import operators  # noqa: F401 (it fills the table of mappings)
from exchange import TYPES, as_array, to_array, to_tensor
from graph import is_mapped, opsets_of, run_model
from onnx import AttributeProto, TensorProto
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the cases overflow on purpose as they are generated
    CASES = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}


class Mismatch(AssertionError):
    """The case ran, and its outputs are not ONNX's."""


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from nodes_of(attribute.g)


def types_of(case):
    """Those of its inputs, outputs and casts: our name for one that we have, and else ONNX's."""
    graph = case.model.graph
    names, codes = set(), set()
    for value in (*graph.input, *graph.output):
        kind = value.type.WhichOneof("value")
        if kind == "tensor_type":
            codes.add(value.type.tensor_type.elem_type)
        else:
            names.add(kind.removesuffix("_type"))
    for node in nodes_of(graph):
        codes |= {each.i for each in node.attribute if (node.op_type, each.name) == ("Cast", "to")}
    return names | {TYPES.get(code) or TensorProto.DataType.Name(code).lower() for code in codes}


def obstacle(case):
    """Why the case cannot run, or None. It looks only at the model, so no failure can become a skip."""
    if lacking := types_of(case) - set(TYPES.values()):
        return f"no type {', '.join(sorted(lacking))}"
    opsets = opsets_of(case.model)
    if unmapped := {node.op_type for node in nodes_of(case.model.graph) if not is_mapped(node, opsets)}:
        return f"no mapping for {', '.join(sorted(unmapped))}"
    return None


def compare(case, wanted, got):
    try:
        # ONNX's own test of counts, shapes, types and values.
        Runner.assert_similar_outputs(wanted, got, rtol=case.rtol, atol=case.atol)
        # Its tolerance would let a large integer be off by one.
        for right, ours in zip(wanted, got, strict=True):
            if right.dtype.kind in "biu":
                np.testing.assert_array_equal(ours, right)
    except AssertionError as error:
        raise Mismatch(str(error)) from None


def check(case):
    assert case.data_sets
    for inputs, outputs in case.data_sets:
        results = run_model(case.model, [to_tensor(each) for each in inputs])
        compare(case, [as_array(each) for each in outputs], [to_array(each) for each in results])
