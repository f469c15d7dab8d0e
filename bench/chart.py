"""A bar for each row's speed-up, on a logarithmic axis, as SVG."""

import math
from collections.abc import Mapping
from html import escape

BARS, MARGIN, PITCH = 510, 50, 15
WIN, LOSS, INK, GRID = "#2a7ab0", "#c8502d", "#222", "#ddd"


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def draw(groups: Mapping[str, Mapping[str, float]], labels: int = 300) -> str:
    """`labels` is the width of the rows' names."""
    width = labels + BARS + MARGIN
    powers = [math.log2(ratio) for rows in groups.values() for ratio in rows.values()]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    height = PITCH * (3 + sum(len(rows) + 2 for rows in groups.values()))

    def place(power: float) -> float:
        return labels + (power - low) / (high - low) * BARS

    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for power in range(low, high + 1):
        x, colour = place(power), GRID if power else INK
        shapes.append(f'<path d="M{x:.1f} {PITCH + 5}V{height - PITCH}" stroke="{colour}"/>')
        shapes.append(_text(x, PITCH, f"{2.0**power:g}\N{MULTIPLICATION SIGN}", "middle"))
    y = PITCH
    for group, rows in groups.items():
        y += 2 * PITCH
        shapes.append(_text(labels - 8, y, group, "end", "bold"))
        for name, ratio in rows.items():
            y += PITCH
            left, right = sorted((place(0), place(math.log2(ratio))))
            colour = WIN if ratio >= 1 else LOSS
            shapes.append(
                f'<rect x="{left:.1f}" y="{y - 9}" width="{right - left:.1f}" height="11" fill="{colour}"/>'
            )
            shapes += [_text(labels - 8, y, name, "end"), _text(right + 4, y, f"{ratio:.2f}")]
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    font = f'font-family="sans-serif" font-size="11" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, *shapes, "</svg>\n"])
