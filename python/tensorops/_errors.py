"""The package's exception."""

from enum import IntEnum


class ErrorCode(IntEnum):
    """The TOPS_ERROR_* codes of the C API."""

    __module__ = "tensorops"

    ARGUMENT = 1
    NOT_FOUND = 2
    SLOTS = 3
    SHAPE = 4
    TYPE = 5
    OVERLAP = 6
    UNSUPPORTED = 7
    MEMORY = 8
    DEVICE = 9
    IO = 10
    FORMAT = 11
    INTERNAL = 12
    CANCELLED = 13

    @classmethod
    def _missing_(cls, value: object) -> "ErrorCode":
        return cls.INTERNAL  # a plugin may make up its own


class Error(Exception):
    """A call was refused or failed. `code` says what kind of fault it was."""

    __module__ = "tensorops"

    def __init__(self, message: str, code: int = ErrorCode.INTERNAL) -> None:
        super().__init__(message)
        self.code = ErrorCode(code)
