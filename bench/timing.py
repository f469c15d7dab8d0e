"""Times contenders in alternating turns."""

import statistics
import time
from collections.abc import Mapping
from typing import NamedTuple

import torch

from .arrays import on_gpu
from .rows import Contender


class Effort(NamedTuple):
    rounds: int
    turn_seconds: float


FULL = Effort(rounds=7, turn_seconds=0.04)
SURVEY = Effort(rounds=5, turn_seconds=0.01)
QUICK = Effort(rounds=3, turn_seconds=0.015)

# Calls are timed in batches at least this long, so that reading the clock does not count.
BATCH_SECONDS = 2e-4
# On a GPU, so that waiting for the last call does not.
GPU_BATCH_SECONDS = 5e-3
WARM_UP_SECONDS = 5e-3
# A call this slow needs no warming up.
SLOW_SECONDS = 0.25
# After the first round, a peer this many times slower than the fastest one takes no more turns.
HOPELESS = 2.5


def wait_for_quiet() -> None:
    """Sleeps until the last contender's threads have stopped spinning."""
    nap = 0.012
    for _ in range(0 if on_gpu() else 50):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


def time_calls(call: Contender, count: int = 1) -> float:
    """The time of one call among several in a row, until their work is done."""
    finish: Contender = torch.cuda.synchronize if on_gpu() else lambda: None
    finish()
    start = time.perf_counter()
    for _ in range(count):
        call()
    finish()
    return (time.perf_counter() - start) / count


def _turn(call: Contender, seconds: float) -> float:
    wait_for_quiet()
    start = time.perf_counter()
    once = time_calls(call)
    if once > SLOW_SECONDS:
        return once
    while time.perf_counter() < start + WARM_UP_SECONDS:
        once = time_calls(call)
    batch = max(1, round((GPU_BATCH_SECONDS if on_gpu() else BATCH_SECONDS) / once))
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        times.append(time_calls(call, batch))
    return statistics.median(times)


def race(
    always: Mapping[str, Contender],
    peers: Mapping[str, Contender],
    first_calls: Mapping[str, float],
    effort: Effort,
) -> dict[str, float]:
    """Each contender's median time. `first_calls` has the times of the calls that were checked."""
    contenders = {**always, **peers}
    fastest = min((first_calls[name] for name in peers), default=0.0)
    too_slow = max(SLOW_SECONDS, HOPELESS * fastest)
    times = {
        name: [
            first_calls[name]
            if name in peers and first_calls[name] > too_slow
            else _turn(call, effort.turn_seconds)
        ]
        for name, call in contenders.items()
    }
    fastest = min((times[name][0] for name in peers), default=0.0)
    # Calls that take seconds vary little.
    rounds = min(effort.rounds, 3) if fastest > 1 else effort.rounds
    for _ in range(rounds - 1):
        for name, call in contenders.items():
            if name in always or times[name][0] <= HOPELESS * fastest:
                times[name].append(_turn(call, effort.turn_seconds))
    return {name: statistics.median(each) for name, each in times.items()}
