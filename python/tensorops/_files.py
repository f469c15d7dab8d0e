""".npy files, and .npz and .safetensors files as mappings from names to tensors."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error, ErrorCode
from ._native import Tensor

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._native import GgufFile, NpzFile, SafetensorsFile, _Array, _Path


class _TensorFile(Mapping[str, Tensor]):
    """An opened file, which reads a tensor when it is asked for."""

    def __init__(self, file: GgufFile | NpzFile | SafetensorsFile) -> None:
        self._names = dict.fromkeys(file.names())
        self._read: Callable[[str], Tensor] | None = file.tensor

    def close(self) -> None:
        """Closes the file now, and not when the mapping is collected. Its tensors stay valid."""
        self._read = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Tensor:
        read = self._read
        if read is None:
            raise Error("the file is closed", ErrorCode.ARGUMENT)
        try:
            return read(name)
        except Error as error:
            if name in self._names:
                raise
            raise KeyError(str(error) if error.code is ErrorCode.NOT_FOUND else name) from None

    # Mapping's own would read the tensor.
    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    # A pickle holds the values, since the path may name another file by the time it is loaded.
    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_read": dict(self).__getitem__}


class Npz(_TensorFile):
    """A .npz file's read-only tensors, by name, in the archive's order. The tensors may outlive it."""

    __module__ = "tensorops"

    def __init__(self, path: _Path) -> None:
        super().__init__(_native.open_npz(path))

    @property
    def files(self) -> list[str]:
        """The names, under NumPy's word for them."""
        return list(self)


class Safetensors(_TensorFile):
    """A .safetensors file's read-only tensors, by name, and its `metadata`. The tensors may outlive it."""

    __module__ = "tensorops"

    def __init__(self, path: _Path, *, mmap: bool = False) -> None:
        file = _native.open_safetensors(path, bool(mmap))
        super().__init__(file)
        self.metadata: dict[str, str] = file.metadata()


def _is_zip_archive(path: _Path) -> bool:
    named = Path(os.fsdecode(path))
    if not named.is_file():  # looking into a pipe would use up its bytes
        return False
    with named.open("rb") as file:
        return file.read(2) == b"PK"


def load(path: _Path) -> Any:
    """Reads a .npy file as a `Tensor`, or opens a .npz file as an `Npz`. The content decides which."""
    try:
        return _native.load_npy(path)
    except Error as error:
        if error.code is not ErrorCode.FORMAT or not _is_zip_archive(path):
            raise
    return Npz(path)


def load_safetensors(path: _Path, *, mmap: bool = False) -> Safetensors:
    """Opens a .safetensors file, or the index of a model in several.

    With `mmap` the tensors are views of the mapped file, and nobody may write into it while they live.
    """
    return Safetensors(path, mmap=mmap)


def _keys_and_values(what: str, given: Mapping[str, Any]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
    if not isinstance(given, Mapping):
        raise Error(f"{what} must be a mapping, not {type(given).__name__}", ErrorCode.ARGUMENT)
    return tuple(given), tuple(given.values())


def save_npz(path: _Path, arrays: Mapping[str, _Array], *, compress: bool = False) -> None:
    """Writes CPU arrays as numpy.savez does, or savez_compressed, whole or not at all."""
    _native.save_npz(path, *_keys_and_values("arrays", arrays), bool(compress))


def save_safetensors(
    path: _Path, arrays: Mapping[str, _Array], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes CPU arrays of any type and strides as a .safetensors file, whole or not at all."""
    keys, values = _keys_and_values("metadata", {} if metadata is None else metadata)
    _native.save_safetensors(path, *_keys_and_values("arrays", arrays), keys, values)
