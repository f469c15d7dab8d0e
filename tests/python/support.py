import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import tensorops

SOURCE = Path(__file__).parents[2]
PACKAGE = Path(tensorops.__file__).parent
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY_TYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
EXTENSION_TYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]


def floats(*values):
    return np.array(values, np.float32)


def address(array):
    return np.asarray(array).ctypes.data


@contextmanager
def refused(code, pattern=None):
    with pytest.raises(tensorops.Error, match=pattern) as caught:
        yield caught
    assert caught.value.code is tensorops.ErrorCode[code], caught.value


def python(*arguments, folder=PACKAGE.parent):
    """Runs another interpreter, which finds the package in `folder`, and returns what it printed."""
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-B", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": path}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return (result.stdout + result.stderr).strip()


def script(source):
    return python("-c", textwrap.dedent(source))


def type_check(source, scratch, folder=PACKAGE.parent):
    """Under --strict a `type: ignore` that is not needed is an error, so one marks a line that must fail."""
    program = scratch / "program.py"
    program.write_text(textwrap.dedent(source))
    options = ["--strict", "--config-file=", f"--cache-dir={os.devnull}"]
    return python("-m", "mypy", *options, program, folder=folder)
