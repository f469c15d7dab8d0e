"""Tells the CUDA plugin where pip has put NVIDIA's libraries. None of them is loaded until it is needed."""

import os
import sys
from pathlib import Path

_VARIABLE = "TENSOROPS_SITE_PACKAGES"


def _has_wheels(entry: object) -> bool:
    if not isinstance(entry, str) or os.pathsep in entry:
        return False
    return Path(entry).is_absolute() and os.access(Path(entry, "nvidia"), os.R_OK)


def announce() -> None:
    """This interpreter's folders go first, since those in the variable may be of a parent's environment."""
    if sites := [entry for entry in sys.path if _has_wheels(entry)]:
        inherited = filter(None, os.environ.get(_VARIABLE, "").split(os.pathsep))
        os.environ[_VARIABLE] = os.pathsep.join(dict.fromkeys([*sites, *inherited]))
