"""Where the build under test is, from the variables that CMakeLists.txt sets, and what it offers."""

import os
import tempfile
from pathlib import Path

import binaries
import facts

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent.parent
BUILD = Path(os.environ["BUILD"])
BASELINE = HERE / "baseline"
V1_HEADERS = HERE / "v1/include/tensorops"
HEADERS = sorted((SOURCE / "include/tensorops").glob("*.h"))
OPS_HEADER = BUILD / "include/tensorops/ops.h"
CLEAN = {
    name: value for name, value in os.environ.items() if not name.startswith(("TENSOROPS_", "LD_LIBRARY"))
}


def compile_c(source, output, includes, *options):
    flags = [f"-I{folder}" for folder in includes]
    facts.printed_by(os.environ["CC"], "-std=c99", "-g", *flags, source, "-o", output, *options)


def library(file=os.environ["LIBRARY"]):
    return binaries.describe(file, HEADERS)


def plugin(includes=(SOURCE / "include",)):
    """The library's own functions never meet the structs of plugin.h. A plugin's entry point leads to all."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "plugin.so")
        compile_c(HERE / "v1/plugin.c", file, includes, "-shared", "-fPIC")
        return binaries.describe(file, HEADERS)


def schemas(**environment):
    return facts.printed_by(os.environ["SCHEMAS"], env=CLEAN | environment)


def constants():
    return facts.constants([*HEADERS, OPS_HEADER])


INTERFACES = {"libtensorops.abi": library, "plugin.abi": plugin}
LISTS = {"schemas.txt": schemas, "constants.txt": constants}


def stored_interface(name):
    return binaries.xml.parse(BASELINE / name).getroot()


def stored_list(name):
    return (BASELINE / name).read_text().splitlines()
