"""Tells the CUDA plugin where pip has put NVIDIA's libraries. None of them is loaded until it is needed."""

import os
import sys

_VARIABLE = "TENSOROPS_SITE_PACKAGES"


def announce() -> None:
    """This interpreter's folders go first: those in the variable may be a parent's, from another environment."""
    entries = (each for each in sys.path if isinstance(each, str) and os.path.isabs(each))
    sites = [
        each for each in entries if os.pathsep not in each and os.path.isdir(os.path.join(each, "nvidia"))
    ]
    if sites:
        inherited = filter(None, os.environ.get(_VARIABLE, "").split(os.pathsep))
        os.environ[_VARIABLE] = os.pathsep.join(dict.fromkeys([*sites, *inherited]))
