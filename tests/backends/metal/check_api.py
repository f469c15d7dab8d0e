"""Compares all that the plugin's host code takes from Apple with metal-cpp: check_api.py SOURCE METAL_CPP

Nothing escapes: every word of api.h must belong to a declaration that is compared, and no other file may
send a message or make an enum's value of its own.
"""

import re
import sys
from pathlib import Path


def code_of(file):
    return re.sub(r"//.*", "", file.read_text())


def fields_in(body):
    return re.findall(r"(?:^|;)\s*(?:NS::)?(\w+) +(\w+)(?=;)", body, re.M)


def signature(result, parameters):
    return f"{result}({', '.join(parameters)})"


class Apple:
    """What metal-cpp declares, with classes named as in Objective-C."""

    def __init__(self, folder):
        files = [each for part in ("Foundation", "Metal") for each in sorted((folder / part).glob("*.hpp"))]
        # Metal 4's classes and enums have the same short names.
        text = "\n".join(code_of(each) for each in files if not each.name.startswith("MTL4"))
        self.classes = set(re.findall(r"_PRIVATE_DEF_CLS\((\w+)\)", text))
        self.functions = dict(re.findall(r'extern "C" [\w:]+\* +(\w+)\((.*)\);', text))
        self.structs = {
            name: fields_in(body)
            for name, body in re.findall(r"^struct (\w+)\n\{(.*?)^\}", text, re.M | re.S)
        }
        self.enums = {
            name: (held, dict(re.findall(r"(\w+) = ([^,\n]+)", body)))
            for held, name, body in re.findall(
                r"_(?:ENUM|OPTIONS)\((?:NS::)?(\w+), (\w+)\)\s*\{(.*?)\}", text, re.S
            )
        }
        self.bases = {
            f"MTL{name}": f"MTL{base}"
            for name, base in re.findall(r"public NS::Referencing<(\w+), (\w+)>", text)
        }
        self.methods = self.methods_in(text)

    def type_of(self, declaration, prefix):
        name = re.sub(r"\b(class|struct) ", "", declaration).strip()
        pointer = re.fullmatch(r"(?:const )?(?:(NS|MTL)::)?([A-Z_]\w+)(\*+)", name)
        if not pointer:
            return re.sub(r"\b(NS|MTL)::", "", name).replace("SEL", "Selector")
        # A template's parameter stands for any object.
        return "Id" if pointer[2].startswith("_") else (pointer[1] or prefix) + pointer[2] + pointer[3]

    def methods_in(self, text):
        selectors = dict(re.findall(r'_PRIVATE_DEF_SEL\((\w+),\s*"([^"]+)"', text))
        definition = (
            r"^_\w+_INLINE ([^\n(]+?) (NS|MTL)::(\w+)(?:<[^>]*>)?::\w+\(([^\n]*?)\)(?: const)?\n\{(.*?)^\}"
        )
        methods = {}
        for result, prefix, owner, parameters, body in re.findall(definition, text, re.M | re.S):
            if sent := re.search(r"sendMessage\w*(?:<.*>)?\(.*?_PRIVATE_SEL\((\w+)\)(.*)\);", body):
                types = {each.split()[-1]: each.rsplit(None, 1)[0] for each in parameters.split(",") if each}
                arguments = [
                    self.type_of(types.get(each.strip(), each), prefix) for each in sent[2].split(",")[1:]
                ]
                key = (prefix + owner.replace("Referencing", "Object"), selectors[sent[1]])
                methods.setdefault(key, set()).add(signature(self.type_of(result, prefix), arguments))
        return methods

    def signatures(self, owner, selector):
        found = self.methods.get((owner, selector), set())
        return found if found or owner not in self.bases else self.signatures(self.bases[owner], selector)

    def enumerator(self, enum, name):
        """Apple's names repeat the enum's, or a part of it."""
        values = self.enums[enum][1]
        names = (enum + name, name + enum, *(enum.removesuffix(end) + name for end in ("Options", "Version")))
        return next((values[each] for each in names if each in values), "unknown")


