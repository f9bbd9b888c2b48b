"""Draws latency against search time."""

import math
from dataclasses import dataclass

COLOURS = ["#e08a1e", "#2a6fbb", "#3c9a5f", "#8a5fb0"]
WIDTH, HEIGHT, LEFT, TOP, GAP = 230, 170, 50, 52, 20


@dataclass(frozen=True)
class Panel:
    title: str
    lines: dict[str, list[tuple[float, float]]]  # seconds, and the latency from then on


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def _ticks(low: float, high: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(size * power for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 5)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _panel(panel: Panel, left: float, logarithmic: bool) -> list[str]:
    times, latencies = zip(*(point for line in panel.lines.values() for point in line), strict=True)
    margin = 0.06 * (max(latencies) - min(latencies)) + 1e-3
    low, high, end = min(latencies) - margin, max(latencies) + margin, max(times)

    def x(seconds: float) -> float:
        share = math.log(max(seconds, 1), max(end, 2)) if logarithmic else seconds / end
        return left + WIDTH * share

    def y(latency: float) -> float:
        return TOP + HEIGHT * (high - latency) / (high - low)

    parts = [_text(left + WIDTH / 2, TOP - 8, panel.title)]
    for tick in _ticks(low, high):
        parts.append(f'<path d="M{left} {y(tick):.0f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(_text(left - 5, y(tick) + 4, f"{tick:g}", "end"))
    for tick in (1, 3, 10, 30, 100, 300, 1000) if logarithmic else _ticks(0, end):
        if tick <= end:
            parts.append(_text(x(tick), TOP + HEIGHT + 16, f"{tick:g}"))
    parts.append(_text(left + WIDTH / 2, TOP + HEIGHT + 33, "seconds of search"))
    for colour, line in zip(COLOURS, panel.lines.values(), strict=False):
        steps = "".join(f"H{x(seconds):.1f}V{y(latency):.1f}" for seconds, latency in line)
        path = f"M{left} {y(line[0][1]):.1f}{steps}"
        parts.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.6"/>')
    return parts


def chart(panels: list[Panel], caption: str = "Milliseconds", logarithmic: bool = False) -> str:
    pitch = LEFT + WIDTH + GAP
    parts = ['<rect width="100%" height="100%" fill="white"/>', _text(10, 20, caption, "start")]
    names = panels[0].lines if len(panels[0].lines) > 1 else {}
    for index, (colour, name) in enumerate(zip(COLOURS, names, strict=False)):
        parts.append(_text(250 + 110 * index, 20, f"&#9644; {name}", "start", colour))
    for index, panel in enumerate(panels):
        parts += _panel(panel, LEFT + pitch * index, logarithmic)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{max(pitch * len(panels), 600)}" '
        f'height="{TOP + HEIGHT + 42}" font-family="sans-serif" font-size="12">\n'
        f"{chr(10).join(parts)}\n</svg>\n"
    )
