"""Where the money and the time went."""

import re
from datetime import datetime, time
from typing import Any

from towline.bot.context import name_of
from towline.bot.ui.blocks import Block, context, section, sections, table
from towline.bot.ui.charts import send_charts
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import clip, code, span, when, words
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Routes
from towline.core.base.clock import to_datetime
from towline.core.base.models import Nothing
from towline.core.base.units import dollars
from towline.core.charts.chart import MAX_POINTS, Chart, ChartSeries, short_labels
from towline.core.ledger.books import check, reports, totals
from towline.core.ledger.spend import corrections
from towline.core.overview.grid import MAX_PERIOD_SECONDS
from towline.core.overview.stats import GetStats, get_stats
from towline.core.query.language.periods import bounds

routes = Routes()

SHOWN_ROWS = 31
SHOWN_NAME_CHARS = 60
RANKED = 8

_USER_ID = re.compile(r"[UW][A-Z0-9_]+")
_GROUPS = ("agent", "identity", "owner", "project", "task")
_FILLER = (
    "that",
    "which",
    "total",
    "totals",
    "totalling",
    "totaling",
    "are",
    "in",
    "the",
    "for",
    "of",
    "and",
)
_CHOICES = {
    "since": "period",
    "period_seconds": "period",
    "by": "way to break it down",
    "over": "least total",
    "task_id": "task",
}
_UNITS = {"hour": 3_600, "day": 86_400, "week": 604_800, "month": 30 * 86_400}
"""After `past`. After `last`, as in a query, a day, week or month is the calendar's."""
_CALENDAR_PERIOD = re.compile(
    r"(?:today|yesterday|(?:this|last|previous)\s+(?:day|week|month|quarter|year)|[0-9]{4}-(?:[0-9]{2}(?:-[0-9]{2})?|q[1-4]))\b",
    re.IGNORECASE,
)


@routes.command(
    "Spend",
    {
        "spend [by agent|model|task|project|day] [7d]": "where the money went; by default, in 24 hours",
        "spend by model for agent NAME today": "also for a model, project, task or owner",
        "spend last month": "the calendar month; also `this week`, `yesterday` and `2026-03`",
    },
    "cost",
    "costs",
    "spending",
)
async def spend(interaction: Interaction, parser: Parser) -> Reply | None:
    if book := parser.accept("promises", "labour", "labor"):
        return await (promises if book == "promises" else labour)(interaction, parser)
    zone = await interaction.time_zone()
    chosen = _read_selection(parser, await _now(interaction))
    report = await interaction.call(
        reports.report, reports.ReportSpend(time_zone=zone.key, limit=SHOWN_ROWS, **chosen)
    )
    narrowed = {key: str(value) for key, value in chosen.items() if key in (*_GROUPS, "model", "task_id")}
    whose = "".join(f" · {key.removesuffix('_id')} {code(value)}" for key, value in narrowed.items())
    until = f" until {when(report.until)}" if "until" in chosen else ""
    lead = [section(f"*{dollars(report.total_usd)}* spent since {when(report.since)}{until}{whose}")]
    names = await _names(interaction, report.by, [row.name for row in report.rows])
    lead += _spend_table(report, names)
    charts = [_ranking(report, names)] if report.rows else []
    if not narrowed and not chosen.keys() & {"by", "since"}:
        seconds = max(chosen.get("period_seconds", 86_400), 60)
        args = GetStats(period_seconds=min(seconds, MAX_PERIOD_SECONDS), time_zone=zone.key, charts=["spend"])
        charts += (await interaction.call(get_stats, args)).charts
    if not charts:
        return Reply(lead)
    await send_charts(interaction, charts, lead)
    return None


@routes.command("Agents", {"stats [24h]": "charts of spend, states, lease churn and waiting"}, "charts")
async def stats(interaction: Interaction, parser: Parser) -> None:
    while parser.accept(*_FILLER):
        pass
    _refuse_calendar_period(parser)
    period = _read_any_period(parser, await _now(interaction)) if parser.left else {}
    parser.end()
    zone = await interaction.time_zone()
    found = await interaction.call(get_stats, GetStats.model_validate(period | {"time_zone": zone.key}))
    await send_charts(interaction, found.charts, [section(f"*The fleet since {when(found.since)}*")])


