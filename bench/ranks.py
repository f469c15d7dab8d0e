"""Measures the two MPI examples on 1 to 4 ranks: python3 -m bench.ranks, after a build with tests.

Open MPI's own monitoring counts the bytes that are sent. Each rank runs under this module, which reads
what the kernel has counted for it.
"""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench.model import BUILD, ROOT, TIMES, machine, run, write

PAGE = ROOT / "docs/distributed.md"
ROWS, WIDTH, QUERIES, K = 2_000_000, 128, 2000, 10
RANKS, ROUNDS = (1, 2, 3, 4), 3
DIGITS_STEPS = 12 * 44
ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml_monitoring_enable": "1",
    "OMPI_MCA_pml_monitoring_enable_output": "3",
}
MAKE_DATA = f"""
import sys, numpy as np
rng = np.random.default_rng(0)
for path, rows in zip(sys.argv[1:], ({ROWS}, {QUERIES})):
    np.save(path, rng.standard_normal((rows, {WIDTH}), np.float32))
"""


class Usage(NamedTuple):
    """Each is the most that any rank has."""

    read: float
    sent: float
    resident: float
    processor: float
    elapsed: float


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def watch(folder: str, command: list[str]) -> None:
    before, start = bytes_read(), time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    spent = usage.ru_utime + usage.ru_stime
    own = Usage(bytes_read() - before, 0, usage.ru_maxrss * 1024, spent, time.perf_counter() - start)
    Path(folder, f"{os.getpid()}.json").write_text(json.dumps(own))
    sys.exit(status != 0)


def job(ranks: int, *command: object) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        environment = ENVIRONMENT | {"OMPI_MCA_pml_monitoring_filename": f"{folder}/sent"}
        watched = (sys.executable, "-m", "bench.ranks", "--watch", folder, *command)
        run("mpirun", "--oversubscribe", "-n", ranks, *watched, environment=environment)
        each = [json.loads(path.read_text()) for path in Path(folder).glob("*.json")]
        sent = [
            sum(map(int, re.findall(r"^[EI]\t\d+\t\d+\t(\d+) bytes", path.read_text(), re.MULTILINE)))
            for path in Path(folder).glob("sent*")
        ]
    return Usage(*map(max, zip(*each, strict=True)))._replace(sent=max(sent))


def measure(*command: object) -> dict[int, Usage]:
    rounds = [{ranks: job(ranks, *command) for ranks in RANKS} for _ in range(ROUNDS)]
    return {n: Usage(*map(statistics.median, zip(*(each[n] for each in rounds), strict=True))) for n in RANKS}


def projection(pair: Usage) -> str:
    """From two ranks, which had a core each."""
    ranks, rows = 256, 1e9
    share = rows / ranks / (ROWS / 2)
    gigabytes = rows * WIDTH * 4 / 1e9
    return (
        f"**A projection, not a measurement:** a billion such vectors take {gigabytes:.0f} GB. "
        f"If the two-rank row\nscales, each of {ranks} such ranks would hold {gigabytes / ranks:.0f} GB, "
        f"answer those queries in {pair.elapsed * share:.0f} s, "
        f"and send {pair.sent * (ranks - 1) / 1e6:.0f} MB,\n"
        "which grows with the ranks and not with the base. That leaves out the disk, the network, "
        "and the memory\nbandwidth that the ranks of one machine share."
    )


def section(search: dict[int, Usage], training: dict[int, Usage]) -> str:
    lines = [
        f"{machine()}, {os.cpu_count()} cores, one thread a rank, medians of {ROUNDS}. "
        f"Euclidean search for the {K} nearest of {QUERIES:,} queries, "
        f"in {ROWS:,} {TIMES} {WIDTH} `float32`:",
        "",
        "| Ranks | Read | Sent | Peak memory | Processor time | Elapsed |",
        "|--:|--:|--:|--:|--:|--:|",
    ]
    lines += [
        f"| {n} | {u.read / 1e6:.0f} MB | {u.sent / 1e6:.2f} MB | {u.resident / 1e6:.0f} MB "
        f"| {u.processor:.2f} s | {u.elapsed:.2f} s |"
        for n, u in search.items()
    ]
    lines += ["", projection(search[2])]
    lines += ["", "Training the digits net:", "", "| Ranks | Sent in a step | Processor time | Elapsed |"]
    lines += ["|--:|--:|--:|--:|"]
    lines += [
        f"| {n} | {u.sent / DIGITS_STEPS / 1e3:.0f} kB | {u.processor:.2f} s | {u.elapsed:.2f} s |"
        for n, u in training.items()
    ]
    return "\n".join(lines)


def main() -> None:
    if sys.argv[1:2] == ["--watch"]:
        watch(sys.argv[2], sys.argv[3:])
    parser = argparse.ArgumentParser("python3 -m bench.ranks", description="Measures the MPI examples.")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = (f"{folder}/base.npy", f"{folder}/queries.npy")
        run(ROOT / ".deps/venv/bin/python", "-c", MAKE_DATA, *files)
        os.sync()
        search = measure(BUILD / "bin/example_knn_mpi", *files, K, "euclidean")
    digits = (ROOT / "examples/data/digits.npy", ROOT / "examples/data/digits_labels.npy")
    text = section(search, measure(BUILD / "bin/example_digits_mpi", *digits))
    print(text)
    if not given.no_write:
        write(PAGE, "bench/ranks.py", text)


if __name__ == "__main__":
    main()
