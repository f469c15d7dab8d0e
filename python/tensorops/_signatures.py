"""An op's signatures and docstrings, from its entry in the registry.

src/tools/common/description.cpp does the same job for C. The package cannot share it: it describes plugins'
ops at run time through the C API alone, and in Python's terms.
"""

import keyword
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import NamedTuple

from ._registry import Attribute, OpInfo, Slot

_WIDTH = 100


class Option(NamedTuple):
    """A keyword that every op takes."""

    default: object
    annotation: str  # for the type stub


FORWARD_OPTIONS = {
    "out": Option(None, "_Array | Sequence[_Array | None]"),
    "want": Option(None, "str | Sequence[str]"),
    "backend": Option(None, "str"),
    "order": Option(None, "str"),
    "stream": Option(None, "Stream"),
}
BACKWARD_OPTIONS = {
    "grads": Option(Parameter.empty, "_Operands"),
    "inputs": Option((), "_Operands"),
    "outputs": Option((), "_Operands"),
    "accumulate": Option(False, "bool | str | Sequence[str]"),
} | FORWARD_OPTIONS


def spelling(name: str) -> str:
    """`lambda` is `lambda_` in Python."""
    return name + "_" if keyword.iskeyword(name) else name


def _input_parameters(inputs: Sequence[Slot]) -> list[Parameter]:
    parameters = []
    has_default = False
    for slot in inputs:
        has_default |= slot.optional
        if slot.variadic:
            parameters.append(Parameter(spelling(slot.name), Parameter.VAR_POSITIONAL))
        else:
            default = None if has_default else Parameter.empty
            parameters.append(
                Parameter(spelling(slot.name), Parameter.POSITIONAL_OR_KEYWORD, default=default)
            )
    return parameters


def _with_keywords(parameters: list[Parameter], info: OpInfo, options: Mapping[str, Option]) -> Signature:
    attributes = {spelling(a.name): Parameter.empty if a.required else a.default for a in info.attributes}
    parameters = [each for each in parameters if each.name not in attributes]
    for name, default in [*attributes.items(), *((name, option.default) for name, option in options.items())]:
        if all(name != each.name for each in parameters):
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    return Signature(parameters)


def forward_signature(info: OpInfo) -> Signature:
    return _with_keywords(_input_parameters(info.inputs), info, FORWARD_OPTIONS)


def backward_signature(info: OpInfo) -> Signature:
    return _with_keywords([], info, BACKWARD_OPTIONS)


def _section(title: str, entries: Iterable[str]) -> str:
    lines = [
        textwrap.fill(each, _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8) for each in entries
    ]
    return "\n".join([f"{title}:", *lines]) if lines else ""


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def _slot_entry(slot: Slot) -> str:
    notes = " (optional)" * slot.optional + " (by position, or as one list)" * slot.variadic
    return f"{spelling(slot.name)}{notes}: {slot.doc}".removesuffix(": ")


def _attribute_entry(attribute: Attribute) -> str:
    choices = f" One of: {', '.join(attribute.choices)}." if attribute.choices else ""
    return f"{spelling(attribute.name)}: {attribute.doc}{choices}"


def _accuracy(ulps: float, note: str) -> str:
    return textwrap.fill(f"Error bound: {ulps:g} ULP. {note}".strip(), _WIDTH)


def _needs_entry(info: OpInfo, slot: Slot) -> str:
    groups = [
        ("the gradient of {}", info.outputs, slot.needs_output_grads),
        ("input {}", info.inputs, slot.needs_inputs),
        ("output {}", info.outputs, slot.needs_outputs),
        ("the shape of {}", info.inputs, slot.needs_input_shapes & ~slot.needs_inputs),
    ]
    needs = [
        form.format(s.name) for form, slots, mask in groups for i, s in enumerate(slots) if mask >> i & 1
    ]
    return f"{slot.name}: needs {', '.join(needs) or 'nothing'}."


def forward_doc(info: OpInfo) -> str:
    parts = [
        textwrap.fill(info.doc, _WIDTH),
        _section("Inputs", map(_slot_entry, info.inputs)),
        _section("Attributes", map(_attribute_entry, info.attributes)),
        _section("Outputs", map(_slot_entry, info.outputs)),
        "The outputs' sizes depend on the data, so `out` is refused." * info.dynamic_shape,
        "It takes the float8 storage types too." * info.takes_storage_types,
        _accuracy(info.forward_ulps, info.accuracy),
    ]
    return _paragraphs(parts)


def backward_doc(info: OpInfo) -> str:
    if not info.differentiable:
        return f"{info.name} has no derivative, so this raises tensorops.Error."
    parts = [
        f"The gradients of {info.name}'s inputs, as a tuple with None for each input that has none.",
        _section("Gradients", (_needs_entry(info, slot) for slot in info.inputs if slot.differentiable)),
        _accuracy(info.backward_ulps, info.accuracy),
    ]
    return _paragraphs(parts)
