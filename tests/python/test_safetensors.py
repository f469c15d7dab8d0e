""".safetensors files, exchanged with the format's own package."""

import ctypes
import gc
import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from support import EXTENSION_TYPES, NUMPY_TYPES, address, floats, refused, type_check

from tensorops import from_dlpack, load_safetensors, ops, save_safetensors

X = np.arange(24).reshape(2, 3, 4) % 7
METADATA = {"format": "pt", 'é "\\\n😀': "\x01\t", "": ""}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def samples(dtypes):
    """Odd sizes, so that a wrong order in the file would misalign some."""
    arrays = {}
    for name in dtypes:
        x = X.astype(getattr(ml_dtypes, name, name))
        arrays |= {
            name: x,
            f"{name}.odd": x[0, 0, :3],
            f"{name}/é😀": x[1, 1, 1, ...],
            f'{name} "0"': x[:, :0],
        }
    return arrays


def contents(path):
    """What the package finds in a file, with no need for NumPy to have the types."""
    return dict(safetensors.deserialize(path.read_bytes()))


def test_the_packages_files_load(path):
    arrays = samples(NUMPY_TYPES + EXTENSION_TYPES)
    safetensors.numpy.save_file(arrays, path, METADATA)
    loaded = load_safetensors(path)
    assert list(loaded) == sorted(arrays) and len(loaded) == len(arrays)
    assert loaded.metadata == METADATA
    for name, x in arrays.items():
        assert (loaded[name].dtype, loaded[name].shape) == (x.dtype.name, x.shape)
        assert np.asarray(loaded[name], x.dtype).tobytes() == x.tobytes()


def test_the_package_finds_in_our_files_what_it_finds_in_its_own(path, tmp_path):
    arrays = samples(NUMPY_TYPES + EXTENSION_TYPES)
    save_safetensors(path, arrays, METADATA)
    safetensors.numpy.save_file(arrays, tmp_path / "theirs")
    assert contents(path) == contents(tmp_path / "theirs")
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == METADATA


def test_the_package_loads_saved_views(path):
    views = {name: x.T[::-1] if x.ndim else x for name, x in samples(NUMPY_TYPES).items()}
    save_safetensors(path, views)
    loaded = safetensors.numpy.load_file(path)
    assert loaded.keys() == views.keys()
    for name, x in views.items():
        np.testing.assert_array_equal(loaded[name], x, strict=True)


@pytest.mark.parametrize("metadata", [None, {}, METADATA])
def test_a_file_with_no_tensors(path, metadata):
    save_safetensors(path, {}, metadata)
    with safetensors.safe_open(path, "numpy") as file:
        assert (file.keys(), file.metadata()) == ([], metadata or None)
    assert (dict(load_safetensors(path)), load_safetensors(path).metadata) == ({}, metadata or {})


@pytest.mark.parametrize("mmap", [False, True])
def test_tensors_are_read_only_and_outlive_the_file(path, mmap):
    save_safetensors(path, {"w": ops.cast(floats(1, 2), dtype="bfloat16"), "x": floats(3, 4)})
    loaded = load_safetensors(path, mmap=mmap)
    w, x = loaded["w"], np.asarray(loaded["x"])
    assert address(loaded["x"]) == address(x) and not x.flags.writeable
    with refused("ARGUMENT", "read-only"):
        ops.add(w, w, out=w)
    save_safetensors(path, {"x": floats(5, 6)})
    del loaded
    gc.collect()
    assert ops.add(w, x).tolist() == [4, 6]


def test_a_stray_write_to_a_mapped_tensor_does_not_reach_the_file(path):
    save_safetensors(path, {"x": floats(3, 4)})
    x = load_safetensors(path, mmap=True)["x"]
    ctypes.memset(address(x), 0, 8)
    assert load_safetensors(path)["x"].tolist() == [3, 4]


def test_a_file_that_is_copied_over_gives_the_loaded_values_or_an_error(path, tmp_path):
    save_safetensors(path, {"a": np.ones(50_000, np.float32), "b": floats(1)})
    save_safetensors(tmp_path / "smaller", {"a": floats(2)})
    loaded = load_safetensors(path)
    a = loaded["a"]
    shutil.copyfile(tmp_path / "smaller", path)
    assert ops.sum(a).item() == ops.sum(loaded["a"]).item() == 50_000
    with refused("IO", r"model\.safetensors: tensor 'b': the file has changed"):
        loaded["b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_index_loads_as_one_mapping(tmp_path, encoding):
    shards = {"one.safetensors": {"b": floats(1), "é": floats(2)}, "two.safetensors": {"a": floats(3)}}
    for name, arrays in shards.items():
        safetensors.numpy.save_file(arrays, tmp_path / name, {"format": "pt"})
    weight_map = {tensor: name for name, arrays in shards.items() for tensor in arrays}
    text = json.dumps({"metadata": {"total_size": 12}, "weight_map": weight_map}, indent=2)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(text, encoding, newline="\r\n")
    loaded = load_safetensors(index)
    assert {name: x.tolist() for name, x in loaded.items()} == {"a": [3], "b": [1], "é": [2]}
    assert loaded.metadata == {"format": "pt", "total_size": "12"}


def test_an_unpadded_header_loads_and_can_be_saved_over(path):
    header = json.dumps({"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    assert len(header) % 4 != 0
    path.write_bytes(len(header).to_bytes(8, "little") + header + floats(1, 2).tobytes())
    save_safetensors(path, load_safetensors(path))
    assert safetensors.numpy.load_file(path)["x"].tolist() == [1, 2]


def test_a_missing_name_or_type_fails_alone(path):
    safetensors.numpy.save_file({"weight": floats(1), "spectrum": np.zeros(2, np.complex64)}, path)
    path.write_bytes(path.read_bytes().replace(b"C64", b"X64"))
    loaded = load_safetensors(path)
    assert loaded["weight"].tolist() == [1]
    assert "spectrum" in loaded and "bias" not in loaded
    assert loaded.get("bias") is loaded.get(None) is loaded.get("weight\0") is None
    with pytest.raises(KeyError, match="did you mean 'weight'"):
        loaded["wieght"]
    with refused("TYPE", r"model\.safetensors: tensor 'spectrum'.*X64"):
        loaded["spectrum"]


def test_bad_arguments_write_nothing(path):
    x = from_dlpack(floats(1))
    for arguments, cause in [
        (([x],), "arrays must be a mapping, not list"),
        (({"x": x}, "pt"), "metadata must be a mapping, not str"),
        (({1: x},), "name: expected a string, not int"),
        (({"x\0": x},), "null character"),
        (({"x": x, "y": 1.5},), "tensor 'y': expected an array"),
        (({"x": x}, {"step": 1}), "metadata value: expected a string"),
    ]:
        with refused("ARGUMENT", cause):
            save_safetensors(path, *arguments)
    assert list(path.parent.iterdir()) == []
    with refused("IO", r"model\.safetensors.*No such file"):
        load_safetensors(path)
    with refused("FORMAT", r"not a \.safetensors file"):
        load_safetensors(__file__)


def test_the_types_are_declared(tmp_path):
    program = """
        import numpy as np
        from typing_extensions import assert_type

        from tensorops import Tensor, load_safetensors, save_safetensors

        weights = load_safetensors("a")
        assert_type(weights["x"], Tensor)
        save_safetensors("b", weights, weights.metadata)
        save_safetensors("b", {"x": np.zeros(2), "y": weights["x"]})
        save_safetensors("b", weights, {"step": 1})  # type: ignore[dict-item]
    """
    assert type_check(program, tmp_path).startswith("Success")
