"""The library's own ops. Where a plugin has an op of the same name, `tensorops.ops` gives the plugin's."""

from . import _native, _ops


def __getattr__(name: str) -> _native.Op:
    op = globals()[name] = _ops.find(_ops.BUILT_IN + name)
    return op
