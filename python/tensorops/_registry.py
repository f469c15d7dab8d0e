"""What the library says of itself."""

from enum import IntEnum
from typing import NamedTuple

from . import _native


class AttributeType(IntEnum):
    BOOL = 1
    INT = 2
    FLOAT = 3
    STRING = 4
    DTYPE = 5
    INTS = 6


class Slot(NamedTuple):
    name: str
    doc: str
    optional: bool
    variadic: bool
    differentiable: bool
    # What an input's gradient needs, as masks of slots.
    needs_grads: int
    needs_inputs: int
    needs_outputs: int
    needs_shapes: int


class Attribute(NamedTuple):
    name: str
    doc: str
    type: AttributeType
    required: bool
    default: object
    choices: tuple[str, ...]


class OpInfo(NamedTuple):
    name: str
    family: str
    doc: str
    differentiable: bool
    forward_ulps: float
    backward_ulps: float
    accuracy: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    attributes: tuple[Attribute, ...]
    dynamic_shape: bool
    takes_storage_types: bool


class Backend(NamedTuple):
    name: str
    device_type: str
    origin: str


class Plugin(NamedTuple):
    path: str
    loaded: bool
    detail: str


def list_ops() -> list[str]:
    """The names of all ops, those of plugins too, in alphabetical order."""
    return sorted(_native.op_names())


def describe_op(name: str) -> OpInfo:
    """An op's entry in the registry."""
    info = OpInfo._make(_native.describe_op(name))
    attributes = map(Attribute._make, info.attributes)
    return info._replace(
        inputs=tuple(map(Slot._make, info.inputs)),
        outputs=tuple(map(Slot._make, info.outputs)),
        attributes=tuple(each._replace(type=AttributeType(each.type)) for each in attributes),
    )


def list_backends() -> list[Backend]:
    """The backends that were found, best first."""
    return [Backend(*fields) for fields in _native.backends()]


def list_plugins() -> list[Plugin]:
    """What discovery looked at, and why it skipped what it did."""
    return [Plugin(*fields) for fields in _native.plugins()]
