"""A chart as Vega-Lite, and as a picture for where Slack's chart block is not available."""

from typing import Any

from towline.core.charts.chart import Chart

_COLOURS = ("#2f6fde", "#d98a0b", "#8a56d6", "#cf3f3f", "#1f9d6b", "#8792a2")
_NAMED_COLOURS = {"working": "#1f9d6b", "blocked": "#cf3f3f", "idle": "#8792a2", "limit": "#cf3f3f"}


def to_vega_lite(chart: Chart) -> dict[str, Any]:
    """Names appear only as data values, so none is ever read as a field, an expression or a URL."""
    names = [series.name for series in chart.series]
    colours = [_NAMED_COLOURS.get(name, _COLOURS[n % len(_COLOURS)]) for n, name in enumerate(names)]
    along, across = ("x", "y") if chart.over_time else ("y", "x")
    encoding: dict[str, Any] = {
        along: {"field": "category", "type": "ordinal", "sort": None, "title": None},
        across: {"field": "value", "type": "quantitative", "title": chart.unit},
        "color": {"field": "series", "title": None, "scale": {"domain": names, "range": colours}},
    }
    if chart.kind == "bar" and not chart.stacked:
        encoding[f"{along}Offset"] = {"field": "series", "sort": None}
    values = [
        {"category": category, "series": series.name, "value": value}
        for series in chart.series
        for category, value in zip(chart.categories, series.values, strict=True)
    ]
    return {
        "title": chart.title,
        "description": chart.finding,
        "width": 560,
        "height": 240,
        "data": {"values": values},
        "mark": chart.kind,
        "encoding": encoding,
    }


def to_png(chart: Chart) -> bytes:
    """This blocks, and loads a large library on first use: call it on a thread."""
    import vl_convert

    return vl_convert.vegalite_to_png(to_vega_lite(chart), scale=2, allowed_base_urls=[])