@routes.command(
    "Spend", {"promises [over $100] [by agent|project|task]": "what open tasks are expected to cost"}
)
async def promises(interaction: Interaction, parser: Parser) -> Reply:
    return await _book(
        interaction, totals.TotalBook(book="promises", limit=SHOWN_ROWS, **_read_question(parser, None))
    )


@routes.command("Spend", {"labour [over 10] [by agent|project] [7d]": "units of work done"}, "labor")
async def labour(interaction: Interaction, parser: Parser) -> Reply:
    return await _book(
        interaction,
        totals.TotalBook(book="labour", limit=SHOWN_ROWS, **_read_question(parser, await _now(interaction))),
    )


@routes.command(
    "Spend",
    {
        "reprice MODEL": "price estimated usage again, once its price is in the config (operators)",
        "reprice MODEL all": "also what was booked at a price that has since been overridden",
    },
)
async def reprice(interaction: Interaction, parser: Parser) -> Reply:
    model, everything = parser.word("which model"), parser.accept("all")
    parser.end()
    return await reprice_model(interaction, model, only_estimated=not everything)


@routes.click("spend.reprice")
async def reprice_model(interaction: Interaction, model: str, only_estimated: bool = True) -> Reply:
    done = await interaction.call(
        corrections.reprice, corrections.Reprice(model=model, only_estimated=only_estimated)
    )
    return said(done.message, failed=not done.responses)


@routes.command("Spend", {"ledger check": "prove that the books balance (operators)"})
async def ledger(interaction: Interaction, parser: Parser) -> Reply:
    if not parser.accept("check"):
        raise Unclear("Say `check`. The entries themselves are in `/towline dashboard`.")
    parser.end()
    found = await interaction.call(check.check, Nothing())
    if found.status == "ok":
        return said(
            f"The books balance, and the gate's totals equal the journal's. Entries: {found.entries:,}."
        )
    return Reply(sections([":x: The books do not add up:", *map(words, found.problems[:20])]), failed=True)


async def _now(interaction: Interaction) -> datetime:
    return to_datetime(interaction.bot.store.estimate_now()).astimezone(await interaction.time_zone())


async def _book(interaction: Interaction, args: totals.TotalBook) -> Reply:
    found = await interaction.call(totals.totals, args)
    amount = dollars if args.book == "promises" else lambda units: f"{units.normalize():,f}"
    period = f" in the last {span(args.period_seconds)}" if args.period_seconds else ""
    period += f" since {when(args.since)}" if args.since else ""
    period += f" until {when(args.until)}" if args.until else ""
    what = "promised to open tasks" if args.book == "promises" else f"units of labour{period}"
    over = "" if args.over is None else f" over {amount(args.over)}"
    lead = f"*{amount(found.total)}* {what}."
    if not found.rows:
        return Reply([section(f"{lead} No {args.by} totals anything{over}.")])
    names = await _names(interaction, args.by, [row.name or "(none)" for row in found.rows])
    rows = [[name, amount(row.amount), f"{row.tasks:,}"] for name, row in zip(names, found.rows, strict=True)]
    block, shown = table([args.by, args.book, "tasks"], rows)
    more = [context(f"These are the largest {shown}.")] if found.truncated or shown < len(rows) else []
    return Reply([section(f"{lead} Totals{over} by {args.by}:"), block, *more])


async def _names(interaction: Interaction, by: str, names: list[str]) -> list[str]:
    """Slack is asked about a person whom the server knows only by id."""
    if by != "owner":
        return [clip(name, SHOWN_NAME_CHARS) for name in names] if by == "task" else names
    return [
        name_of(await interaction.bot.profile(name)) or name if _USER_ID.fullmatch(name) else name
        for name in names
    ]


def _spend_table(report: reports.SpendReport, names: list[str]) -> list[Block]:
    rows = [
        [name, dollars(row.usd), f"{row.input_tokens:,}", f"{row.output_tokens:,}", f"{row.responses:,}"]
        for name, row in zip(names, report.rows, strict=True)
    ]
    if report.other_usd:
        rows.append(
            ["(the rest)" if report.truncated else f"(no {report.by})", dollars(report.other_usd), "", "", ""]
        )
    blocks = [table([report.by, "spent", "tokens in", "tokens out", "responses"], rows)[0]] if rows else []
    if report.notional_usd:
        blocks.append(
            context(f"{dollars(report.notional_usd)} of it is notional: a flat-rate plan covers it.")
        )
    return blocks


