"""Tables and a chart from the benchmark's rows.

    python bench/results.py FOLDER RESULTS.json...

joins several runs, and writes results.md and results.svg to the folder.
"""

import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]

NAMES = {"hone": "Hone", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
COLOURS = {"onnxruntime": "#2a6fbb", "openvino": "#e08a1e"}


def markdown(records: list[dict[str, str]]) -> str:
    """A table with the first column aligned left, and the others right."""
    headings = list(dict.fromkeys(heading for record in records for heading in record))
    lines = [headings, *([record.get(heading, "") for heading in headings] for record in records)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "".join(
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |\n"
        for line in lines
    )


def _by_threads(rows: list[Row]) -> dict[int, list[Row]]:
    counts = sorted({row["threads"] for row in rows})
    return {count: [row for row in rows if row["threads"] == count] for count in counts}


def _mean_speedups(rows: list[Row]) -> dict[str, float]:
    peers = [peer for peer in COLOURS if all(peer in row["speedup"] for row in rows)]
    return {peer: statistics.geometric_mean(row["speedup"][peer] for row in rows) for peer in peers}


def _megabytes(count: float) -> str:
    return f"{count / 1e6:.0f}"


def _speedups(values: dict[str, float]) -> dict[str, str]:
    return {f"vs {NAMES[peer]}": f"{values[peer]:.2f}x" for peer in COLOURS if peer in values}


def _label(row: Row) -> dict[str, str]:
    return {"Model": row["model"], "Threads": str(row["threads"])}


def _speed(row: Row) -> dict[str, str]:
    return {
        **_label(row),
        **{f"{NAMES[name]} ms": f"{ms:.2f}" for name, ms in row["ms"].items() if name in NAMES},
        **_speedups(row["speedup"]),
        "Control": f"{row['speedup']['control']:.2f}x",
        "Error": f"{next(iter(row['error'].values())):.1e}",
    }


def _building(row: Row) -> dict[str, str]:
    build = row["build"]
    record = _label(row)
    if "seconds" in build:
        record |= {"Build s": f"{build['seconds']:.1f}", "Peak MB": _megabytes(build["peak_bytes"])}
    if build.get("trials"):
        record |= {
            "Trials": str(build["trials"]),
            "Failed": str(build["trials_failed"]),
            "Trials/s": f"{build['trials'] / build['search_seconds']:.1f}",
            "In cost model": f"{build['cost_model_seconds'] / build['search_seconds']:.0%}",
            "vs default": f"{build['default_ms'] / build['tuned_ms']:.2f}x",
        }
    sizes = {"ONNX MB": row["model_bytes"], "Library MB": row["library_bytes"]}
    return record | {heading: _megabytes(count) for heading, count in sizes.items()}


def _footprint(row: Row) -> dict[str, str]:
    starts = {NAMES[name]: start for name, start in row["footprint"].items()}
    return {
        **_label(row),
        **{f"{name} private MB": _megabytes(s["private_bytes"]) for name, s in starts.items()},
        **{
            f"{name} first result ms": f"{1e3 * start['first_result_seconds']:.0f}"
            for name, start in starts.items()
        },
    }


def tables(rows: list[Row]) -> str:
    speeds = []
    for threads, group in _by_threads(rows).items():
        mean = {"Model": "geometric mean", "Threads": str(threads)}
        speeds += [*map(_speed, group), mean | _speedups(_mean_speedups(group))]
    footprints = [_footprint(row) for row in rows if "footprint" in row]
    parts = [speeds, list(map(_building, rows)), footprints]
    return "\n".join(markdown(records) for records in parts if records)


def _text(x: float, y: float, text: str, anchor: str = "start", weight: str = "normal") -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">{text}</text>'
    )


def _bar(x: float, y: float, width: float, peer: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="11" fill="{COLOURS[peer]}"/>'


def chart(rows: list[Row]) -> str:
    """Hone's speed over each peer's, with a panel for each thread count."""
    left, top, panel, pitch = 130, 76, 330, 32
    groups = _by_threads(rows)
    labels = [*dict.fromkeys(row["model"] for row in rows), "geometric mean"]
    peers = list(_mean_speedups(rows))
    unit = (panel - 60) / math.ceil(max(row["speedup"][peer] for row in rows for peer in peers))
    width, bottom = max(left + panel * len(groups), 500), top + pitch * len(labels)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(_text(10, 22, "Hone's speed over that of", weight="bold"))
    for index, peer in enumerate(peers):
        parts += [_bar(215 + 140 * index, 12, 11, peer), _text(231 + 140 * index, 22, NAMES[peer])]
    parts += [_text(left - 10, top + pitch * i + 16, name, "end") for i, name in enumerate(labels)]
    for index, (threads, group) in enumerate(groups.items()):
        x = left + panel * index
        parts.append(_text(x, top - 18, f"{threads} thread{'s' * (threads > 1)}", weight="bold"))
        speedups = {row["model"]: row["speedup"] for row in group}
        for name, values in (speedups | {labels[-1]: _mean_speedups(group)}).items():
            for place, peer in enumerate(peers):
                y, length = top + pitch * labels.index(name) + 12 * place, unit * values[peer]
                label = _text(x + max(length, unit) + 5, y + 10, f"{values[peer]:.2f}x")
                parts += [_bar(x, y, length, peer), label]
        parts.append(f'<path d="M{x + unit:.0f} {top - 6}V{bottom}" stroke="#222"/>')
        parts.append(_text(x + unit, bottom + 14, "equal", "middle"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 24}" '
        f'font-family="sans-serif" font-size="12" fill="#222">\n{chr(10).join(parts)}\n</svg>\n'
    )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    runs = [json.loads(Path(file).read_text())["rows"] for file in sys.argv[2:]]
    latest = list({(row["model"], row["threads"]): row for run in runs for row in run}.values())
    Path(sys.argv[1], "results.md").write_text(tables(latest))
    Path(sys.argv[1], "results.svg").write_text(chart(latest))
