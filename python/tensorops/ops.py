"""Every op in the registry, those of plugins too, each with its `backward`."""

from . import _errors, _native, _registry, _signatures

__all__ = [_signatures.spelling(name) for name in _registry.list_ops()]


def _make(name: str) -> _native.Op:
    info = _registry.describe_op(name)
    forward, backward = _native.make_op(name, backward=False), _native.make_op(name, backward=True)
    forward.__name__ = forward.__qualname__ = _signatures.spelling(name)
    forward.__doc__ = _signatures.forward_doc(info)
    forward.__signature__ = _signatures.forward_signature(info)
    backward.__name__, backward.__qualname__ = "backward", f"{forward.__name__}.backward"
    backward.__doc__ = _signatures.backward_doc(info)
    backward.__signature__ = _signatures.backward_signature(info)
    forward.__module__ = backward.__module__ = __name__
    forward.backward = backward
    return forward


class _UnknownOpError(_errors.Error, AttributeError):
    pass


def __getattr__(name: str) -> _native.Op:
    try:
        _native.describe_op(name)
    except _errors.Error as error:  # it suggests the nearest name
        raise _UnknownOpError(error.args[0], error.code) from None
    return _ops[_signatures.spelling(name)]


# Last, since ops such as `abs` and `sum` hide the built-ins from the code above.
_ops = {op.__name__: op for op in map(_make, _registry.list_ops())}
globals().update(_ops)
