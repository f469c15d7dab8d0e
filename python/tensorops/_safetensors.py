""".safetensors files, as mappings from names to tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from . import _native
from ._errors import Error, ErrorCode
from ._native import Tensor

if TYPE_CHECKING:
    from ._native import _Array, _Path


class Safetensors(Mapping[str, Tensor]):
    """A mapped file's read-only tensors, by name, and its `metadata`. The tensors may outlive it."""

    __module__ = "tensorops"

    def __init__(self, path: _Path) -> None:
        self._file = _native.open_safetensors(path)
        self._names = dict.fromkeys(self._file.names())
        self.metadata: dict[str, str] = self._file.metadata()

    def __getitem__(self, name: str) -> Tensor:
        try:
            return self._file.tensor(name)
        except Error as error:
            if name in self._names:
                raise
            raise KeyError(str(error) if error.code is ErrorCode.NOT_FOUND else name) from None

    # Mapping's own would load the tensor, which can fail or copy.
    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def load_safetensors(path: _Path) -> Safetensors:
    """Maps a .safetensors file. Nobody may write into it or truncate it while its tensors live."""
    return Safetensors(path)


def save_safetensors(
    path: _Path, arrays: Mapping[str, _Array], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes CPU arrays of any type and strides as a .safetensors file, whole or not at all."""
    metadata = {} if metadata is None else metadata
    for what, given in (("arrays", arrays), ("metadata", metadata)):
        if not isinstance(given, Mapping):
            raise Error(f"{what} must be a mapping, not {type(given).__name__}", ErrorCode.ARGUMENT)
    _native.save_safetensors(
        path, tuple(arrays), tuple(arrays.values()), tuple(metadata), tuple(metadata.values())
    )
