"""Times examples/finetune.c beside PyTorch: python3 -m bench.training, after a build with tests.

As in model.py, each turn is a process of its own, and this one imports only the standard library.
"""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench.model import (
    BUILD,
    ENVIRONMENT,
    MODEL,
    PEERS,
    ROOT,
    THREADS,
    TIMES,
    machine,
    run,
    sample_ids,
    set_up,
    write,
)

FINETUNE = BUILD / "tests/model/finetune"
PAGE = ROOT / "docs/training.md"
LENGTHS = (256, 512)
# PyTorch makes AdamW's state in the first step, and its heap still grows in the second.
WARM_UP, TIMED = 2, 3
# Keeping freed memory saves page faults, but can raise the peak.
USUAL_ALLOCATOR = ENVIRONMENT | {"GLIBC_TUNABLES": ""}


class Turn(NamedTuple):
    version: str
    losses: list[float]
    speeds: list[float]
    megabytes: float


class Result(NamedTuple):
    version: str
    speed: float
    megabytes: float


def tensorops(ids: Path, length: int, environment: dict[str, str]) -> Turn:
    with tempfile.TemporaryDirectory() as folder:
        options = ("--ids", "--length", length, "--threads", THREADS)
        done = run(FINETUNE, *options, MODEL, ids, folder, environment=environment)
    steps = re.findall(r"loss ([\d.]+), ([\d.]+) tokens a second", done.out)
    return Turn("", [float(loss) for loss, _ in steps], [float(speed) for _, speed in steps], done.megabytes)


def pytorch(ids: Path, length: int, environment: dict[str, str]) -> Turn:
    done = run(*PEERS, "train", MODEL, ids, length, environment=environment)
    return Turn(megabytes=done.megabytes, **json.loads(done.out))


def speed(turn: Turn) -> float:
    return statistics.median(turn.speeds[WARM_UP:])


def race(length: int, rounds: int) -> dict[str, Result]:
    contenders = {"tensorops": tensorops, "PyTorch": pytorch}
    turns: dict[str, list[Turn]] = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as scratch:
        ids = Path(scratch) / "ids.txt"
        ids.write_text(sample_ids((WARM_UP + TIMED) * length + 1))
        # The first round is not timed.
        for environment in [USUAL_ALLOCATOR] + [ENVIRONMENT] * rounds:
            for name, take_turn in contenders.items():
                os.sync()
                turns[name].append(turn := take_turn(ids, length, environment))
                print(f"{length:4} {name:9} {speed(turn):7.1f} tokens/s {turn.megabytes:6.0f} MB", flush=True)
            ours, theirs = (each[-1].losses for each in turns.values())
            if any(abs(a - b) > 1e-3 for a, b in zip(ours, theirs, strict=True)):
                sys.exit(f"The losses differ, so nothing was written: {ours} against PyTorch's {theirs}")
    return {
        name: Result(
            each[0].version, statistics.median(map(speed, each[1:])), min(turn.megabytes for turn in each)
        )
        for name, each in turns.items()
    }


def section(results: dict[int, dict[str, Result]], rounds: int) -> str:
    version = next(iter(results.values()))["PyTorch"].version
    lines = [
        f"{machine()}, {THREADS} threads, medians of {rounds}. Peer: Transformers {version}.",
        "",
        "| Tokens a step | Program | Tokens/s | Over PyTorch | Peak memory |",
        "|--:|---|--:|--:|--:|",
    ]
    for length, both in results.items():
        lines += [
            f"| {length} | {name} | {result.speed:.0f} | {result.speed / both['PyTorch'].speed:.2f}{TIMES} "
            f"| {result.megabytes:.0f} MB |"
            for name, result in both.items()
        ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.training", description="Times a training step.")
    parser.add_argument("--quick", action="store_true", help="one round of one size, and leave docs alone")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    given = parser.parse_args()
    rounds, lengths = (1, LENGTHS[:1]) if given.quick else (3, LENGTHS)
    set_up()
    text = section({length: race(length, rounds) for length in lengths}, rounds)
    print(f"\n{text}")
    if not (given.quick or given.no_write):
        write(PAGE, "bench/training.py", text)


if __name__ == "__main__":
    main()
