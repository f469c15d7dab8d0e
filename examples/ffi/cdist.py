"""Calls tensorops with ctypes alone: python3 cdist.py [path/to/libtensorops.so.1]"""

import ctypes as c
import sys
from collections.abc import Sequence
from contextlib import ExitStack

FLOAT32, ATTR_STRING = 12, 4
Handle, Handles = c.c_void_p, c.POINTER(c.c_void_p)


class Attr(c.Structure):
    _fields_ = (
        ("size", c.c_uint32),
        ("type", c.c_int32),
        ("name", c.c_char_p),
        ("integer", c.c_int64),
        ("real", c.c_double),
        ("string", c.c_char_p),
        ("list", c.POINTER(c.c_int64)),
        ("count", c.c_int64),
    )


lib = c.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libtensorops.so.1")

# Undeclared, ctypes would cut pointers down to an int.
slots, dims = [Handles, c.c_int32], c.POINTER(c.c_int64)
for name, result, parameters in [
    ("error_code", c.c_int32, [Handle]),
    ("error_message", c.c_char_p, [Handle]),
    ("error_release", None, [Handle]),
    ("tensor_wrap", Handle, [c.c_void_p, c.c_int32, c.c_int32, dims, dims, c.c_void_p, Handles]),
    ("tensor_release", None, [Handle]),
    ("command_create", Handle, [c.c_char_p, c.POINTER(Attr), c.c_int32, Handles]),
    ("command_release", None, [Handle]),
    ("forward", Handle, [Handle, Handle, *slots * 2, c.c_uint64]),
    ("backward", Handle, [Handle, Handle, *slots * 4, c.c_uint64, c.c_uint64]),
]:
    function = getattr(lib, f"tops_{name}")
    function.restype, function.argtypes = result, parameters


def check(error: int | None) -> None:
    if error:
        message = f"error {lib.tops_error_code(error)}: {lib.tops_error_message(error).decode()}"
        lib.tops_error_release(error)
        raise RuntimeError(message)


class Matrix:
    """Python's memory, and a tensor over it."""

    def __init__(self, cleanup: ExitStack, rows: int, columns: int, values: Sequence[float] = ()) -> None:
        self.data, self.tensor = (c.c_float * (rows * columns))(*values), Handle()
        shape = (c.c_int64 * 2)(rows, columns)
        check(lib.tops_tensor_wrap(self.data, FLOAT32, 2, shape, None, None, self.tensor))
        cleanup.callback(self.release)

    def release(self) -> None:
        lib.tops_tensor_release(self.tensor)

    def __str__(self) -> str:
        return " ".join(f"{value:g}" for value in self.data)


def counted(*matrices: Matrix) -> tuple[object, int]:
    return (Handle * len(matrices))(*(each.tensor for each in matrices)), len(matrices)


with ExitStack() as cleanup:
    cdist = Handle()
    metric = Attr(c.sizeof(Attr), ATTR_STRING, b"metric", string=b"sqeuclidean")
    check(lib.tops_command_create(b"cdist", metric, 1, cdist))
    cleanup.callback(lib.tops_command_release, cdist)

    x, y, d = Matrix(cleanup, 2, 2, [0, 0, 1, 2]), Matrix(cleanup, 1, 2, [3, 4]), Matrix(cleanup, 2, 1)
    check(lib.tops_forward(cdist, None, *counted(x, y), *counted(d), 0))
    print("distances:", d)

    # Output gradients, inputs, outputs (cdist needs none), and the gradients to write.
    dd, dx = Matrix(cleanup, 2, 1, [1, 1]), Matrix(cleanup, 2, 2)
    check(lib.tops_backward(cdist, None, *counted(dd), *counted(x, y), *counted(), *counted(dx), 0, 0))
    print("gradient of x:", dx)

    try:
        check(lib.tops_forward(cdist, None, *counted(x, Matrix(cleanup, 1, 3)), *counted(d), 0))
    except RuntimeError as error:
        print(error)
