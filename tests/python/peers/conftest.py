"""The tests in this folder compare ops with PyTorch and SciPy, and are left out where those are missing."""

from importlib.util import find_spec

if find_spec("torch") is None:
    collect_ignore_glob = ["*"]
