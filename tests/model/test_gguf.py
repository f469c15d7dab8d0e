"""GGUF files, exchanged with the format's own package."""

import ctypes
import struct
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Kind
from gguf import GGUFValueType

import tensorops

GGML_TYPE_COUNT = 44
PLAIN = {
    Kind.F32: torch.float32,
    Kind.F16: torch.float16,
    Kind.BF16: torch.bfloat16,
    Kind.F64: torch.float64,
    Kind.I8: torch.int8,
    Kind.I16: torch.int16,
    Kind.I32: torch.int32,
    Kind.I64: torch.int64,
}
# The package has the size of an older layout for q8_1. The last test takes it from ggml.
BLOCKS = [kind for kind in Kind if gguf.GGML_QUANT_SIZES[kind][0] > 1 and kind != Kind.Q8_1]
NUMBERS = {
    "uint8": 255,
    "int8": -128,
    "uint16": 65535,
    "int16": -32768,
    "uint32": 2**32 - 1,
    "int32": -(2**31),
    "uint64": 2**64 - 1,
    "int64": -(2**63),
    "float32": 0.25,
    "float64": 0.1,
    "bool": True,
    "string": "é😀\0",
}
METADATA = {"general.architecture": "test", **NUMBERS, **{f"{k}s": [v] * 3 for k, v in NUMBERS.items()}}
TYPES = {"general.architecture": "string"} | {key: name for name in NUMBERS for key in (name, f"{name}s")}
ROWS = {
    kind.name: np.random.default_rng(kind).integers(
        0, 256, (2, 3, 5 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8
    )
    for kind in [*PLAIN, *BLOCKS]
}
FORMATS = {kind.name: None for kind in PLAIN} | {kind.name: kind.name.lower() for kind in BLOCKS}


def arrays():
    return {
        name: torch.from_numpy(rows).view(PLAIN.get(Kind[name], torch.uint8)) for name, rows in ROWS.items()
    }


def write_theirs(path, alignment=None, **options):
    writer = gguf.GGUFWriter(path, METADATA["general.architecture"], **options)
    for key, value in list(METADATA.items())[1:]:
        type_ = GGUFValueType[TYPES[key].upper()]
        if isinstance(value, list):
            writer.add_key_value(key, value, GGUFValueType.ARRAY, sub_type=type_)
        else:
            writer.add_key_value(key, value, type_)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, rows in ROWS.items():
        writer.add_tensor(name, rows, raw_dtype=Kind[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def check_content(file):
    assert list(file.formats.items()) == list(FORMATS.items())
    assert list(file.metadata.items())[: len(METADATA)] == list(METADATA.items())
    assert file.types.items() >= TYPES.items()
    for name, expected in arrays().items():
        found = torch.from_dlpack(file[name])
        assert found.dtype == expected.dtype
        assert np.array_equal(found.view(torch.uint8), ROWS[name])


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_we_read_and_write_the_packages_bytes(tmp_path, alignment):
    theirs = write_theirs(tmp_path / "theirs.gguf", alignment)
    check_content(tensorops.load_gguf(theirs))
    metadata = METADATA | ({"general.alignment": alignment} if alignment else {})
    tensorops.save_gguf(tmp_path / "ours.gguf", arrays(), metadata, formats=FORMATS, types=TYPES)
    assert (tmp_path / "ours.gguf").read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_we_read_the_packages_parts(tmp_path, small_first_shard):
    write_theirs(tmp_path / "m.gguf", split_max_tensors=9, small_first_shard=small_first_shard)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) > 2
    check_content(tensorops.load_gguf(parts[0]))


def test_the_package_reads_our_parts(tmp_path):
    tensorops.save_gguf(tmp_path / "m-00001-of-00003.gguf", arrays(), METADATA, formats=FORMATS, types=TYPES)
    parts = [gguf.GGUFReader(path) for path in sorted(tmp_path.iterdir())]
    assert [part.fields["split.no"].contents() for part in parts] == [0, 1, 2]
    found = [(x.name, x.tensor_type.name, x.data.tobytes()) for part in parts for x in part.tensors]
    assert found == [(name, name, rows.tobytes()) for name, rows in ROWS.items()]
    total, largest = sum(rows.size for rows in ROWS.values()), max(rows.size for rows in ROWS.values())
    assert all(abs(sum(x.n_bytes for x in part.tensors) - total / 3) <= largest for part in parts)


def test_the_packages_big_endian_file_is_refused(tmp_path):
    with pytest.raises(tensorops.Error, match="big-endian"):
        tensorops.load_gguf(write_theirs(tmp_path / "m.gguf", endianess=gguf.GGUFEndian.BIG))


def test_each_block_format_has_ggmls_name_code_and_size(tmp_path):
    ggml = ctypes.CDLL(Path(llama_cpp.__file__).parent / "lib" / "libggml-base.so")
    ggml.ggml_type_name.restype = ctypes.c_char_p
    codes = [code for code in range(GGML_TYPE_COUNT) if ggml.ggml_blck_size(code) > 1]
    assert len(codes) > len(BLOCKS)
    for code in codes:
        block = np.zeros(ggml.ggml_type_size(code), np.uint8)
        tensorops.save_gguf(
            tmp_path / "m", {"x": block}, formats={"x": ggml.ggml_type_name(code).decode().lower()}
        )
        assert (
            struct.pack("<1sIQIQ", b"x", 1, ggml.ggml_blck_size(code), code, 0)
            in (tmp_path / "m").read_bytes()
        )
