"""Every op in the registry, those of plugins too, each with its `backward`."""

from . import _ops

__all__ = list(_ops.OPS)
__getattr__ = _ops.find

globals().update(_ops.OPS)
