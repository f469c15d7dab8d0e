"""Usage: check.py CLANG FILE, where FILE is named from the root of the repository

Checks Metal source against the restrictions of the Metal Shading Language. A line that ends with
`// breaks: RULE` must break that rule, or cause a compiler error that contains those words. No other line may
break any.
"""

import gc
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import address_spaces
import subset
import syntax_tree

ROOT = Path(__file__).resolve().parents[4]
LIBRARY = ("metal_stdlib", "emulator/module.h")
OPTIONS = ["-nostdinc", "-Itests/backends/metal/emulator/include", "-Isrc", "-Itests", "-Wno-unknown-pragmas"]
AS_CXX14 = ["-x", "c++", "-std=c++14", "-pedantic-errors"]
AS_OPENCL = ["-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "-Xclang"]
EXTENSIONS = (
    "-cl-ext=-all,+cl_khr_fp16,+__opencl_c_int64,+__opencl_c_generic_address_space,"
    "+__opencl_c_program_scope_global_variables"
)
# The first two are in section 1.6.3 of the specification. The last is a hint that MLX gives too.
PRAGMAS = re.compile(r"#pragma (METAL fp contract\(off\)|STDC FP_CONTRACT OFF|clang loop )")

RULES = [*subset.RULES, *address_spaces.RULES, "pragma"]

Finding = tuple[str, int, str]


def foreign_pragmas(command: list[str]) -> Iterator[Finding]:
    file, line = "", 0
    for text in subprocess.run(
        [*command, "-E"], capture_output=True, text=True, check=False
    ).stdout.splitlines():
        line += 1
        if marker := re.match(r'# (\d+) "(.*)"', text):
            file, line = marker[2], int(marker[1]) - 1
        elif text.lstrip().startswith("#pragma") and not PRAGMAS.search(text):
            yield file, line, "pragma"


def findings(clang: str, source: str) -> Iterator[Finding]:
    yield from foreign_pragmas([clang, *OPTIONS, *AS_CXX14, source])
    for language, rules in (AS_CXX14, subset.RULES), ([*AS_OPENCL, EXTENSIONS], address_spaces.RULES):
        tree = syntax_tree.read([clang, *OPTIONS, *language, source], LIBRARY)
        yield from tree.errors
        for name, rule in rules.items():
            yield from ((node.file, node.line, name) for node in rule(tree))


def main(clang: str, source: str) -> int:
    found = set(findings(clang, source))
    marks = enumerate(Path(source).read_text().splitlines(), 1)
    planted = {line: text.split("// breaks: ")[1] for line, text in marks if "// breaks: " in text}
    faults = [
        f"{file}:{line}: {what}"
        for file, line, what in sorted(found)
        if file != source or line not in planted
    ]
    for line, rule in planted.items():
        here = [what for file, at, what in found if (file, at) == (source, line)]
        if rule not in (here if rule in RULES else " ".join(here)):
            faults.append(f"{source}:{line}: not found: {rule}")
    if planted:
        faults += [
            f"{source} does not break the rule: {rule}" for rule in RULES if rule not in planted.values()
        ]
    print("\n".join(faults) or f"{len(RULES)} rules; {len(planted)} planted violations, and no other")
    return 1 if faults else 0


if __name__ == "__main__":
    gc.disable()  # it would walk the growing trees again and again
    os.chdir(ROOT)
    sys.exit(main(*sys.argv[1:]))
