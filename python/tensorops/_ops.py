"""Makes the callable objects of `ops` and `builtin`."""

from . import _errors, _native, _registry, _signatures

BUILT_IN = "tensorops::"


class UnknownOpError(_errors.Error, AttributeError):
    pass


def _make(name: str) -> _native.Op:
    info = _registry.describe_op(name)
    forward, backward = _native.make_op(name, backward=False), _native.make_op(name, backward=True)
    forward.__name__ = forward.__qualname__ = _signatures.spelling(name)
    forward.__doc__ = _signatures.forward_doc(info)
    forward.__signature__ = _signatures.forward_signature(info)
    backward.__name__, backward.__qualname__ = "backward", f"{forward.__name__}.backward"
    backward.__doc__ = _signatures.backward_doc(info)
    backward.__signature__ = _signatures.backward_signature(info)
    forward.__module__ = backward.__module__ = "tensorops.ops"
    forward.backward = backward
    return forward


OPS = {op.__name__: op for op in map(_make, _registry.list_ops())}


def find(name: str) -> _native.Op:
    """The op that the library knows by this name, which may be qualified."""
    try:
        listed = _registry.describe_op(name).name
    except _errors.Error as error:  # it suggests the nearest name
        raise UnknownOpError(error.args[0], error.code) from None
    return OPS[_signatures.spelling(listed)]
