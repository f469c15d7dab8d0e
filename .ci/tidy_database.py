"""Turns a GCC build's compile_commands.json into one for clang-tidy, with one command for each of our files.

Usage: tidy_database.py BUILD_FOLDER OUTPUT_FOLDER CLANG...

The CPU backend is compiled once for each tier, and clang-tidy would run every one of those commands. It
cannot read GCC's precompiled headers either, so the command CLANG... makes them again.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OWN_FOLDERS = [ROOT / name for name in ("capi", "examples", "python", "src", "tests")]
GCC_ONLY = re.compile(r"-fno-(thread-jumps|tree-.+|version-loops-for-strides)|-fsched.+|--param=.+")
DATABASE = "compile_commands.json"


def is_own(file: str) -> bool:
    return any(Path(file).resolve().is_relative_to(folder) for folder in OWN_FOLDERS)


class Headers:
    """Precompiles each of CMake's headers once, with the flags of the first file that uses it."""

    def __init__(self, clang: list[str], folder: Path) -> None:
        self.clang = clang
        self.folder = folder
        self.made: dict[str, Path] = {}

    def substitute(self, arguments: list[str], directory: str) -> list[str]:
        """Takes a command that ends in: -include HEADER -o OBJECT -c SOURCE."""
        if "-include" not in arguments:
            return arguments
        at = arguments.index("-include")
        header = arguments[at + 1]
        if header not in self.made:
            self.made[header] = self.folder / f"{len(self.made)}.pch"
            flags = [*arguments[1:at], "-w", "-fpch-instantiate-templates", "-x", "c++-header"]
            subprocess.run([*self.clang, *flags, header, "-o", self.made[header]], cwd=directory, check=True)
        return [*arguments[:at], "-include-pch", str(self.made[header]), *arguments[at + 2 :]]


def main(build: Path, output: Path, clang: list[str]) -> None:
    entries: list[dict[str, str]] = json.loads((build / DATABASE).read_text())
    # The last command for a file is the one that stays.
    entries.sort(key=lambda entry: "-mavx512" in entry["command"])
    chosen = {entry["file"]: entry for entry in entries if is_own(entry["file"])}
    if not chosen:
        sys.exit(f"{build / DATABASE} has no file of {ROOT}")
    output.mkdir(parents=True, exist_ok=True)
    headers = Headers(clang, output.resolve())
    for entry in chosen.values():
        arguments = [word for word in shlex.split(entry["command"]) if not GCC_ONLY.fullmatch(word)]
        entry["command"] = shlex.join(headers.substitute(arguments, entry["directory"]))
    (output / DATABASE).write_text(json.dumps(list(chosen.values()), indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
