"""The strings that name a type or a device. They also equal other libraries' objects for the same thing."""

import sys

from ._errors import Error
from ._native import dtype_name


class _Name(str):
    __slots__ = ()

    def _equals(self, other: object) -> bool:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, other) if isinstance(other, str) else self._equals(other)

    def __ne__(self, other: object) -> bool:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    # Those objects all hash differently, so a name can follow only one of them.
    __hash__ = str.__hash__

    # Neither the package nor the device need exist where the pickle is read.
    def __reduce__(self) -> tuple[object, ...]:
        return str, (str(self),)

    def __deepcopy__(self, _memo: object = None) -> "_Name":
        return self

    __copy__ = __deepcopy__


class DType(_Name):
    __slots__ = ()

    def _equals(self, other: object) -> bool:
        if other is float or other is int:  # as in NumPy
            other = f"{other.__name__}64"
        elif other is complex:
            other = "complex128"
        elif not isinstance(other, type) and "dtype" not in type(other).__name__.lower():
            return NotImplemented  # type: ignore[no-any-return]
        try:
            return str.__eq__(self, dtype_name(other))
        except Error:
            return False


class Device(_Name):
    __slots__ = ()

    def _equals(self, other: object) -> bool:
        if type(other) is not getattr(sys.modules.get("torch"), "device", None):
            return NotImplemented  # type: ignore[no-any-return]
        return str(self) in (str(other), f"{other}:0", str(other).removesuffix(":0"))
