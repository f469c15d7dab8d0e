"""Times the compiling of long chains: python3 -m bench.compiling, after a build with tests."""

import argparse
import json
import statistics
import sys
import time
from typing import Any

from bench.model import BUILD, ENVIRONMENT, ROOT, machine, run, write

PAGE = ROOT / "docs/graphs.md"
LENGTHS, ROUNDS = (1000, 10_000, 100_000), 3


def measure(length: int) -> list[float]:
    """In a process that can import the package."""
    import tensorops

    def chain(x: Any) -> Any:
        for i in range(length // 2):
            x = tensorops.ops.tanh(tensorops.ops.multiply(x, 1 + i / length))
        return tensorops.ops.sum(x)

    x = tensorops.ops.full(0.5, shape=[16], dtype="float32")
    gradient = tensorops.grad(chain)
    start = time.perf_counter()
    plan = gradient.plan(x)
    compiled = time.perf_counter()
    gradient(x)
    return [plan.command_count, compiled - start, time.perf_counter() - compiled]


def row(length: int) -> str:
    command = (ROOT / ".deps/venv/bin/python", "-m", "bench.compiling", "--measure", length)
    environment = ENVIRONMENT | {"PYTHONPATH": str(BUILD / "python")}
    rounds = [json.loads(run(*command, environment=environment).out) for _ in range(ROUNDS)]
    commands, compiling, running = map(statistics.median, zip(*rounds, strict=True))
    each = f"{compiling / length * 1e6:.0f} \N{MICRO SIGN}s"
    return f"| {length:,} | {commands:,} | {compiling:.3f} s | {each} | {running * 1e3:.1f} ms |"


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(int(sys.argv[2]))))
        return
    parser = argparse.ArgumentParser("python3 -m bench.compiling", description="Times compiling.")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    given = parser.parse_args()
    head = (
        "| Ops | Commands, with the backward pass | Compiling | For each op | A run |\n|--:|--:|--:|--:|--:|"
    )
    text = "\n".join([f"{machine()}, medians of {ROUNDS}.\n", head, *map(row, LENGTHS)])
    print(text)
    if not given.no_write:
        write(PAGE, "bench/compiling.py", text)


if __name__ == "__main__":
    main()
