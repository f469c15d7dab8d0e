"""The results as lines for the terminal and as the tables of the performance pages."""

import platform
import re
import statistics
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import torch

import tensorops

from . import chart, limits
from .arrays import on_gpu
from .measure import Result
from .rows import THREADS, Group

DOCS = Path(__file__).resolve().parent.parent / "docs"
BEGIN, END = "<!-- bench/run writes from here -->", "<!-- bench/run writes up to here -->"
CPU_PEERS = {"PyTorch": "torch", "NumPy": "numpy", "SciPy": "scipy", "faiss": "faiss", "NumKong": "numkong"}
GPU_PEERS = {"PyTorch": "torch", "CuPy": "cupy"}
TIMES = "\N{MULTIPLICATION SIGN}"

Results = Sequence[tuple[Group, Sequence[Result]]]


def duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("\N{MICRO SIGN}s", 1e-6))
    unit, size = next((each for each in units if seconds >= 0.9995 * each[1]), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def machine() -> str:
    if on_gpu():
        return f"{torch.cuda.get_device_name()}: {limits.summary()}."
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE)
    tier = next(each.name for each in tensorops.list_backends() if each.device_type == "cpu")
    return f"{model[1] if model else platform.machine()}, {THREADS} threads, tier {tier}: {limits.summary()}."


def _cells(result: Result) -> list[str]:
    peer, floor = result.fastest, result.floor
    return [
        result.name,
        duration(result.seconds),
        f"{floor.seconds / result.seconds:.0%} of {floor.limit}" if floor else "",
        f"{result.ratio:.2f}{TIMES}" if result.ratio else "",
        duration(result.peers[peer]) if peer else "",
        peer or "",
    ]


def _remarks(result: Result) -> str:
    remarks = [f"{name} takes {duration(seconds)}" for name, seconds in result.bystanders.items()]
    return ". ".join(remarks + ([f"Wrong: {'; '.join(result.wrong)}"] if result.wrong else []))


def line(result: Result, verbose: bool) -> str:
    name, ours, share, ratio, theirs, peer = _cells(result)
    each = f"{result.seconds / result.elements * 1e9:.3g} ns/el"
    lines = [f"{name:44} {ours:>8} {each:>14} {share:>13} {ratio:>8} {theirs:>8} {peer}".rstrip()]
    if verbose:
        ranked = sorted(result.peers.items(), key=lambda item: item[1])
        lines += [f"    {name:40} {duration(seconds):>8}" for name, seconds in ranked]
    if _remarks(result):
        lines.append(f"    {_remarks(result)}")
    return "\n".join(lines)


def verdict(group: Group, results: Sequence[Result]) -> str:
    ratios = {result.name: result.ratio for result in results if result.ratio}
    if not ratios:
        return ""
    worst = min(ratios, key=ratios.__getitem__)
    return (
        f"Geometric mean {statistics.geometric_mean(ratios.values()):.2f}{TIMES} over {len(ratios)} rows; "
        f"the worst is {ratios[worst]:.2f}{TIMES} ({worst}). The goal: {group.goal}."
    )


def _table(results: Sequence[Result]) -> str:
    rows = [
        ["Row", "tensorops", "Share of the limit", "Speed-up", "Fastest peer", "Which", "Not counted"],
        ["---", "--:", "--:", "--:", "--:", "---", "---"],
        *([*_cells(result), _remarks(result)] for result in results),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def write(results: Results) -> Path:
    """Replaces what lies between the markers of the device's page, or adds it at the end."""
    page = DOCS / ("performance-cuda.md" if on_gpu() else "performance.md")
    picture = page.with_suffix(".svg")
    modules = GPU_PEERS if on_gpu() else CPU_PEERS
    peers = ", ".join(f"{name} {import_module(module).__version__}" for name, module in modules.items())
    parts = [
        BEGIN,
        machine(),
        f"Peers: {peers}.",
        f"![Speed-up over the fastest peer, by row]({picture.name})",
    ]
    for group, rows in results:
        parts += [f"### {group.name}", verdict(group, rows), _table(rows)]
    before, marked, rest = (page.read_text("utf-8") if page.exists() else "# Performance\n").partition(BEGIN)
    if marked and END not in rest:
        raise SystemExit(f"{page} lacks the line {END}")
    after = rest.partition(END)[2] if marked else "\n"
    bars = {group.name: {row.name: row.ratio for row in rows if row.ratio} for group, rows in results}
    picture.write_text(chart.draw(bars), "utf-8")
    page.write_text("\n\n".join([before.rstrip(), *parts, END]) + after, "utf-8")
    return page
