"""What the library says of itself. The records are not tuples, so that they can gain fields."""

from dataclasses import dataclass
from typing import Any

from . import _native

# By their TOPS_ATTR_* codes.
ATTRIBUTE_TYPES = ("none", "bool", "int", "float", "string", "dtype", "ints", "floats")


@dataclass(frozen=True)
class Slot:
    name: str
    doc: str
    optional: bool
    variadic: bool
    differentiable: bool
    # What an input's gradient needs, as masks of slots.
    needs_output_grads: int
    needs_inputs: int
    needs_outputs: int
    needs_input_shapes: int


@dataclass(frozen=True)
class Attribute:
    name: str
    doc: str
    type: str
    required: bool
    default: object
    choices: tuple[str, ...]


@dataclass(frozen=True)
class OpInfo:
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
    takes_complex: bool


@dataclass(frozen=True)
class Backend:
    name: str
    device_type: str
    origin: str


@dataclass(frozen=True)
class Plugin:
    path: str
    loaded: bool
    detail: str


@dataclass(frozen=True)
class Library:
    name: str
    loaded: bool
    version: str
    detail: str  # its file if loaded, else why it is not
    backend: str  # the one that takes no call without it, or ""


def list_ops() -> list[str]:
    """The names of all ops, those of plugins too, in alphabetical order."""
    return sorted(_native.op_names())


def _attribute(name: str, doc: str, code: int, *rest: Any) -> Attribute:
    return Attribute(name, doc, ATTRIBUTE_TYPES[code], *rest)


def describe_op(name: str) -> OpInfo:
    """An op's entry in the registry."""
    *fields, inputs, outputs, attributes, dynamic_shape, takes_storage_types, takes_complex = (
        _native.describe_op(name)
    )
    fields += [tuple(Slot(*each) for each in slots) for slots in (inputs, outputs)]
    fields += [
        tuple(_attribute(*each) for each in attributes),
        dynamic_shape,
        takes_storage_types,
        takes_complex,
    ]
    return OpInfo(*fields)


def list_backends() -> list[Backend]:
    """The backends that were found, best first."""
    return [Backend(*fields) for fields in _native.backends()]


def list_libraries() -> list[Library]:
    """The vendors' libraries that the backends call. This tries to load each."""
    return [Library(*fields) for fields in _native.libraries()]


def list_plugins() -> list[Plugin]:
    """What discovery looked at, and why it skipped what it did."""
    return [Plugin(*fields) for fields in _native.plugins()]
