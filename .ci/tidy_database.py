"""Copies a build's compile_commands.json, keeping one command for each of the project's own files.

Usage: tidy_database.py BUILD_FOLDER OUTPUT_FOLDER

The CPU backend is compiled once for each tier, and clang-tidy would run every one of those commands.
"""

import json
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OWN_FOLDERS = [ROOT / name for name in ("capi", "examples", "python", "src", "tests")]
GCC_ONLY = re.compile(
    r" (-fno-(thread-jumps|tree-\S+|version-loops-for-strides)|-fschedule-insns|-fsched-pressure|--param=\S+)"
)
# clang-tidy cannot read GCC's. Doing without also shows that each file includes what it needs.
PRECOMPILED = re.compile(r' -Winvalid-pch -include ("[^"]*"|\S+)')
DATABASE = "compile_commands.json"


def is_own(file: str) -> bool:
    return any(Path(file).resolve().is_relative_to(folder) for folder in OWN_FOLDERS)


def main(build: Path, output: Path) -> None:
    entries: list[dict[str, str]] = json.loads((build / DATABASE).read_text())
    # The last command for a file is the one that stays.
    entries.sort(key=lambda entry: "-mavx512" in entry["command"])
    chosen = {entry["file"]: entry for entry in entries if is_own(entry["file"])}
    for entry in chosen.values():
        entry["command"] = PRECOMPILED.sub("", GCC_ONLY.sub("", entry["command"]))
    if not chosen:
        sys.exit(f"{build / DATABASE} has no file of {ROOT}")
    output.mkdir(parents=True, exist_ok=True)
    (output / DATABASE).write_text(json.dumps(list(chosen.values()), indent=1))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
