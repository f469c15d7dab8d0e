"""Compiles and loads the benchmark's small C files."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent


@cache
def load(name: str, *flags: str) -> ctypes.CDLL:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "library.so"
        common = ["-O2", "-Wall", "-Wextra", "-shared", "-fPIC", f"-I{HERE.parent / 'include'}"]
        subprocess.run([*compiler, *common, *flags, str(HERE / name), "-o", str(library)], check=True)
        return ctypes.CDLL(str(library))
