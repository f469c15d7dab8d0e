"""Checks and times one row."""

from dataclasses import dataclass, replace

import torch

from . import limits, timing
from .arrays import on_gpu
from .rows import PEER_ALLOWANCE, Case, Contender, Row, Size

OURS, LIMIT = "tensorops", "the limit"


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    elements: int
    floor: limits.Floor | None
    peers: dict[str, float]
    # Not counted: the bystanders, and the peers whose result was wrong.
    bystanders: dict[str, float]
    wrong: dict[str, float]
    # Each contender's, if the case has a tolerance.
    errors: dict[str, float]

    @property
    def fastest(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.seconds if self.peers else None


def _build(row: Row, size: Size) -> Case:
    torch.manual_seed(0)
    case = row.build(size)
    return case if size.with_peers else replace(case, peers={}, bystanders={})


def _try_once(case: Case, call: Contender) -> tuple[float, float]:
    """The call's time and its error."""
    for out in case.outputs:
        # No contender may pass on what the last one wrote.
        out.logical_not_() if out.dtype == torch.bool else out[..., None].view(torch.uint8).fill_(0xFF)
    results = []
    seconds = timing.time_calls(lambda: results.append(call()))
    error = case.judge(results[0])
    # A GPU's first call includes compiling.
    return timing.time_calls(call) if on_gpu() else seconds, error


def _check(case: Case) -> tuple[dict[str, float], dict[str, float]]:
    """The time and the error of each contender's one call."""
    seconds, error = _try_once(case, case.ours)
    if not error <= 1:
        raise WrongResultError(f"the error of tensorops is {error:.3g} times what is allowed")
    times, errors = {OURS: seconds}, {OURS: error}
    for name, call in {**case.peers, **case.bystanders}.items():
        times[name], errors[name] = _try_once(case, call)
    return times, errors


def _wrong(errors: dict[str, float]) -> set[str]:
    return {name for name, error in errors.items() if not error <= PEER_ALLOWANCE}


def check_odd_shapes(row: Row, with_peers: bool) -> set[str]:
    """Returns the peers that were wrong."""
    return _wrong(_check(_build(row, Size(odd=True, with_peers=with_peers)))[1])


def measure(row: Row, scale: float, effort: timing.Effort, with_peers: bool) -> Result:
    case = _build(row, Size(scale=scale, with_peers=with_peers))
    first_calls, errors = _check(case)
    wrong = _wrong(errors)
    right = {name: call for name, call in case.peers.items() if name not in wrong}
    limit = limits.binding(case.work)
    probe = {LIMIT: limit.probe.call} if limit else {}
    times = timing.race({OURS: case.ours, **probe, **case.bystanders}, right, first_calls, effort)
    return Result(
        row.name,
        times[OURS] / case.repeats,
        case.work.elements,
        limit.floor(times[LIMIT]) if limit else None,
        {name: times[name] for name in right},
        {name: times[name] for name in case.bystanders},
        {name: first_calls[name] for name in sorted(wrong)},
        {name: error * case.tolerance for name, error in errors.items() if case.tolerance},
    )
