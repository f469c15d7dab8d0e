"""GGUF files. tests/model/test_gguf.py exchanges them with the format's own package."""

import pickle
import struct

import numpy as np
import pytest
from support import refused, type_check

from tensorops import Npz, load, load_gguf, ops, save_gguf

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
BLOCKS = np.arange(68, dtype=np.uint8).reshape(2, 34)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def test_the_bytes_are_the_formats(path):
    save_gguf(path, {"x": X[0].T}, {"k": [1, -2]})
    expected = struct.pack("<4sIQQ", b"GGUF", 3, 1, 1) + struct.pack("<Q1sIIQ2i", 1, b"k", 9, 5, 2, 1, -2)
    expected += struct.pack("<Q1sI2QIQ", 1, b"x", 2, 3, 4, 0, 0)
    assert path.read_bytes() == expected.ljust(128, b"\0") + X[0].T.tobytes().ljust(64, b"\0")


def test_the_mapping_tells_each_format(path):
    save_gguf(path, {"x": X, "blocks": BLOCKS}, formats={"blocks": "q8_0"})
    with load_gguf(path) as file:
        assert list(file.formats.items()) == [("x", None), ("blocks", "q8_0")]
        blocks = file["blocks"]
        copy = pickle.loads(pickle.dumps(file))
        with pytest.raises(KeyError, match="did you mean 'blocks'"):
            file["block"]
    assert blocks.is_constant
    assert blocks.tolist() == BLOCKS.tolist()
    assert ops.dequantize(blocks, format=file.formats["blocks"]).shape == (2, 32)
    with refused("ARGUMENT", "closed"):
        save_gguf(path, file)
    before = path.read_bytes()
    save_gguf(path, copy)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("value", "expected", "type_"),
    [
        (7, 7, "uint32"),
        (-7, -7, "int32"),
        (2**32, 2**32, "uint64"),
        (-(2**31) - 1, -(2**31) - 1, "int64"),
        (0.5, 0.5, "float32"),
        (True, True, "bool"),
        ("é\0", "é\0", "string"),
        (b"\xff", "\udcff", "string"),
        ((1, 2), [1, 2], "int32"),
        ([2**63], [2**63], "uint64"),
        ([1, 0.5], [1.0, 0.5], "float32"),
        ([], [], "string"),
        (["a", b"b", np.str_("c")], ["a", "b", "c"], "string"),
        (np.float64(0.1), 0.1, "float64"),
        (np.int16([3, 4]), [3, 4], "int16"),
        (np.uint8([[1], [2]]), [[1], [2]], ["uint8", "uint8"]),
        ([["a"], [[1.5]], np.int8([1])], [["a"], [[1.5]], [1]], ["string", ["float32"], "int8"]),
    ],
)
def test_metadata_gets_the_usual_type(path, value, expected, type_):
    save_gguf(path, {}, {"k": value})
    file = load_gguf(path)
    assert repr(file.metadata["k"]) == repr(expected)
    assert file.types == {"k": type_}


def test_a_loaded_file_brings_its_formats_and_types(path, tmp_path):
    metadata = {"z": 1, "none": [], "lists": [], "text": b"\xff", "general.alignment": 64}
    types = {"z": "int8", "none": "float64", "lists": []}
    save_gguf(path, {"x": X, "b": BLOCKS}, metadata, formats={"b": "q8_0"}, types=types)
    before = path.read_bytes()
    save_gguf(tmp_path / "m-00001-of-00002.gguf", load_gguf(path))
    file = load_gguf(tmp_path / "m-00001-of-00002.gguf")
    assert file.metadata["split.count"] == 2
    save_gguf(path, file)
    assert path.read_bytes() == before

    file.metadata["z"] = 2
    save_gguf(path, file)
    assert load_gguf(path).metadata["z"] == 2
    assert load_gguf(path).types.items() >= types.items()


@pytest.mark.parametrize(
    ("value", "type_", "cause"),
    [
        (None, None, "all strings, all numbers or all lists"),
        ([1, "a"], None, "all strings"),
        (2**64, None, "does not fit its type, uint64"),
        (1e39, None, "does not fit its type, float32"),
        (256, "uint8", "does not fit its type, uint8"),
        (0.5, "int32", "does not fit"),
        (1, "string", "its type is string"),
        ("no", "bool", "its type is bool"),
        (1, "float16", "no type 'float16'"),
        ([[1]], [], "a list of types"),
        ("\ud800", None, "surrogates"),
        ([[[[[[[[[1]]]]]]]]], None, "the limit is 8"),
    ],
)
def test_bad_metadata_is_named(path, value, type_, cause):
    with refused("ARGUMENT", f"metadata 'k': .*{cause}"):
        save_gguf(path, {}, {"k": value}, types={"k": type_})
    assert not path.exists()


def test_bad_arguments_are_named(path):
    with refused("TYPE", "tensor 'b': .*give their format"):
        save_gguf(path, {"b": BLOCKS})
    with refused("ARGUMENT", "formats must be a mapping"):
        save_gguf(path, {"b": BLOCKS}, formats="q8_0")
    with refused("ARGUMENT", "a metadata key"):
        save_gguf(path, {}, {1: 2})
    with refused("IO", "model.gguf"):
        load_gguf(path)


@pytest.mark.parametrize("length", [64, 0x80, ord("{"), ord("<"), 0x8B1F])
@pytest.mark.parametrize("reader", [load_gguf, load, Npz])
def test_a_safetensors_file_is_named_whatever_its_length_looks_like(path, reader, length):
    path.write_bytes(struct.pack("<Q", length) + b"{}".ljust(length))
    with refused("FORMAT", r"but a \.safetensors file"):
        reader(path)


@pytest.mark.parametrize("reader", [load, Npz])
def test_the_other_readers_name_a_gguf_file(path, reader):
    save_gguf(path, {"x": X})
    with refused("FORMAT", "but a GGUF file"):
        reader(path)


def test_the_stubs_know_the_mapping(tmp_path):
    program = """
        from typing_extensions import assert_type

        import tensorops

        file = tensorops.load_gguf("model.gguf")
        assert_type(file["x"], tensorops.Tensor)
        assert_type(file.formats["x"], str | None)
        tensorops.save_gguf("out.gguf", dict(file), file.metadata, formats=file.formats, types=file.types)
        tensorops.save_gguf("out.gguf", file, formats="q8_0")  # type: ignore[arg-type]
    """
    assert "Success" in type_check(program, tmp_path)
