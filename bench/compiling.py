"""Times compiling and tracing: python3 -m bench.compiling, after a build with tests."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from bench.model import BUILD, ENVIRONMENT, ROOT, machine, run, write

PAGE = ROOT / "docs/graphs.md"
LENGTHS, ROUNDS = (1000, 10_000, 100_000), 3
MICROSECONDS = "\N{MICRO SIGN}s"


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(length: int) -> list[float]:
    """In a process that can import the package."""
    import tensorops
    from tensorops import ops

    def chain(x: Any) -> Any:
        start = time.process_time()
        for i in range(length // 2):
            x = ops.tanh(ops.multiply(x, 1 + i / length))
        in_python.append(time.process_time() - start)
        return ops.sum(x)

    def descend(x: Any) -> Any:
        for _ in range(length // 10):
            x = ops.subtract(x, slope(x))
        return x

    tensorops.set_num_threads(1)
    in_python: list[float] = []
    plans = []
    x = ops.full(0.5, shape=[16], dtype="float32")
    gradient, slope = tensorops.grad(chain), tensorops.grad(lambda x: ops.sum(ops.tanh(x)))
    compiling = seconds(lambda: plans.append(gradient.plan(x)))
    running = seconds(lambda: plans[0](x))
    for function in (gradient, gradient, gradient, chain, chain):
        function(x)
    tracing, eager = in_python[3], in_python[5]
    many = seconds(lambda: tensorops.compile(descend).plan(x))
    return [plans[0].command_count, compiling, running, tracing, eager, many]


def row(length: int) -> str:
    command = (ROOT / ".deps/venv/bin/python", "-m", "bench.compiling", "--measure", length)
    environment = ENVIRONMENT | {"PYTHONPATH": str(BUILD / "python")}
    rounds = [json.loads(run(*command, environment=environment).out) for _ in range(ROUNDS)]
    commands, compiling, running, tracing, eager, many = map(statistics.median, zip(*rounds, strict=True))
    cells = [f"{length:,}", f"{commands:,}", f"{compiling:.3f} s", f"{running * 1e3:.1f} ms"]
    cells += [f"{each / length * 1e6:.2f} {MICROSECONDS}" for each in (tracing, eager)]
    return f"| {' | '.join(cells)} | {length // 10:,} in {many:.3f} s |"


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(int(sys.argv[2]))))
        return
    parser = argparse.ArgumentParser("python3 -m bench.compiling", description="Times compiling.")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    given = parser.parse_args()
    names = (
        "Ops | Commands, with the backward pass | Compiling | A run | Tracing an op | An eager op | Gradients"
    )
    head = f"| {names} |\n{'|--:' * 7}|"
    text = "\n".join(
        [f"{machine()}, one thread's processor time, medians of {ROUNDS}.\n", head, *map(row, LENGTHS)]
    )
    print(text)
    if not given.no_write:
        write(PAGE, "bench/compiling.py", text)


if __name__ == "__main__":
    main()
