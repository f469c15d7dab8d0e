"""Times MiniLM as a service: python3 -m bench.serving, after a build with tests."""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.model import BUILD, ENVIRONMENT, ROOT, machine, run, write

PAGE = ROOT / "docs/graphs.md"
CALLERS, ROUNDS = (1, 2, 4), 7

Request = tuple[Any, ...]
Server = Callable[..., object]


def rate(server: Server, requests: Sequence[Request], callers: int) -> float:
    with ThreadPoolExecutor(callers) as pool:
        start = time.perf_counter()
        list(pool.map(lambda request: server(*request), requests))
        return len(requests) / (time.perf_counter() - start)


def cost_of_a_new_shape(server: Server, requests: Sequence[Request]) -> float:
    """The median of how much longer the first request of a shape takes than the second."""

    def seconds(request: Request) -> float:
        start = time.perf_counter()
        server(*request)
        return time.perf_counter() - start

    return statistics.median(seconds(request) - seconds(request) for request in requests)


def measure() -> str:
    """In a process that can import the package."""
    import numpy as np

    import tensorops
    from bench.networks import data, in_tensorops
    from bench.networks.architectures import MINILM

    arrays, requests = data.random_weights(MINILM), data.random_traffic()
    plain = {name: tensorops.from_dlpack(array) for name, array in arrays.items()}
    embed = in_tensorops.forward(MINILM, in_tensorops.constants(arrays))
    compiled = tensorops.compile(embed)
    servers: dict[str, Server] = {
        "Eager calls, plain weights": in_tensorops.forward(MINILM, plain),
        "Eager calls, constants": embed,
        "A compiled function": compiled,
        "A `Plan`": tensorops.compile(embed).plan(*requests[0]),
    }
    for request in requests:
        first, *others = (np.asarray(server(*request)) for server in servers.values())
        if not all(np.array_equal(first, other) for other in others):
            sys.exit("The results differ")
    arena = compiled.arena_bytes

    rates: dict[tuple[str, int], list[float]] = {}
    for _, callers, (name, server) in itertools.product(range(ROUNDS), CALLERS, servers.items()):
        rates.setdefault((name, callers), []).append(rate(server, requests * 2, callers))
    unseen = [data.random_inputs(MINILM, shape) for shape in itertools.product(range(1, 8), range(2, 17, 2))]
    extra = cost_of_a_new_shape(compiled, unseen)

    lines = [f"| Requests a second | {' | '.join(f'{n} at once' for n in CALLERS)} |"]
    lines.append(f"|---{'|--:' * len(CALLERS)}|")
    for name in servers:
        lines.append(
            f"| {name} | {' | '.join(f'{statistics.median(rates[name, n]):.0f}' for n in CALLERS)} |"
        )
    lines.append(
        f"\nThe function compiled {compiled.compile_count} times in all, and served one caller from an "
        f"arena of {arena / 1e6:.1f} MB.\nA shape that it has not seen adds {extra * 1e3:.2f} ms to the "
        "request, for tracing and for preparing the plan."
    )
    return "\n".join(lines)


def main() -> None:
    if sys.argv[1:] == ["--measure"]:
        print(measure())
        return
    parser = argparse.ArgumentParser("python3 -m bench.serving", description="Times MiniLM as a service.")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    given = parser.parse_args()
    command = (ROOT / ".deps/venv/bin/python", "-m", "bench.serving", "--measure")
    environment = ENVIRONMENT | {"PYTHONPATH": str(BUILD / "python"), "OMP_NUM_THREADS": "2"}
    table = run(*command, environment=environment).out.strip()
    text = f"{machine()}, two threads, from Python, medians of {ROUNDS}.\n\n{table}"
    print(text)
    if not given.no_write:
        write(PAGE, "bench/serving.py", text)


if __name__ == "__main__":
    main()
