"""A chart as plain data. Slack's chart block, the dashboard and Vega-Lite each draw it from this."""

from typing import Literal

from towline.core.base.models import Output

MAX_POINTS = 20
MAX_LABEL_CHARS = 20
"""Both are the limits of Slack's chart block."""

ChartKey = Literal["spend", "spenders", "states", "transitions", "churn", "bottlenecks"]


class ChartSeries(Output):
    name: str
    values: list[float]
    """One for each category. They are for drawing; exact dollars are in the ledger."""


class Chart(Output):
    key: ChartKey
    title: str
    finding: str
    """One sentence that says what the chart shows. It may quote names that agents chose."""
    kind: Literal["line", "bar"]
    over_time: bool
    """The categories are successive times. Otherwise they are names, largest value first."""
    stacked: bool = False
    unit: str
    categories: list[str]
    """At most 20, all different, of at most 20 characters."""
    full_categories: list[str]
    """The same without shortening."""
    series: list[ChartSeries]
    """Empty when there is nothing to draw."""


def short_labels(names: list[str]) -> list[str]:
    """Labels that fit and stay distinct. The middle goes, since names tend to differ at their ends."""
    labels: list[str] = []
    for position, name in enumerate(names, 1):
        label = _shorten(name, MAX_LABEL_CHARS)
        while label in labels:
            suffix = f" ({position})"
            label = _shorten(name, MAX_LABEL_CHARS - len(suffix)) + suffix
            position += len(names)
        labels.append(label)
    return labels


def _shorten(name: str, most: int) -> str:
    head = most // 3
    return name if len(name) <= most else f"{name[:head]}…{name[head + 1 - most :]}"
