""".npz files, exchanged with NumPy."""

import copy
import zipfile
from collections.abc import Mapping

import numpy as np
import pytest
from support import NUMPY_TYPES, address, floats, refused, type_check

from tensorops import load, ops, save_npz

X = np.arange(24).reshape(2, 3, 4) % 7
SAVERS = [np.savez, np.savez_compressed]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "arrays.npz"


def samples():
    # The noise does not compress, and is longer than any buffer.
    arrays = {"noise": np.random.default_rng(0).integers(256, size=600_001, dtype=np.uint8)}
    for name in NUMPY_TYPES:
        x = X.astype(name)
        arrays |= {name: x, f"{name}.T": x.T, f"{name}/é😀": x[1, 1, 1, ...], f"{name} 0": x[:, :0]}
    return arrays


def assert_same(loaded, arrays):
    assert list(loaded) == list(arrays)
    for name, x in arrays.items():
        np.testing.assert_array_equal(np.asarray(loaded[name]), x, strict=True)


@pytest.mark.parametrize("save", SAVERS)
def test_numpys_archives_load(save, path):
    save(path, **samples())
    assert_same(load(path), samples())


@pytest.mark.parametrize("save", SAVERS)
def test_zip64_records_load(save, path, monkeypatch):
    """With this limit, zipfile writes what it would for arrays of more than 2 GiB."""
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    save(path, a=X, b=X.T)
    assert b"PK\6\6" in path.read_bytes()
    assert_same(load(path), {"a": X, "b": X.T})


@pytest.mark.parametrize("save", SAVERS)
def test_an_archive_that_was_written_to_a_pipe_loads(save, path):
    """Its sizes and checksums follow the data."""

    class Unseekable:
        def __init__(self, file):
            self.read, self.write, self.flush = file.read, file.write, file.flush

    with path.open("wb") as file:
        save(Unseekable(file), a=X, b=X.T)
    assert b"PK\7\10" in path.read_bytes()
    assert_same(load(path), {"a": X, "b": X.T})


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("arrays", [samples(), {}], ids=["samples", "empty"])
def test_numpy_loads_our_archives(arrays, compress, path):
    save_npz(path, arrays, compress=compress)
    with np.load(path) as loaded:
        assert_same(loaded, arrays)
        assert loaded.zip.testzip() is None
        method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        assert all(member.compress_type == method for member in loaded.zip.infolist())
    assert_same(load(path), arrays)


def test_more_members_than_16_bits_count(path):
    save_npz(path, dict.fromkeys(map(str, range(65537)), floats(7)))
    with np.load(path) as theirs:
        assert len(theirs.files) == len(load(path)) == 65537
        assert theirs["65536"].tolist() == load(path)["65536"].tolist() == [7]


def test_it_is_a_mapping_that_can_be_closed(tmp_path):
    path = tmp_path / "any name"
    with path.open("wb") as file:
        np.savez(file, floats(1, 2), weight=floats(3))
    with load(path) as loaded:
        assert isinstance(loaded, Mapping) and loaded.files == ["weight", "arr_0"]
        assert "weight" in loaded and loaded.get("bias") is None
        with pytest.raises(KeyError, match="did you mean 'weight'"):
            loaded["wieght"]
        x, deep = loaded["arr_0"], copy.deepcopy(loaded)
        assert x.is_read_only and address(loaded["arr_0"]) == address(x)
    with refused("ARGUMENT", "closed"):
        loaded["weight"]
    path.write_bytes(b"")
    assert x.tolist() == [1, 2] and deep["weight"].tolist() == [3]


def test_a_pickled_array_fails_alone(path):
    np.savez(path, config={"rate": 1}, x=floats(1))
    assert load(path)["x"].tolist() == [1]
    with refused("TYPE", r"arrays\.npz: tensor 'config'.*pickled"):
        load(path)["config"]


def test_a_truncated_archive_is_called_that(path):
    np.savez(path, x=X)
    path.write_bytes(path.read_bytes()[:-30])
    with refused("FORMAT", r"arrays\.npz: the archive is truncated"):
        load(path)


def test_bad_arguments_write_nothing(path):
    with refused("ARGUMENT", "arrays must be a mapping, not list"):
        save_npz(path, [X])
    with refused("TYPE", "tensor 'y'.*has no bfloat16; cast"):
        save_npz(path, {"x": X, "y": ops.cast(X, dtype="bfloat16")})
    assert list(path.parent.iterdir()) == []


def test_the_types_are_declared(tmp_path):
    program = """
        from typing_extensions import assert_type

        from tensorops import Npz, Tensor, load, save_npz

        x: Tensor = load("a.npy")
        with Npz("a.npz") as arrays:
            assert_type(arrays["x"], Tensor)
            save_npz("b.npz", arrays, compress=True)
        save_npz("b.npz", [x])  # type: ignore[arg-type]
    """
    assert type_check(program, tmp_path).startswith("Success")
