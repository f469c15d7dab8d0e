"""Writes the files in data/ with NumPy, so that the loader is tested on what NumPy really writes."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

DATA = Path(__file__).resolve().parent / "data"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]


def samples() -> dict[str, npt.NDArray[Any]]:
    """Six values of each type; npy_test.cpp lists the same ones."""
    arrays = {"bool": np.array([True, False, False, True, True, False])}
    for name in INTEGERS:
        limits = np.iinfo(np.dtype(name))
        arrays[name] = np.array([0, 1, 2, 100, limits.min, limits.max], name)
    for name in FLOATS:
        arrays[name] = np.array([0.0, -0.0, 1.5, -2.0, 65504.0, np.inf], name)
    return {name: array.reshape(2, 3) for name, array in arrays.items()}


def main() -> None:
    DATA.mkdir(exist_ok=True)
    for name, array in samples().items():
        np.save(DATA / name, array)
        if array.itemsize > 1:
            np.save(DATA / f"{name}_big_endian", array.astype(array.dtype.newbyteorder(">")))

    counting = np.arange(24, dtype="<i2").reshape(2, 3, 4)
    for major in (2, 3):
        with (DATA / f"version_{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, counting, version=(major, 0))
    np.save(DATA / "column_major", np.asfortranarray(counting))
    np.save(DATA / "column_major_big_endian", np.asfortranarray(counting.astype(">i2")))
    np.save(DATA / "rank_0", np.float32(2.5))
    np.save(DATA / "rank_1", np.array([1, 2, 3], "<f4"))
    np.save(DATA / "no_elements", np.zeros((3, 0, 2), "<f4"))

    np.save(DATA / "complex", np.zeros(2, np.clongdouble))
    np.save(DATA / "strings", np.array(["a", "bc"]))
    np.save(DATA / "dates", np.array(["2000-01-01"], "M8[D]"))
    np.save(DATA / "structured", np.zeros(2, [("a", "<i4"), ("b", "<f4")]))
    np.save(DATA / "objects", np.array([{}, None]), allow_pickle=True)
    np.savez(DATA / "archive", x=counting)
    named: dict[str, Any] = {
        "x": counting,
        "column_major": np.asfortranarray(counting.astype(">i2")),
        "é": np.zeros((3, 0), "<f4"),
    }
    np.savez_compressed(DATA / "compressed", np.float32(2.5), **named)
    (DATA / "list.pickle").write_bytes(pickle.dumps([1, 2, 3]))


if __name__ == "__main__":
    main()
