"""Finds the tests that did not run, and reports those that expected.txt does not list.

With --stage, which names a stage of CI, any such test makes the status 1.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree


class Skip(NamedTuple):
    test: str
    message: str
    case: str = ""


def in_output(test: str, output: str) -> Iterator[Skip]:
    """What pytest -rsxX, `tensorops check` and test_properties print."""
    output = re.sub(r"\[NON-XML-CHAR-0x1B\]\[[0-9;]*m", "", output)  # colours, as CTest writes them
    for case, message in re.findall(r"^SKIPPED \[\d+\] (\S+): (.*)", output, re.M):
        yield Skip(test, message.strip(), case)
    for case in re.findall(r"^X(?:FAIL|PASS) (.*)", output, re.M):
        yield Skip(test, f"expected to fail: {case.strip()}")
    for message in re.findall(r"^SKIPPED, .*|\b\d+ deselected", output, re.M):
        yield Skip(test, message)
    for op, reasons in re.findall(r"^skip +(\S+) +0 passed.*((?:\n +skipped: .*)*)", output, re.M):
        for message in re.findall(r"skipped: (.*)", reasons) or ["it has no case"]:
            yield Skip(test, message, op)


def in_junit(file: Path) -> Iterator[Skip]:
    for case in ElementTree.parse(file).iter("testcase"):
        test, output = case.attrib["name"], case.findtext("system-out", "").strip()
        inner = list(in_output(test, output))
        yield from inner
        if case.get("status") == "disabled":
            yield Skip(test, "disabled")
        elif case.get("status") == "notrun" and not inner:
            yield Skip(test, output.rpartition("\n")[2].removeprefix("Skipped: ") or "skipped")


def in_catch2_log(file: Path) -> Iterator[Skip]:
    for line in file.read_text(errors="replace").splitlines():
        program, case, message = line.split("\t", 2)
        yield Skip(program, message.strip(), case)


def unregistered(source: Path, listing: Path) -> Iterator[Skip]:
    """The calls that add a test and that CMake did not reach, and the hidden cases that no test names."""
    ctest = json.loads(listing.read_text())
    graph = ctest["backtraceGraph"]
    reached = {(Path(graph["files"][node["file"]]).resolve(), node.get("line")) for node in graph["nodes"]}
    for file in sorted(source.glob("tests/**/CMakeLists.txt")):
        lines = [*file.read_text().splitlines(), ""]
        for number, line in enumerate(lines, 1):
            is_call = re.match(r"\s*\w*add_\w*tests?\(", line)
            # A disabled test only holds the place of others.
            if is_call and "DISABLED" not in lines[number] and (file.resolve(), number) not in reached:
                yield Skip(f"{file.relative_to(source)}:{number}", f"not registered: {line.strip()}")

    commands = " ".join(word for test in ctest["tests"] for word in test.get("command", []))
    for file in sorted(source.glob("tests/**/*.cpp")):
        for tag in sorted(set(re.findall(r'"(?:\[[^]"]*\])*\[(?:\.|!hide)(\w*)\]', file.read_text()))):
            if not re.search(rf"(?<!~)\[\.?{tag or '[.]'}\]", commands):
                yield Skip(str(file.relative_to(source)), f"no test runs the hidden tag {tag}")


def uncompiled(source: Path, commands: Path) -> Iterator[Skip]:
    """The files of Catch2 cases that are in no program."""
    entries = json.loads(commands.read_text()) if commands.exists() else []
    compiled = {Path(entry["directory"], entry["file"]).resolve() for entry in entries}
    for file in sorted(source.glob("tests/**/*.cpp")):
        if re.search(r"^\w*TEST_CASE\w*\(", file.read_text(), re.M) and file.resolve() not in compiled:
            yield Skip(str(file.relative_to(source)), "no program has this file")


def unexpected(skips: list[Skip], stage: str) -> list[Skip]:
    lines = Path(__file__).with_name("expected.txt").read_text().splitlines()
    accepted = [line.split(maxsplit=2) for line in lines if line and not line.startswith("#")]
    return [
        skip
        for skip in dict.fromkeys(skips)
        if not any(all(map(fnmatchcase, (stage, skip.test, skip.message), each)) for each in accepted)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stage", default="")
    parser.add_argument("--junit", type=Path, help="from ctest --output-junit")
    parser.add_argument("--catch2", type=Path, help="what listener.cpp wrote")
    parser.add_argument("--check", type=Path, help="the output of tensorops check")
    parser.add_argument("--listing", type=Path, help="from ctest --show-only=json-v1")
    parser.add_argument("--compiled", type=Path, help="the build's compile_commands.json")
    parser.add_argument("--source", type=Path, default=Path(__file__).resolve().parents[2])
    arguments = parser.parse_args()

    skips: list[Skip] = []
    if arguments.junit:
        skips += in_junit(arguments.junit)
    if arguments.catch2:
        skips += in_catch2_log(arguments.catch2)
    if arguments.check:
        skips += in_output("check", arguments.check.read_text())
    if arguments.listing:
        skips += unregistered(arguments.source, arguments.listing)
    if arguments.compiled:
        skips += uncompiled(arguments.source, arguments.compiled)

    found = unexpected(skips, arguments.stage or "tests")
    if found:
        print("\nThese did not run. In CI that is a failure, unless tests/skips/expected.txt lists them:")
    for skip in found:
        print(f"  {skip.test}: {skip.message}" + (f" ({skip.case})" if skip.case else ""))
    return 1 if found and arguments.stage else 0


if __name__ == "__main__":
    sys.exit(main())
