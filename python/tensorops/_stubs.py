"""Writes the type stub of `tensorops.ops` for the build: python -m tensorops._stubs FILE"""

import sys
import textwrap
from inspect import Parameter, Signature
from pathlib import Path

from ._registry import Attribute, OpInfo, describe_op, list_ops
from ._signatures import (
    BACKWARD_OPTIONS,
    backward_doc,
    backward_signature,
    forward_doc,
    forward_signature,
    spelling,
)

# Ops are named like built-ins (`abs`, `sum`), so nothing here relies on a bare function name.
HEADER = """\
# Generated from the registry.
from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsComplex, SupportsFloat, SupportsIndex, TypeAlias, TypeVar, overload

from ._native import Op, Stream, Tensor, _Array

_Operand: TypeAlias = _Array | SupportsFloat | SupportsComplex | complex
_Operands: TypeAlias = _Operand | Sequence[_Operand | None]
_Out = TypeVar("_Out", bound=_Array)

def __getattr__(name: str) -> Op: ...
"""

# By the names in _registry.ATTRIBUTE_TYPES.
ATTRIBUTE_ANNOTATIONS = {
    "bool": "bool",
    "int": "SupportsIndex",
    "float": "SupportsFloat",
    "string": "str",
    "dtype": "object",
    "ints": "SupportsIndex | Iterable[SupportsIndex]",
    "floats": "SupportsFloat | Iterable[SupportsFloat]",
}
OPTION_ANNOTATIONS = {name: option.annotation for name, option in BACKWARD_OPTIONS.items()}


def _attribute_type(attribute: Attribute) -> str:
    return f"Literal{list(attribute.choices)}" if attribute.choices else ATTRIBUTE_ANNOTATIONS[attribute.type]


def _parameters(info: OpInfo, signature: Signature, overrides: dict[str, str]) -> str:
    types = OPTION_ANNOTATIONS | {spelling(a.name): _attribute_type(a) for a in info.attributes}
    parts = ["self", "/"]
    starred = False
    for name, parameter in signature.parameters.items():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            parts.append(f"*{name}: _Operands")
            starred = True
            continue
        is_keyword = parameter.kind is Parameter.KEYWORD_ONLY
        if is_keyword and not starred:
            parts.append("*")
            starred = True
        default = {Parameter.empty: "", None: " | None = None"}.get(parameter.default, " = ...")
        annotation = (types[name] if is_keyword else "_Operand") + default
        parts.append(f"{name}: {overrides.get(name, annotation)}")
    return ", ".join(parts)


def _method(name: str, parameters: str, result: str, doc: str) -> str:
    text = doc.replace("\\", "\\\\").replace('"', '\\"')
    return f"def {name}({parameters}) -> {result}:\n" + textwrap.indent(f'"""{text}\n"""\n', "    ")


def _forward_overloads(info: OpInfo) -> list[tuple[dict[str, str], str]]:
    """For each overload, the parameters that it narrows and its result."""
    plain = {"out": "None = None", "want": "None = None"}
    count = sum(not slot.optional for slot in info.outputs)
    if any(slot.variadic for slot in info.outputs):
        return [(plain, "tuple[Tensor, ...]"), ({}, "Any")]
    if count == 1 and info.dynamic_shape:
        return [(plain, "Tensor"), ({"out": "None = None"}, "Any")]
    if count == 1:
        return [(plain, "Tensor"), (plain | {"out": "_Out"}, "_Out"), ({}, "Any")]
    return [(plain, f"tuple[{', '.join(['Tensor'] * count) or '()'}]"), ({}, "Any")]


def _op_stub(info: OpInfo) -> str:
    methods = [
        "@overload\n"
        + _method("__call__", _parameters(info, forward_signature(info), narrowed), result, forward_doc(info))
        for narrowed, result in _forward_overloads(info)
    ]
    parameters = _parameters(info, backward_signature(info), {})
    methods.append(_method("backward", parameters, "tuple[Any, ...]", backward_doc(info)))
    body = textwrap.indent("".join(methods), "    ")
    return f"class _op_{info.name}:\n{body}\n{spelling(info.name)}: _op_{info.name}\n"


def stub() -> str:
    return "\n".join([HEADER, *(_op_stub(describe_op(name)) for name in list_ops())])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(stub(), encoding="utf-8")