def _ranking(report: reports.SpendReport, names: list[str]) -> Chart:
    amounts = [(name, row.usd) for name, row in zip(names, report.rows, strict=True)]
    most, amount = max(amounts, key=lambda pair: pair[1])
    drawn = amounts[:MAX_POINTS][::-1] if report.by == "day" else amounts[:RANKED]
    return Chart(
        key="spenders",
        title=f"Spend by {report.by}",
        finding=f"The costliest {report.by} was {most}: {dollars(amount)} of {dollars(report.total_usd)}.",
        kind="bar",
        over_time=report.by == "day",
        unit="dollars",
        categories=short_labels([name for name, _ in drawn]),
        full_categories=[name for name, _ in drawn],
        series=[ChartSeries(name="dollars", values=[float(usd) for _, usd in drawn])],
    )


def _read_period(parser: Parser) -> int | None:
    unit = parser.accept(*_UNITS)
    return _UNITS[unit] if unit else parser.seconds()


def _read_calendar_period(parser: Parser, now: datetime) -> dict[str, datetime]:
    """Queries' own reader says what it means, so that the two cannot differ."""
    if not (found := _CALENDAR_PERIOD.match(parser.left)):
        return {}
    if not (days := bounds(found[0], now)):
        raise Unclear(f"There is no such period as {found[0]}.")
    parser.left = parser.left[found.end() :].lstrip(" ,")
    since, until = (datetime.combine(day, time(), now.tzinfo) for day in days)
    return {"since": since} if since <= now < until else {"since": since, "until": until}


def _refuse_calendar_period(parser: Parser) -> None:
    if found := _CALENDAR_PERIOD.match(parser.left):
        raise Unclear(f"This report ends now, so it cannot show “{found[0]}”. Say how far back, such as 30d.")


def _read_group(parser: Parser, groups: tuple[str, ...]) -> str:
    group = parser.accept(*groups, *(f"{each}s" for each in groups))
    if group is None:
        raise Unclear(f"Break it down by {', '.join(groups[:-1])} or {groups[-1]}.")
    return group.removesuffix("s")


def _read_selection(parser: Parser, now: datetime) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    groups = (*_GROUPS, "model", "day")
    while parser.left:
        if period := _read_any_period(parser, now):
            _choose(chosen, period)
        elif parser.accept("by", "per") or (
            parser.left.lower() in groups and not chosen.get("period_seconds")
        ):
            _choose(chosen, {"by": _read_group(parser, groups)})
        elif kind := parser.accept(*_GROUPS, "model"):
            _choose(chosen, _read_filter(parser, kind))
        elif not parser.accept(*_FILLER):
            parser.end()
    return chosen


def _read_any_period(parser: Parser, now: datetime) -> dict[str, Any]:
    if period := _read_calendar_period(parser, now):
        return period
    if not (parser.accept("last", "past") or parser.left[0].isdecimal()):
        return {}
    if (seconds := _read_period(parser)) is None:
        raise Unclear("Say how far back, such as 5h or 7d.")
    return {"period_seconds": seconds}


def _choose(chosen: dict[str, Any], more: dict[str, Any]) -> None:
    """A later choice must not silently take the place of an earlier one."""
    for name in more:
        what = _CHOICES.get(name, name)
        if any(_CHOICES.get(earlier, earlier) == what for earlier in chosen):
            raise Unclear(f"Name one {what}.")
    chosen |= more


def _read_filter(parser: Parser, kind: str) -> dict[str, Any]:
    match kind:
        case "task":
            return {"task_id": parser.number("which task")}
        case "owner":
            return {"owner": parser.person()}
        case "agent" | "identity":
            agent = parser.agent()
            return {"identity": agent} if "@" in agent else {"agent": agent.lower()}
    return {kind: parser.word(f"which {kind}")}


def _read_question(parser: Parser, now: datetime | None) -> dict[str, Any]:
    """As in "that total over $100, by agent". Without `now`, it takes no period."""
    chosen: dict[str, Any] = {}
    parser.left = parser.left.rstrip("?. ")
    while parser.left:
        if now and (period := _read_any_period(parser, now)):
            _choose(chosen, period)
        elif parser.accept("by", "per"):
            _choose(chosen, {"by": _read_group(parser, _GROUPS)})
        elif parser.accept("over", "above", "more", ">"):
            parser.accept("than")
            _choose(chosen, {"over": parser.dollars("the least total")})
        elif not parser.accept(*_FILLER):
            parser.end()
    return chosen
