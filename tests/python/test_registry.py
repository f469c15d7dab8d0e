"""The ops, their docstrings and their stubs are the registry's."""

import ast
import functools
import inspect
import pickle
import pydoc
import re

import pytest
from support import PACKAGE, SOURCE, floats, refused, script, type_check

import tensorops
from tensorops import _native, _registry, _stubs, ops

HEADER = (SOURCE / "include/tensorops/tensorops.h").read_text()


def test_the_ops_are_those_of_the_reference_page():
    entry = (SOURCE / "docs/ops.md").read_text()
    indexed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| \[.*", entry, re.MULTILINE)))
    documented = re.findall(r"^\| `(\w+)\(", entry, re.MULTILINE)
    for path, name in re.findall(r"\]\((ops/\w+\.md)#(\w+)\)", entry):
        assert f"\n## {name}\n" in (SOURCE / "docs" / path).read_text()
        documented.append(name)
    assert tensorops.list_ops() == sorted(indexed) == sorted(documented) == ops.__all__


@pytest.mark.parametrize("name", tensorops.list_ops())
def test_an_op_describes_itself(name):
    op, info = getattr(ops, name), tensorops.describe_op(name)
    assert op.__name__ == info.name == name
    doc = " ".join(op.__doc__.split())
    for part in (info, *info.inputs, *info.outputs, *info.attributes):
        # Lines may break at hyphens.
        assert part.doc.replace(" ", "") in doc.replace(" ", "")
    attributes = [each.name for each in info.attributes]
    options = ["out", "want", "backend", "order", "stream"]
    assert (
        list(inspect.signature(op).parameters) == [each.name for each in info.inputs] + attributes + options
    )
    backward = [*attributes, "grads", "inputs", "outputs", "accumulate", *options]
    assert list(inspect.signature(op.backward).parameters) == backward
    assert ("no derivative" in op.backward.__doc__) != info.differentiable


def test_help():
    forward = pydoc.render_doc(ops.knn, renderer=pydoc.plaintext)
    assert "knn(queries, base, mask=None, *, k, metric='euclidean'," in " ".join(forward.split()).replace(
        "( ", "("
    )
    assert "k: The number of neighbours." in forward
    backward = pydoc.render_doc(ops.knn.backward, renderer=pydoc.plaintext)
    assert (
        "queries: needs the gradient of distances, input queries, input base, output indices, the" in backward
    )


def test_signatures_and_help_of_each_kind_of_op():
    assert str(inspect.signature(ops.concat)).startswith("(*parts, axis=0,")
    assert str(inspect.signature(ops.arange)).startswith("(start, stop=None, step=None, *, dtype=None,")
    assert str(inspect.signature(ops.topk)).startswith("(x, *, k, axis=-1, largest=True,")
    assert "parts (by position, or as one list)" in ops.concat.__doc__
    assert "`out` is refused" in ops.nonzero.__doc__ and "`out` is refused" not in ops.take.__doc__
    assert "float8 storage types" in ops.copy.__doc__ and "float8" not in ops.add.__doc__


def test_an_op_passes_for_a_function():
    assert repr(ops.add.backward) == "<tensorops.ops.add.backward>"
    assert pickle.loads(pickle.dumps(ops.add)) is ops.add
    assert pickle.loads(pickle.dumps(ops.add.backward)) is ops.add.backward
    assert "backward" in dir(ops.add)
    assert functools.wraps(ops.add)(lambda: None).__doc__ == ops.add.__doc__

    class Holder:
        op = ops.negative

    assert Holder().op(floats(1)).tolist() == [-1]


def test_an_unknown_op_suggests_the_nearest():
    with refused("NOT_FOUND", "'cdist'"):
        ops.cdisk  # noqa: B018
    with refused("NOT_FOUND", "'cdist'"):
        tensorops.describe_op("cdisk")
    assert not hasattr(ops, "cdisk")


def test_backends_and_plugins_are_data():
    backends = tensorops.list_backends()
    assert [each.device_type for each in backends if each.origin == "built-in"] == ["cpu"]
    loaded = {each.path for each in tensorops.list_plugins() if each.loaded}
    assert loaded == {each.origin for each in backends} - {"built-in"}


def test_constants_are_the_headers():
    def constants(prefix):
        return {name: int(value) for name, value in re.findall(rf"{prefix}(\w+) = (\d+)", HEADER)}

    assert {each.name: each for each in tensorops.ErrorCode} == constants("TOPS_ERROR_")
    assert {name.upper(): i for i, name in enumerate(_registry.ATTRIBUTE_TYPES)} == constants("TOPS_ATTR_")


def test_the_wheel_has_the_librarys_version():
    assert f'\nversion = "{tensorops.__version__}"\n' in (SOURCE / "pyproject.toml").read_text()


def test_the_extension_includes_only_public_headers():
    folder = SOURCE / "python/src"
    headers = re.findall(r'#include ["<](.*)[">]', "".join(each.read_text() for each in folder.iterdir()))
    assert "tensorops/tensorops.h" in headers
    assert [each for each in headers if ".." in each or (SOURCE / "src" / each).exists()] == []


def test_numpy_and_pytorch_are_optional():
    output = script("""
        import array, sys
        from tensorops import ops
        print(ops.add(array.array("f", [1, 2]), 1), {"numpy", "torch"} & set(sys.modules))
    """)
    assert output == "Tensor([2.0, 3.0], dtype='float32') set()"


def test_the_built_stub_is_the_registrys():
    assert (PACKAGE / "ops.pyi").read_text() == _stubs.stub()


def test_the_extensions_stub_names_what_it_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(node):
        found = {each.name: each for each in node.body if isinstance(each, ast.ClassDef | ast.FunctionDef)}
        return found | {each.target.id: each for each in node.body if isinstance(each, ast.AnnAssign)}

    module = declared(ast.parse((PACKAGE / "_native.pyi").read_text()))
    assert public(module) == public(dir(_native))
    for name in (
        "Tensor",
        "Stream",
        "GgufFile",
        "NpzFile",
        "SafetensorsFile",
        "Invocation",
        "HeldTape",
        "RecordingCache",
        "Substitution",
        "Trace",
    ):
        assert public(declared(module[name])) == public(dir(getattr(_native, name)))


def test_the_stubs_type_check_a_program(tmp_path):
    program = """
        import numpy as np
        from numpy.typing import NDArray
        from typing_extensions import assert_type

        import tensorops
        from tensorops import Tensor, from_dlpack, ops

        x: NDArray[np.float32] = np.zeros((3, 2), np.float32)
        assert_type(ops.cdist(x, from_dlpack(x).T, metric="dot"), Tensor)
        assert_type(ops.knn(x, x, k=1), tuple[Tensor, Tensor])
        assert_type(ops.add(x, 1.5, out=x), NDArray[np.float32])
        dx, dy = ops.add.backward(grads=[x], inputs=[x, None])
        np.from_dlpack(ops.abs(x))
        assert_type(ops.concat([x, ops.max(x)], axis=1), Tensor)
        assert_type(ops.concat(x, x, out=x), NDArray[np.float32])
        assert_type(ops.random_normal(shape=(2, 3), std=2, seed=1), Tensor)
        assert_type(ops.arange(1, 2, 0.5), Tensor)
        assert_type(ops.topk(x, k=1, largest=False), tuple[Tensor, Tensor])
        dropped, mask = ops.dropout(x, seed=1, want="mask")

        fast = tensorops.compile(lambda a: ops.abs(a))
        assert_type(fast(x, out=x), Tensor)
        assert_type(fast.plan(x).peak_bytes, int)
        value, gradient = tensorops.value_and_grad(argnums=(0, 1))(fast)(x, x)

        tensorops.grad(fast, "x")  # type: ignore[arg-type]
        ops.nonzero(x, out=x)  # type: ignore[call-overload]
        ops.tile(x)  # type: ignore[call-overload]
        ops.cdist(x, x, metric="euclid")  # type: ignore[call-overload]
        ops.knn(x, x)  # type: ignore[call-overload]
        ops.add(x, "one")  # type: ignore[call-overload]
    """
    assert type_check(program, tmp_path).startswith("Success")
