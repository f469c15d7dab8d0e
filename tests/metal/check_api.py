"""Compares the plugin's messages and constants with Apple's metal-cpp: check_api.py API_HEADER METAL_CPP"""

import re
import sys
from pathlib import Path

# Where a class gets the methods that are not its own.
BASES = {
    "NSObject": ["NSReferencing"],
    "MTLComputeCommandEncoder": ["MTLCommandEncoder"],
}
PLAIN = {"void", "bool", "Size", "const char*", "const void*", "void*", "Id", "Id*"}


def kind(declaration, enums):
    """A C++ type, reduced to how it is passed."""
    name = re.sub(r"\b(NS|MTL)::|\b(class|struct) ", "", declaration).strip()
    if name in PLAIN:
        return name
    if name in ("SEL", "Selector"):
        return "selector"
    if name in ("UInteger", "Integer", "uint64_t") or name in enums:
        return "64 bits"
    return "Id*" if name.endswith("**") else "Id" if name.endswith("*") else f"unknown: {name}"


def apples(folder):
    text = "\n".join(
        each.read_text() for part in ("Foundation", "Metal") for each in (folder / part).glob("*.hpp")
    )
    selectors = dict(re.findall(r'_PRIVATE_DEF_SEL\((\w+),\s*"([^"]+)"', text))
    enums = set(re.findall(r"_(?:ENUM|OPTIONS)\((?:NS::)?U?Integer, (\w+)\)", text))
    constants = {name: int(value) for name, value in re.findall(r"^\s+(\w+) = (\d+),?$", text, re.MULTILINE)}
    methods = {}
    definition = (
        r"^_\w+_INLINE ([^\n(]+?) (NS|MTL)::(\w+)(?:<[^>]*>)?::\w+\(([^\n]*?)\)(?: const)?\n\{(.*?)^\}"
    )
    for result, prefix, owner, parameters, body in re.findall(definition, text, re.MULTILINE | re.DOTALL):
        sent = re.search(r"sendMessage\w*(?:<.*>)?\(.*?_PRIVATE_SEL\((\w+)\)(.*)\);", body)
        if sent:
            types = {each.split()[-1]: each.rsplit(None, 1)[0] for each in parameters.split(",") if each}
            arguments = [kind(types.get(each.strip(), each), enums) for each in sent[2].split(",")[1:]]
            methods.setdefault((prefix + owner, selectors[sent[1]]), []).append(
                (kind(result, enums), arguments)
            )
    return methods, constants


def faults(header, folder):
    methods, constants = apples(folder)
    checked = 0
    for name, value in re.findall(r"UInteger k(\w+) = (\d+);", header):
        checked += 1
        if constants.get(name) != int(value):
            yield f"{name} is {constants.get(name)}, not {value}"
    for owner, block in re.findall(r"^namespace (\w+) \{\n(.*?)^\}", header, re.MULTILINE | re.DOTALL):
        for selector, result, parameters in re.findall(r'Message<"(.*)", (.*)\((.*)\)>', block):
            checked += 1
            ours = (kind(result, ()), [kind(each, ()) for each in parameters.split(",") if each])
            theirs = [
                each for base in (owner, *BASES.get(owner, ())) for each in methods.get((base, selector), ())
            ]
            if ours not in theirs:
                yield f"[{owner} {selector}] is {theirs or 'unknown'}, not {ours}"
    if checked != header.count("inline constexpr"):
        yield "some declarations were not understood"
    print(f"{checked} declarations were compared")


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]).read_text(), Path(sys.argv[2]))) or None)
