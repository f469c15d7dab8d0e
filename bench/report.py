"""The results as lines for the terminal and as the tables of the performance pages."""

import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

import torch

import tensorops

from . import chart, limits
from .arrays import on_gpu
from .measure import OURS, Result
from .rows import THREADS, Group

DOCS = Path(__file__).resolve().parent.parent / "docs"
BEGIN, END = "<!-- bench/run writes from here -->", "<!-- bench/run writes up to here -->"
CPU_PEERS = {
    "ONNX Runtime": "onnxruntime",
    "PyTorch": "torch",
    "NumPy": "numpy",
    "SciPy": "scipy",
    "faiss": "faiss",
    "NumKong": "numkong",
    "numexpr": "numexpr",
}
GPU_PEERS = {"PyTorch": "torch", "CuPy": "cupy"}
HEADINGS = ["Row", "tensorops", "Share of the limit", "Speed-up", "Fastest peer", "Which"]
ERROR_HEADINGS = ["Error", "Peer's error"]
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


def conditions() -> list[str]:
    modules = GPU_PEERS if on_gpu() else CPU_PEERS
    peers = ", ".join(f"{name} {import_module(module).__version__}" for name, module in modules.items())
    return [machine(), f"Peers: {peers}."]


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


def _error(result: Result, name: str | None) -> str:
    return f"{result.errors[name]:.1e}" if name in result.errors else ""


def _errors(result: Result) -> list[str]:
    return [_error(result, OURS), _error(result, result.fastest)] if result.errors else []


def _beside(result: Result, name: str) -> str:
    """A bystander's time, and our speed-up over it."""
    if name not in result.bystanders:
        return ""
    seconds = result.bystanders[name]
    return f"{duration(seconds)}, {seconds / result.seconds:.2f}{TIMES}"


def _remarks(group: Group, result: Result) -> str:
    others = {name: seconds for name, seconds in result.bystanders.items() if name not in group.columns}
    remarks = [f"{name} takes {duration(seconds)}" for name, seconds in others.items()]
    return ". ".join(remarks + ([f"Wrong: {'; '.join(result.wrong)}"] if result.wrong else []))


def line(group: Group, result: Result, verbose: bool) -> str:
    name, ours, share, ratio, theirs, peer = _cells(result)
    each = f"{result.seconds / result.elements * 1e9:.3g} ns/el"
    columns = "".join(f" | {c} {_beside(result, c):>15}" for c in group.columns if c in result.bystanders)
    columns += f" | errors {' '.join(_errors(result))}" if result.errors else ""
    lines = [f"{name:44} {ours:>8} {each:>14} {share:>13} {ratio:>8} {theirs:>8} {peer}{columns}".rstrip()]
    if verbose:
        ranked = sorted(result.peers.items(), key=lambda item: item[1])
        lines += [
            f"    {name:40} {duration(seconds):>8} {_error(result, name)}".rstrip()
            for name, seconds in ranked
        ]
    if _remarks(group, result):
        lines.append(f"    {_remarks(group, result)}")
    return "\n".join(lines)


def _summary(ratios: Mapping[str, float]) -> str:
    worst = min(ratios, key=ratios.__getitem__)
    return (
        f"{statistics.geometric_mean(ratios.values()):.2f}{TIMES} over {len(ratios)} rows; "
        f"the median is {statistics.median(ratios.values()):.2f}{TIMES}, "
        f"and the worst is {ratios[worst]:.2f}{TIMES} ({worst})."
    )


def verdict(group: Group, results: Sequence[Result]) -> str:
    ratios = {result.name: result.ratio for result in results if result.ratio}
    if not ratios:
        return ""
    sentences = [f"Geometric mean {_summary(ratios)}"]
    for name in group.columns:
        right = [each for each in results if name not in each.wrong]
        if right:
            against = {each.name: each.bystanders[name] / each.seconds for each in right}
            sentences.append(f"Against {name}, {_summary(against)}")
    return " ".join(sentences)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def _table(group: Group, results: Sequence[Result]) -> str:
    extra = [*group.columns, *(ERROR_HEADINGS if any(each.errors for each in results) else ())]
    rows = [
        [*HEADINGS, *extra, "Not counted"],
        ["---", "--:", "--:", "--:", "--:", "---", *("--:" for _ in extra), "---"],
        *(
            [
                *_cells(result),
                *(_beside(result, name) for name in group.columns),
                *_errors(result),
                _remarks(group, result),
            ]
            for result in results
        ),
    ]
    return markdown_table(rows)


def _ratios_in(section: str) -> dict[str, float]:
    """From the table itself, so that the chart also shows the groups of an earlier run."""
    rows = [line[2:].split(" | ") for line in section.splitlines() if line.startswith("| ")]
    ratios = {cells[0]: cells[HEADINGS.index("Speed-up")] for cells in rows[2:]}
    return {name: float(ratio.removesuffix(TIMES)) for name, ratio in ratios.items() if ratio}


def split_page(page: Path) -> tuple[str, str, str]:
    """What is before the markers, between them and after them."""
    before, marked, rest = (page.read_text("utf-8") if page.exists() else "# Performance\n").partition(BEGIN)
    if marked and END not in rest:
        raise SystemExit(f"{page} lacks the line {END}")
    old, _, after = rest.partition(END) if marked else ("", "", "\n")
    return before, old, after


def write(results: Results, every_group: Sequence[Group]) -> Path:
    """Replaces these groups between the markers of the device's page, and keeps the others."""
    page = DOCS / ("performance-cuda.md" if on_gpu() else "performance.md")
    picture = page.with_suffix(".svg")
    before, old, after = split_page(page)
    preamble, *pieces = (each.strip() for each in re.split(r"^### (.*)", old, flags=re.MULTILINE))
    sections = dict(zip(pieces[::2], pieces[1::2], strict=True))

    is_apart = bool(preamble) and len(results) < len(every_group)
    if not is_apart:
        preamble = "\n\n".join([*conditions(), f"![Speed-up over the fastest peer, by row]({picture.name})"])
    for group, rows in results:
        note = [" ".join(["From a run of its own.", *conditions()])] if is_apart else []
        sections[group.name] = "\n\n".join([verdict(group, rows), *note, _table(group, rows)])

    kept = {group.name: sections[group.name] for group in every_group if group.name in sections}
    picture.write_text(chart.draw({name: _ratios_in(text) for name, text in kept.items()}), "utf-8")
    parts = [f"### {name}\n\n{text}" for name, text in kept.items()]
    page.write_text("\n\n".join([before.rstrip(), BEGIN, preamble, *parts, END]) + after, "utf-8")
    return page
