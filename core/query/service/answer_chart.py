"""The chart of an answer over time or groups."""

from typing import Any, Literal

from towline.core.charts.chart import MAX_POINTS, Chart, ChartSeries, short_labels
from towline.core.query.language.answers import Executed, QueryAnswer
from towline.core.query.planning.plan import TIMES
from towline.core.query.sources.model import NUMBERS

MAX_SERIES = 6


class AnswerChart(Chart):
    key: Literal["answer"] = "answer"  # type: ignore[assignment]


def chart_of(answer: Executed) -> Chart | None:
    """The first metric along one group, with a series for each value of a second group if there is one."""
    if not isinstance(answer, QueryAnswer) or not answer.plan:
        return None
    columns = answer.plan["columns"]
    groups = [place for place, column in enumerate(columns) if "field" in column]
    metrics = [place for place, column in enumerate(columns) if place not in groups]
    metrics = [place for place in metrics if answer.types[place] in NUMBERS]
    if not metrics or len(groups) not in (1, 2):
        return None
    axis, *split = sorted(groups, key=lambda place: answer.types[place] not in TIMES)
    metric, over_time = columns[metrics[0]]["name"], answer.types[axis] in TIMES

    series: dict[str, dict[Any, float]] = {}
    rows = [row for row in answer.data.rows if row[metrics[0]] is not None]
    rows = [row for row in rows if row[axis] is not None or not over_time]
    for row in rows:
        series.setdefault(_label(row[split[0]]) if split else metric, {})[row[axis]] = float(row[metrics[0]])
    every = list(dict.fromkeys(row[axis] for row in rows))
    points = sorted(every)[-MAX_POINTS:] if over_time else every[:MAX_POINTS]
    # Slack draws no gaps, and a point that is absent is not always zero.
    has_gaps = any(point not in values for values in series.values() for point in points)
    cut_short = answer.returned_rows < answer.total_rows
    if len(points) < 2 or len(series) > MAX_SERIES or has_gaps or (cut_short and over_time):
        return None

    title = f"{metric} by {columns[axis].get('grain') or columns[axis]['name']}"
    count = len(every) if split or not cut_short else answer.total_rows
    if len(points) < count:
        title = f"The {'last' if over_time else 'first'} {len(points)} of {count:,}: {title}"
    labels = [_label(point) for point in points]
    return AnswerChart(
        title=title,
        finding=title,
        kind="line" if over_time else "bar",
        over_time=over_time,
        unit=metric,
        categories=short_labels(labels),
        full_categories=labels,
        series=[
            ChartSeries(name=name, values=[values[point] for point in points])
            for name, values in zip(short_labels(list(series)), series.values(), strict=True)
        ],
    )


def _label(value: Any) -> str:
    return " ".join(str("" if value is None else value).split()) or "(empty)"
