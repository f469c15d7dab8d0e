"""Runs the chosen rows, prints them, and writes the pages after a full run or with --update."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import torch

import tensorops

from . import options, report, timing
from .groups import GROUPS
from .measure import Result, WrongResultError, check_odd_shapes, measure
from .rows import THREADS, Group
from .survey import page, sample


def chosen_groups(every_group: Sequence[Group], given: argparse.Namespace) -> list[Group]:
    def is_chosen(title: str) -> bool:
        return given.rows is None or given.rows.search(title) is not None

    groups = [
        replace(g, rows=[row for row in g.rows if is_chosen(f"{g.name}: {row.name}")][given.part])
        for g in every_group
    ]
    return [group for group in groups if group.rows]


def run_group(group: Group, given: argparse.Namespace, failures: list[str]) -> list[Result]:
    is_survey = group.seed is not None
    print(f"\n{group.name}" + (f", seed {group.seed}" if is_survey else ""))
    effort = timing.QUICK if given.quick else timing.SURVEY if is_survey else timing.FULL
    results = []
    for row in group.rows:
        try:
            if given.check:
                wrong = sorted(check_odd_shapes(row, not given.no_peers))
                print(f"{row.name:44} right" + (f"; wrong: {'; '.join(wrong)}" if wrong else ""), flush=True)
                continue
            if not is_survey:
                check_odd_shapes(row, with_peers=False)
            results.append(measure(row, given.scale, effort, not given.no_peers))
            print(report.line(group, results[-1], given.verbose), flush=True)
        except (WrongResultError, RuntimeError, tensorops.Error) as error:
            failures.append(row.name)
            print(f"{row.name:44} FAILED: {error}", flush=True)
    print((page.verdict if is_survey else report.verdict)(group, results))
    return results


def main() -> None:
    given = options.parse()
    every_group = [*GROUPS[given.device], *([sample.group(given.seed)] if given.device == "cpu" else [])]
    groups = chosen_groups(every_group, given)
    if not groups:
        sys.exit("No row matches. --list names them.")
    if given.update and any(group not in every_group for group in groups):
        sys.exit("--update rewrites whole groups, but only some rows of one match.")
    if given.list:
        print("\n".join(f"{group.name}: {row.name}" for group in groups for row in group.rows))
        return
    if given.device == "cpu":
        tensorops.set_num_threads(THREADS)
        torch.set_num_threads(THREADS)
        import_module("faiss").omp_set_num_threads(THREADS)
    else:
        torch.set_default_device(given.device)
        # PyTorch's convolutions round float32 factors to 11 bits unless told not to.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
    if not given.check:
        print(report.machine())
    failures: list[str] = []
    results = [(group, run_group(group, given, failures)) for group in groups]
    if failures:
        sys.exit(f"tensorops failed, so nothing was written: {'; '.join(failures)}")
    if given.write:
        if groups[-1].seed is not None:
            print(f"Wrote {page.write(*results.pop())}")
        if results:
            print(f"Wrote {report.write(results, GROUPS[given.device])}")


main()
