"""Shows how many threads the networks could keep busy: python3 -m bench.tasks, after a build with tests.

A plan for 16 or 64 threads cuts its work as it would on a machine with that many cores. Here one thread runs
all the tasks, so a profile gives each loop's whole work, whatever the number of cores.
"""

import argparse
import json
import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from bench.model import BUILD, ENVIRONMENT, ROOT, TIMES, machine, run, write

if TYPE_CHECKING:
    from tensorops import Plan

PAGE = ROOT / "docs/internals/cpu.md"
THREADS, ROUNDS, STEPS_SHOWN = (16, 64), 5, 6


class Step(NamedTuple):
    title: str
    microseconds: float
    loops: list[tuple[int, float]]  # the tasks and the microseconds of each parallel loop

    def time_filling(self, threads: int) -> float:
        return sum(time for tasks, time in self.loops if tasks >= threads)

    def time_outside_loops(self) -> float:
        return self.microseconds - sum(time for _, time in self.loops)

    def time_on(self, threads: int) -> float:
        """If a loop's tasks are equally long, and sharing them costs nothing."""
        shared = sum(time * math.ceil(tasks / threads) / tasks for tasks, time in self.loops)
        return self.time_outside_loops() + shared


def step_of(event: dict[str, Any]) -> Step:
    loops = [(each["tasks"], each["dur"]) for each in event["args"]["loops"]]
    counts = ", ".join(str(tasks) for tasks, _ in loops) or "1"
    return Step(f"{counts} tasks: {event['name']} of {event['args']['operands']}", event["dur"], loops)


def profile(plan: "Plan", inputs: Sequence[Any]) -> list[Step]:
    """Each step at its fastest, which leaves out the first run."""
    runs = [json.loads(plan.profile(*inputs).chrome_trace)["traceEvents"] for _ in range(ROUNDS)]
    return [step_of(min(events, key=lambda event: event["dur"])) for events in zip(*runs, strict=True)]


def limiting_steps(steps: Sequence[Step], threads: int) -> list[str]:
    lost: Counter[str] = Counter()
    for step in steps:
        nanoseconds = 1e3 * (step.time_on(threads) - step.microseconds / threads)
        lost[step.title] += round(nanoseconds)
    total = 1e3 * sum(step.time_on(threads) for step in steps)
    return [f"  {time / total:4.0%}  {title}" for title, time in lost.most_common(STEPS_SHOWN)]


def measure(with_steps: bool) -> str:
    """In a process that can import the package."""
    import tensorops
    from bench.networks import data, in_tensorops

    heads = "".join(f" Filling {n} threads | At best on {n} |" for n in THREADS)
    lines, details = [f"| Network |{heads}", f"|---{'|--:' * 2 * len(THREADS)}|"], []
    for network, shape in data.WORKLOADS:
        if shape[:1] != (1,):
            continue
        title, inputs = data.title(network, shape), data.random_inputs(network, shape)
        forward = in_tensorops.forward(network, in_tensorops.constants(data.random_weights(network)))
        profiles = {
            n: profile(tensorops.compile(forward, stream=tensorops.Stream(threads=n)).plan(*inputs), inputs)
            for n in (1, *THREADS)
        }
        alone = sum(step.microseconds for step in profiles.pop(1))
        cells = [title]
        for n, steps in profiles.items():
            share = sum(step.time_filling(n) for step in steps) / sum(step.microseconds for step in steps)
            cells += [f"{share:.0%}", f"{alone / sum(step.time_on(n) for step in steps):.1f}{TIMES}"]
            serial = sum(step.time_outside_loops() for step in steps) / sum(step.time_on(n) for step in steps)
            details.append(
                f"\n{title}, {n} threads: {serial:.0%} of the time is outside loops. Most is lost in:"
            )
            details += limiting_steps(steps, n)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines + details if with_steps else lines)


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        print(measure("--steps" in sys.argv))
        return
    parser = argparse.ArgumentParser("python3 -m bench.tasks", description="Counts the networks' tasks.")
    parser.add_argument("--no-write", action="store_true", help="leave docs alone")
    parser.add_argument(
        "--steps", action="store_true", help="also list the steps that fall short, and write nothing"
    )
    given = parser.parse_args()
    command = (ROOT / ".deps/venv/bin/python", "-m", "bench.tasks", "--measure", *sys.argv[1:])
    environment = ENVIRONMENT | {"PYTHONPATH": str(BUILD / "python"), "OMP_THREAD_LIMIT": "1"}
    text = f"{machine()}, one thread.\n\n{run(*command, environment=environment).out.strip()}"
    print(text)
    if not given.no_write and not given.steps:
        write(PAGE, "bench/tasks.py", text)


if __name__ == "__main__":
    main()
