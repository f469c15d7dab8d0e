"""The survey's results, as a summary by family of ops and as a chart with the slowest rows first."""

import statistics
import textwrap
from collections.abc import Sequence
from pathlib import Path

import tensorops

from .. import chart, report
from ..measure import Result
from ..report import TIMES
from ..rows import Group

PAGE = report.DOCS / "survey.md"
BEHIND, SLOW = 0.9, 0.6
LABEL_LETTERS, LABEL_WIDTH = 100, 600


def _ratios(results: Sequence[Result]) -> list[float]:
    return [each.ratio for each in results if each.ratio]


def _keeping_up(ratios: Sequence[float]) -> str:
    return f"{sum(ratio >= BEHIND for ratio in ratios) / len(ratios):.0%}"


def _count_slow(ratios: Sequence[float]) -> str:
    return str(sum(ratio < SLOW for ratio in ratios))


def verdict(group: Group, results: Sequence[Result]) -> str:
    ratios = _ratios(results)
    if not ratios:
        return ""
    return (
        f"{report.verdict(group, results)} {_keeping_up(ratios)} of the rows are at {BEHIND}{TIMES} or more, "
        f"and {_count_slow(ratios)} are under {SLOW}{TIMES}. The seed is {group.seed}."
    )


def _by_family(results: Sequence[Result]) -> str:
    families: dict[str, list[float]] = {}
    for each in results:
        families.setdefault(tensorops.describe_op(each.name.split()[0]).family, []).extend(_ratios([each]))
    rows = [
        [name, str(len(r)), f"{statistics.geometric_mean(r):.2f}{TIMES}", _keeping_up(r), _count_slow(r)]
        for name, r in sorted(families.items())
    ]
    headings = ["Family", "Rows", "Geometric mean", f"At {BEHIND}{TIMES} or more", f"Under {SLOW}{TIMES}"]
    return report.markdown_table([headings, ["---", "--:", "--:", "--:", "--:"], *rows])


def _slow_rows(ranked: Sequence[tuple[float, Result]]) -> str:
    rows = [
        [
            f"`{each.name}`",
            report.duration(each.seconds),
            f"{ratio:.2f}{TIMES}",
            report.duration(ratio * each.seconds),
            each.fastest or "",
        ]
        for ratio, each in ranked
        if ratio < SLOW
    ]
    headings = ["Row", "tensorops", "Speed-up", "Fastest peer", "Which"]
    return report.markdown_table([headings, ["---", "--:", "--:", "--:", "---"], *rows])


def write(group: Group, results: Sequence[Result]) -> Path:
    ranked = sorted(((each.ratio, each) for each in results if each.ratio), key=lambda pair: pair[0])
    picture = PAGE.with_suffix(".svg")
    bars = {
        f"{place}. {textwrap.shorten(each.name, LABEL_LETTERS)}": ratio
        for place, (ratio, each) in enumerate(ranked, 1)
    }
    before, _, after = report.split_page(PAGE)
    parts = [
        *report.conditions(),
        verdict(group, results),
        _by_family([each for _, each in ranked]),
        f"### Rows under {SLOW}{TIMES}",
        _slow_rows(ranked),
        "### Every row",
        f"![Speed-up over the fastest peer, slowest row first]({picture.name})",
    ]
    picture.write_text(chart.draw({group.name: bars}, LABEL_WIDTH), "utf-8")
    PAGE.write_text("\n\n".join([before.rstrip(), report.BEGIN, *parts, report.END]) + after, "utf-8")
    return PAGE
