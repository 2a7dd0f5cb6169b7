"""Charts in Slack's chart block, or as pictures where Slack refuses that."""

import asyncio
from collections.abc import Sequence

from towline.bot.client import FAILURES
from towline.bot.ui.blocks import Block, context, paragraphs
from towline.bot.ui.interaction import Interaction, Reply
from towline.bot.ui.mrkdwn import one_line
from towline.bot.ui.responders import direct_channel, upload
from towline.core.charts.chart import MAX_LABEL_CHARS, Chart
from towline.core.charts.vega import to_png

CHARTS_PER_MESSAGE = 2
MAX_TITLE_CHARS = 50


async def send_charts(interaction: Interaction, charts: Sequence[Chart], lead: Sequence[Block] = ()) -> None:
    """Send `lead`, then each chart under its finding, in as many messages as Slack's limit takes."""
    left = list(charts)

    async def as_pictures() -> list[Block]:
        rest, left[:] = list(left), []
        findings = [block for chart in rest for block in paragraphs(chart.finding)]
        return [*lead, *findings, context(await send_pictures(interaction, rest))]

    while left:
        drawn = [index for index, chart in enumerate(left) if chart.series]
        size = drawn[CHARTS_PER_MESSAGE] if len(drawn) > CHARTS_PER_MESSAGE else len(left)
        blocks = [block for chart in left[:size] for block in _blocks(chart)]
        await interaction.responder.send(Reply([*lead, *blocks], instead=as_pictures))
        del left[:size]
        lead = ()


def _blocks(chart: Chart) -> list[Block]:
    if not chart.series:
        return paragraphs(chart.finding)
    return [*paragraphs(chart.finding), chart_block(chart)]


def chart_block(chart: Chart) -> Block:
    series = [
        {
            "name": one_line(each.name, MAX_LABEL_CHARS),
            "data": [
                {"label": label, "value": value}
                for label, value in zip(chart.categories, each.values, strict=True)
            ],
        }
        for each in chart.series
    ]
    axes = {"categories": chart.categories, "y_label": one_line(chart.unit, MAX_TITLE_CHARS)}
    return {
        "type": "data_visualization",
        "title": one_line(chart.title, MAX_TITLE_CHARS),
        "chart": {"type": chart.kind, "series": series, "axis_config": axes},
    }


async def send_pictures(interaction: Interaction, charts: Sequence[Chart]) -> str:
    drawn = [chart for chart in charts if chart.series]
    try:
        for chart in drawn:
            picture = await asyncio.to_thread(to_png, chart)
            channel = await direct_channel(interaction.bot, interaction.user)
            await upload(interaction.bot, channel, f"{chart.key}.png", picture, chart.title)
    except FAILURES as error:
        interaction.bot.report(error)
        return "Slack took the charts neither as blocks nor as pictures. `/towline dashboard` has them."
    return "The charts are in your direct messages from Towline." if drawn else "There is nothing to draw."
