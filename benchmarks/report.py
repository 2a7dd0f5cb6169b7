"""Rows as a Markdown table and as a plot."""

import json
import math
from collections.abc import Iterator, Sequence

import vl_convert

from benchmarks.measure import Figure, Row

PEERS = ("agent-switchboard", "etcd", "boring-semantic-layer", "ccusage", "LiteLLM", "Portkey")


def number(value: float) -> str:
    """Three significant digits."""
    places = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{round(value, places):,.{max(places, 0)}f}"


def _figure(figure: Figure) -> str:
    unit = figure.unit if figure.unit in ("/s", "%") else f" {figure.unit}"
    spread = f" ({number(min(figure.values))}–{number(max(figure.values))})" if len(figure.values) > 1 else ""
    return f"{number(figure.median)}{unit}{spread}"


def _target(row: Row) -> str:
    if row.target is None:
        return ""
    return f"{'≥' if row.more_is_better else '≤'} {row.target:.3g}: {'met' if row.met else '**missed**'}"


def table(rows: Sequence[Row]) -> str:
    lines = ["| Work | Towline | Beside | Its figure | Ratio | Target |", "|---|---|---|---|---|---|"]
    for row in rows:
        cells = (
            row.work,
            _figure(row.ours),
            row.theirs.name,
            _figure(row.theirs),
            number(row.ratio),
            _target(row),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _beside_peers(page: str) -> Iterator[dict[str, object]]:
    """The rows of a page's tables that compare Towline's usual speed with a peer's."""
    for line in page.splitlines():
        cells = line.strip("| ").split(" | ")
        if len(cells) < 5 or not cells[2].startswith(PEERS):
            continue
        work, ours, peer, _, ratio = cells[:5]
        if "MB" not in ours and not work.endswith(("p99", " cached")) and "CPU" not in work:
            times = float(ratio) if "/s" in ours else 1 / float(ratio)
            yield {"work": f"{work} · {peer}", "times": times, "level": 1}


def plot(page: str) -> str:
    """An SVG of how many times faster Towline is than each peer that ran beside it."""
    along = {
        "field": "times",
        "type": "quantitative",
        "scale": {"type": "log", "domain": [0.125, 32], "base": 2},
    }
    spec = {
        "width": 360,
        "background": "white",
        "data": {"values": list(_beside_peers(page))},
        "encoding": {
            "y": {"field": "work", "sort": None, "title": None, "axis": {"labelLimit": 480}},
            "x": along | {"title": "Times the peer's speed"},
        },
        "layer": [
            {"mark": {"type": "bar", "color": "#2563a8"}, "encoding": {"x2": {"field": "level"}}},
            {
                "mark": {"type": "text", "align": "left", "dx": 4},
                "encoding": {"text": {"field": "times", "format": ".1f"}},
            },
        ],
    }
    return vl_convert.vegalite_to_svg(json.dumps(spec), allowed_base_urls=[])
