"""The check can fail, and only the library can make it pass."""

import ast
import dataclasses
from pathlib import Path

import numpy as np
import pytest
import test_nodes
from cases import CASES, Mismatch, compare, nodes_of, obstacle
from exchange import NUMPY_TYPES, to_array, to_tensor
from expected import DIFFERENCES
from graph import MAPPINGS, Mapping

from tensorops import ops


def last_places(x):
    return ops.argmax(x, axis=-1, keepdims=True)


FAULTS = {
    "another op": ("add", "Add", ops.subtract),
    "twice the tolerance": ("exp", "Exp", lambda x: ops.multiply(ops.exp(x), 1.002)),
    "the type": ("argmax_keepdims_example", "ArgMax", lambda x, **_: ops.cast(last_places(x), dtype="int32")),
    "a shape that broadcasts": ("abs", "Abs", lambda x: ops.abs(x)[None]),
    "NaN": ("abs", "Abs", lambda x: ops.multiply(x, float("nan"))),
    "the second output": ("top_k", "TopK", lambda x, k, **_: (ops.topk(x, k=3)[0], ops.argsort(x)[:, :3])),
    "no saturation": ("cast_FLOAT_to_FLOAT8E5M2", "Cast", lambda x, **_: ops.cast(x, dtype="float8_e5m2")),
    "inside an expansion": ("softsign_expanded_ver18", "Abs", ops.negative),
}


@pytest.mark.parametrize(("name", "operator", "faulty"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_found(monkeypatch, name, operator, faulty):
    test_nodes.run(name)
    monkeypatch.setitem(MAPPINGS, operator, Mapping(faulty, since=1))
    with pytest.raises(Mismatch):
        test_nodes.run(name)


def test_integers_must_be_exact():
    with pytest.raises(Mismatch):
        compare(CASES["add"], [np.array([10**6])], [np.array([10**6 + 1])])


def test_a_difference_that_passes_fails(monkeypatch):
    monkeypatch.setitem(test_nodes.DIFFERING, "add", DIFFERENCES[0])
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        test_nodes.test_difference("add")


def test_a_difference_with_another_symptom_fails(monkeypatch):
    name = DIFFERENCES[0].cases[0]
    monkeypatch.setitem(test_nodes.DIFFERING, name, dataclasses.replace(DIFFERENCES[0], symptom="another"))
    with pytest.raises(AssertionError, match="another"):
        test_nodes.test_difference(name)


def test_a_lost_mapping_fails_the_count(monkeypatch):
    monkeypatch.delitem(MAPPINGS, "Erf")
    monkeypatch.setitem(test_nodes.OBSTACLES, "erf", obstacle(CASES["erf"]))
    with pytest.raises(AssertionError):
        test_nodes.test_counts()


def test_every_mapping_is_run():
    runnable = [CASES[name] for name, reason in test_nodes.OBSTACLES.items() if reason is None]
    assert {node.op_type for case in runnable for node in nodes_of(case.model.graph)} == MAPPINGS.keys()


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_exchange_keeps_every_bit(dtype):
    size = NUMPY_TYPES[dtype].itemsize
    array = np.arange(256**size, dtype=f"u{size}").view(NUMPY_TYPES[dtype])
    with test_nodes.built_types_only():
        x = to_tensor(array)
        assert x.dtype == dtype
        assert to_array(x).tobytes() == array.tobytes()


def test_the_operators_import_nothing_that_computes_on_arrays():
    allowed = {"exchange", "graph", "tensorops"}
    allowed |= {"functools", "importlib", "itertools", "math", "pkgutil"}
    for path in Path(__file__).with_name("operators").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                assert {alias.name for alias in node.names} <= allowed, path
            elif isinstance(node, ast.ImportFrom):
                assert node.level or node.module in allowed, path
                assert not {alias.name for alias in node.names} & {"as_array", "np", "to_array"}, path