STRUCT = r"struct (\w+) \{((?:\s*\w+ \w+;)+)\s*\};"
ENUM = r"enum class (\w+) : (\w+) \{([^}]*)\};"
RECEIVER = r"namespace (\w+) \{([^}]*)\}"
MESSAGE = r'inline constexpr Message<"([\w:]+)",\s*([^(;]+)\(([^);]*)\)> \w+;'
FRAME = r'#pragma once|#include "backends/metal/objc.h"|namespace tops::metal \{|\}\s*\Z'


def our_type(declaration):
    return re.sub(r'An<"(\w+)">', r"\1*", declaration.strip())


def in_api(header, apple):
    for name, body in re.findall(STRUCT, header):
        if fields_in(body) != apple.structs.get(name):
            yield f"{name} has {apple.structs.get(name)}, not {fields_in(body)}"
    for enum, held, body in re.findall(ENUM, header):
        if enum not in apple.enums:
            yield f"{enum} is unknown"
            continue
        if held != apple.enums[enum][0]:
            yield f"{enum} is held in {apple.enums[enum][0]}, not {held}"
        for name, _, value in (each.strip().partition(" = ") for each in body.split(",") if each.strip()):
            if value != apple.enumerator(enum, name):
                yield f"{enum}::{name} is {apple.enumerator(enum, name)}, not {value}"
    for owner, block in re.findall(RECEIVER, header):
        for selector, result, parameters in re.findall(MESSAGE, block):
            ours = signature(our_type(result), [our_type(each) for each in parameters.split(",") if each])
            if ours not in (theirs := apple.signatures(owner, selector)):
                yield f"[{owner} {selector}] is {' or '.join(sorted(theirs)) or 'unknown'}, not {ours}"

    rest = re.sub(
        RECEIVER, lambda found: re.sub(MESSAGE, "", found[2]), re.sub(f"{STRUCT}|{ENUM}", "", header)
    )
    if rest := re.sub(FRAME, "", rest).strip():
        yield f"in api.h, this was not understood: {rest}"


def in_other_files(folder, apple):
    enums = "|".join(name for name, _, _ in re.findall(ENUM, code_of(folder / "api.h")))
    own_value = rf"\b(?:{enums})[({{]|_cast<(?:{enums})>"
    allowed = {"objc.h": {"Message<", "objc_msgSend", "sel_registerName", "objc_getClass"}}
    allowed["objc.cpp"] = {"objc_msgSend", "sel_registerName", "objc_getClass", "dlsym"}
    for file in sorted(each for each in folder.rglob("*.*") if each.name != "api.h"):
        code = code_of(file)
        words = re.findall(
            rf'Message<(?!")|Message<"|objc_msgSend\b|sel_registerName|objc_getClass|dlsym|{own_value}', code
        )
        for word in set(words) - allowed.get(file.name, set()):
            yield f"{file.name} goes around api.h: {word}"
        for name in re.findall(r"(?<!Id )\ballocate\(([^)]*)\)", code):
            if name.strip('"') not in apple.classes:
                yield f"the class {name.strip(chr(34))} is unknown"

    # metal-cpp does not declare the Objective-C runtime's own functions.
    for result, name, parameters in re.findall(r"(\S+) \(\*(\w+)\)\((.*)\);", code_of(folder / "objc.h")):
        if not name.startswith(("objc_", "sel_")) and (result, parameters) != (
            "Id",
            apple.functions.get(name),
        ):
            yield f"the function {name} is not {result}({parameters})"


def in_emulator(folder, apple):
    """It refuses a message that its class lacks, so this shows that each goes to the right class."""
    for file in sorted(folder.glob("*.cpp")):
        for owner, table in re.findall(r'new Class\(\s*"(\w+)",(.*?)\);', code_of(file), re.S):
            for selector in re.findall(r'\{"([\w:]+)",', table):
                if not apple.signatures(owner, selector):
                    yield f"the emulator's [{owner} {selector}] is unknown"


def faults(source, metal_cpp):
    apple = Apple(metal_cpp)
    plugin = source / "src/backends/metal"
    header = code_of(plugin / "api.h")
    yield from in_api(header, apple)
    yield from in_other_files(plugin, apple)
    yield from in_emulator(source / "tests/backends/metal/emulator", apple)
    counts = [len(re.findall(each, header)) for each in (MESSAGE, ENUM, STRUCT)]
    print("Compared: messages {}, enums {}, structs {}".format(*counts))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]), Path(sys.argv[2]))) or None)
