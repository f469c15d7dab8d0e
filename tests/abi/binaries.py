"""A binary's interface as libabigail sees it, and abidiff's verdict on a change to it."""

import copy
import re
import subprocess
import tempfile
import xml.etree.ElementTree as xml
from pathlib import Path

from facts import code_of, printed_by

ABIDW = "abidw --exported-interfaces-only --no-architecture --no-corpus-path --no-show-locs --no-elf-needed"


def hide_private_structs(corpus, headers):
    """To a caller, a struct that no public header defines is only a name."""
    public = re.findall(r"struct (\w+) \{", code_of(headers))
    for struct in list(corpus.iter("class-decl")):
        if struct.get("name") not in public:
            struct.attrib = {key: struct.get(key) for key in ("name", "id")}
            struct.attrib |= {"is-struct": "yes", "is-declaration-only": "yes"}
            del struct[:]


def reachable(corpus):
    """The exported functions, and the types that they lead to."""
    types = {each.get("id"): each for each in corpus.iter() if each.get("id")}
    found = [each for each in corpus.iter("function-decl") if each.get("elf-symbol-id")]
    for declaration in found:  # which grows meanwhile
        found += [
            types.pop(part.get("type-id")) for part in declaration.iter() if part.get("type-id") in types
        ]
    return sorted(found, key=lambda each: (each.tag, each.get("name", ""), each.get("id", "")))


def describe(binary, headers):
    corpus = xml.fromstring("\n".join(printed_by(*ABIDW.split(), "--type-id-style", "hash", binary)))
    hide_private_structs(corpus, headers)
    declarations = reachable(corpus)
    units = corpus.findall("abi-instr")
    for unit in units:
        corpus.remove(unit)
    xml.SubElement(corpus, "abi-instr", {"address-size": "64", "language": "LANG_C99"}).extend(declarations)
    xml.indent(corpus)
    return corpus


def versions(corpus):
    """The exported functions, each with its symbol's version."""
    return {symbol.get("name"): symbol.get("version") for symbol in corpus.iter("elf-symbol")}


def without_growth(corpus, baseline):
    """Cuts each struct down to its old size. A field in what was padding stays, and so counts as a change."""
    corpus = copy.deepcopy(corpus)
    old_sizes = {struct.get("name"): struct.get("size-in-bits") for struct in baseline.iter("class-decl")}
    for struct in corpus.iter("class-decl"):
        old = old_sizes.get(struct.get("name"))
        if old and int(struct.get("size-in-bits", 0)) > int(old):
            struct[:] = [field for field in struct if int(field.get("layout-offset-in-bits")) < int(old)]
            struct.set("size-in-bits", old)
    return corpus


def abidiff(old, new, *options):
    """Its report, which is empty if there is no change. What it calls harmless may still break source."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "old.abi"), Path(folder, "new.abi")]
        for file, corpus in zip(files, (old, new), strict=True):
            xml.ElementTree(corpus).write(file, encoding="unicode")
        command = ["abidiff", "--no-default-suppression", "--harmless", *options, *files]
        result = subprocess.run(command, check=False, text=True, capture_output=True)
    return (
        f"abidiff exited with {result.returncode}\n{result.stdout}{result.stderr}"
        if result.returncode
        else ""
    )


def broken(baseline, corpus):
    """New functions and new fields at the end of a struct are no break."""
    return abidiff(baseline, without_growth(corpus, baseline), "--no-added-syms")
