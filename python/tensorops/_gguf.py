"""GGUF files as mappings from names to tensors. src/gguf_values.h describes the packed form of metadata."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error, ErrorCode
from ._files import _keys_and_values, _TensorFile

if TYPE_CHECKING:
    from ._native import Tensor, _Array, _Path

    _Packed = tuple[int, bool, Any]
    # The type of a value's items. An array of arrays has a list, with the type of each.
    _Type = str | list["_Type"]

# In the order of their codes, with the struct module's letters.
_LETTERS = {
    "uint8": "B",
    "int8": "b",
    "uint16": "H",
    "int16": "h",
    "uint32": "I",
    "int32": "i",
    "float32": "f",
    "bool": "?",
    "string": "",
    "array": "",
    "uint64": "Q",
    "int64": "q",
    "float64": "d",
}
_TYPES = list(_LETTERS)
_MAX_NESTING = 8


def _unpack(packed: _Packed) -> tuple[Any, _Type]:
    code, is_array, items = packed
    name = _TYPES[code]
    if name == "array":
        pairs = [_unpack(item) for item in items]
        return [value for value, _ in pairs], [type_ for _, type_ in pairs]
    if name != "string":
        items = struct.unpack(f"<{len(items) // struct.calcsize(_LETTERS[name])}{_LETTERS[name]}", items)
    return list(items) if is_array else items[0], name


def _plain(value: Any) -> Any:
    """An array or a scalar of NumPy's as Python's own list or number."""
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, str | bytes) else value


def _usual_type(items: Sequence[Any], is_array: bool) -> str:
    """The type that llama.cpp would expect: it has unsigned sizes, but signed lists."""
    if all(isinstance(item, str | bytes) for item in items):
        return "string"
    if all(isinstance(item, bool) for item in items):
        return "bool"
    if not all(isinstance(item, int | float) for item in items):
        raise TypeError("its items must be all strings, all numbers or all lists")
    if not all(isinstance(item, int) for item in items):
        return "float32"
    low, high = min(items), max(items)
    if not is_array and low >= 0:
        return "uint32" if high < 2**32 else "uint64"
    if low >= -(2**31) and high < 2**31:
        return "int32"
    return "int64" if high < 2**63 else "uint64"


def _pack_items(items: Sequence[Any], name: str) -> Any:
    if name == "string":
        if not all(isinstance(item, str | bytes) for item in items):
            raise TypeError("its type is string, but it holds something else")
        return tuple(x.encode(errors="surrogateescape") if isinstance(x, str) else bytes(x) for x in items)
    if not _LETTERS.get(name):
        raise TypeError(f"GGUF's metadata has no type {name!r}")
    if name == "bool" and not all(item in (0, 1) for item in items):
        raise TypeError("its type is bool, but it holds something else")
    try:
        return struct.pack(f"<{len(items)}{_LETTERS[name]}", *items)
    except (struct.error, OverflowError) as error:
        raise TypeError(f"it does not fit its type, {name}: {error}") from None


def _pack(value: Any, type_: _Type | None, depth: int = 0) -> _Packed:
    if type_ is None and hasattr(value, "dtype"):
        own = str(value.dtype).removeprefix("torch.")
        type_ = own if own in _LETTERS else None
    value = _plain(value)
    is_array = isinstance(value, list | tuple)
    if is_array and depth == _MAX_NESTING:
        raise TypeError(f"its arrays are nested too deeply; the limit is {_MAX_NESTING}")
    given = value if is_array else [value]
    items = [_plain(item) for item in given]
    is_nested = is_array and all(isinstance(item, list | tuple) for item in items)
    if isinstance(type_, list) and not (is_nested and len(type_) == len(items)):
        raise TypeError("a list of types needs a list with as many lists in it")
    if is_nested and (items or isinstance(type_, list)):
        types = type_ if isinstance(type_, list) else [type_] * len(items)
        inner = tuple(_pack(item, each, depth + 1) for item, each in zip(given, types, strict=True))
        return _TYPES.index("array"), True, inner
    name = _usual_type(items, is_array) if type_ is None else str(type_)
    packed = _pack_items(items, name)
    return _TYPES.index(name), is_array, packed


class Gguf(_TensorFile):
    """A GGUF file's read-only tensors, by name, in the file's order. The tensors may outlive it.

    `formats` has each tensor's block format, or None for plain elements. `metadata` has Python's own numbers,
    strings and lists, and `types` has their types in the file.
    """

    __module__ = "tensorops"

    def __init__(self, path: _Path) -> None:
        file = _native.open_gguf(path)
        super().__init__(file)
        self._describe: Callable[[str], Tensor] | None = file.describe
        self.formats: dict[str, str | None] = {name: file.format(name) for name in self}
        self.metadata: dict[str, Any] = {}
        self.types: dict[str, _Type] = {}
        for key, packed in file.metadata().items():
            self.metadata[key], self.types[key] = _unpack(packed)

    def close(self) -> None:
        """Closes the file now, and not when the mapping is collected. Its tensors stay valid."""
        super().close()
        self._describe = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_describe": None}


def load_gguf(path: _Path) -> Gguf:
    """Opens a GGUF file, or the first part of a model in several.

    A quantised tensor is uint8, and its last axis is the bytes of a row.
    """
    return Gguf(path)


def _as_dict(what: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    return {} if given is None else dict(zip(*_keys_and_values(what, given), strict=True))


def save_gguf(
    path: _Path,
    arrays: Mapping[str, _Array],
    metadata: Mapping[str, Any] | None = None,
    *,
    formats: Mapping[str, str | None] | None = None,
    types: Mapping[str, _Type] | None = None,
) -> None:
    """Writes CPU arrays with any strides as a GGUF file, whole or not at all.

    `formats` has the block format of each uint8 array. `types` has the types of metadata where the usual ones
    will not do. If `arrays` is a `Gguf`, it brings its own of both, and its metadata unless that is given.
    A path such as model-00001-of-00003.gguf splits the model among that many files.
    """
    formats, types = _as_dict("formats", formats), _as_dict("types", types)
    if isinstance(arrays, Gguf):
        formats, types = arrays.formats | formats, arrays.types | types
        metadata = arrays.metadata if metadata is None else metadata
    packed = {}
    for key, value in _as_dict("metadata", metadata).items():
        try:
            packed[key] = _pack(value, types.get(key))
        except (TypeError, UnicodeError) as error:
            raise Error(f"metadata {key!r}: {error}", ErrorCode.ARGUMENT) from None

    elements: Iterable[_Array]
    if isinstance(arrays, Gguf) and arrays._describe is not None:  # then one tensor at a time is in memory
        names, likes, elements = tuple(arrays), tuple(map(arrays._describe, arrays)), arrays.values()
    else:
        names, likes = _keys_and_values("arrays", arrays)
        elements = likes
    own_formats = tuple(map(formats.get, names))
    _native.save_gguf(path, names, likes, own_formats, tuple(packed), tuple(packed.values()), elements)
