"""The store's size during the soak with retention on, as a line for each database."""

from collections.abc import Mapping
from html import escape
from typing import Any

from infra.benchmark.systems import SYSTEMS

_WIDTH, _HEIGHT = 720, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 560, 40, 245
_COLOURS = ("#1f6feb", "#bc4c00")
_TICKS = 4


def svg(part: Mapping[str, Any]) -> str:
    series = {
        system: figure["series"]
        for system, figures in part["systems"].items()
        for figure in figures
        if figure.get("series")
    }
    points = [point for one in series.values() for point in one]
    longest, largest = (max(values) for values in zip(*points, strict=True))

    def x(seconds: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * seconds / longest:.1f}"

    def y(size: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * size / largest:.1f}"

    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="12" fill="#1f2328">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        '<text x="10" y="22" font-weight="bold">The size of the store, with retention on</text>',
    ]
    for tick in range(_TICKS + 1):
        seconds, size = longest * tick / _TICKS, largest * tick / _TICKS
        lines += [
            f'<path d="M{_LEFT} {y(size)}H{_RIGHT}" stroke="#d8dee4"/>',
            f'<text x="10" y="{y(size)}" dy="4">{size / 1e6:.1f} MB</text>',
            f'<text x="{x(seconds)}" y="{_BOTTOM + 20}" dx="-10">{seconds:.0f} s</text>',
        ]
    for number, (system, sizes) in enumerate(sorted(series.items())):
        colour, title = _COLOURS[number], escape(SYSTEMS[system].title)
        path = " ".join(f"{x(seconds)},{y(size)}" for seconds, size in sizes)
        lines += [
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>',
            f'<text x="{_RIGHT + 12}" y="{_TOP + 4 + 20 * number}" fill="{colour}">{title}</text>',
        ]
    return "\n".join([*lines, "</svg>", ""])
