"""The workloads as bars: a panel for each, with the median and the range of the rounds."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from infra.benchmark.results import WORKLOADS, number
from infra.benchmark.systems import SYSTEMS

_COLUMNS = 2
_WIDTH, _HEIGHT = 430, 170
_LABELS, _BARS, _ROW = 145, 215, 20
_OURS, _PEERS = "#1f6feb", "#a8b1bb"


def svg(report: Mapping[str, Any]) -> str:
    workloads = report["workloads"]
    width, height = _COLUMNS * _WIDTH, -(-len(workloads) // _COLUMNS) * _HEIGHT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for place, (name, result) in enumerate(workloads.items()):
        row, column = divmod(place, _COLUMNS)
        lines.append(f'<g transform="translate({column * _WIDTH + 10} {row * _HEIGHT})">')
        lines += [*_panel(name, result), "</g>"]
    return "\n".join([*lines, "</svg>", ""])


def _panel(name: str, result: Mapping[str, Any]) -> Iterator[str]:
    better = "more" if WORKLOADS[name].is_rate else "less"
    title = f"{name.capitalize()}, {result['unit']}: {better} is better"
    yield f'<text y="22" font-weight="bold">{escape(title)}</text>'
    scale = _BARS / max(one["max"] for one in result["systems"].values())
    for row, system in enumerate(one for one in SYSTEMS if one in result["systems"]):
        found, top = result["systems"][system], 34 + row * _ROW
        median, least, most = (found[which] * scale for which in ("median", "min", "max"))
        colour = _PEERS if SYSTEMS[system].is_peer else _OURS
        yield f'<text y="{top + 11}">{escape(SYSTEMS[system].title)}</text>'
        yield f'<rect x="{_LABELS}" y="{top}" width="{median:.1f}" height="14" fill="{colour}"/>'
        yield f'<path d="M{_LABELS + least:.1f} {top + 7}H{_LABELS + most:.1f}" stroke="#1f2328"/>'
        yield f'<text x="{_LABELS + most + 6:.1f}" y="{top + 11}">{number(found["median"])}</text>'
