"""Questions that are posted daily, weekly or monthly."""

import re
from typing import Any, get_args

from towline.bot.ui.areas.queries import declined
from towline.bot.ui.blocks import Block, button, section
from towline.bot.ui.interaction import Interaction, Reply, said
from towline.bot.ui.mrkdwn import code, when, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.parser import Parser, Unclear
from towline.bot.ui.routes import Routes
from towline.core.base.models import Nothing
from towline.core.base.units import many
from towline.core.query.service import schedules
from towline.core.query.service.schedules import AddSchedule, Every, QuerySchedule, RemoveSchedule

routes = Routes()

LAST_DAY = 31

_WEEKDAYS: dict[str, str] = {word: day for day in get_args(Every)[:7] for word in (day, f"{day}s", day[:3])}
_EVERY: dict[str, str] = {
    **_WEEKDAYS,
    **dict.fromkeys(("day", "days", "daily"), "day"),
    **dict.fromkeys(("weekday", "weekdays"), "weekday"),
    **dict.fromkeys(("month", "monthly"), "month"),
    **dict.fromkeys(("week", "weekly"), "monday"),
}
_DAY = re.compile(r"([0-9]{1,2})(st|nd|rd|th)?,?(?!\S)(?!\s[ap]\.?m\b)", re.IGNORECASE)
_TIME = re.compile(r"([0-9]{1,2})(?:[:.]([0-9]{2}))?\s?(?:([ap])\.?m\.?)?[:,]?(?!\S)", re.IGNORECASE)
_MORE_OF_THE_TIME = re.compile(
    rf"(?:(?i:and|or|except|noon|midnight|{'|'.join(_WEEKDAYS)})|[0-9]{{1,2}}:[0-9]{{2}}"
    r"|(?i:utc|gmt)\S*|[PMCE][SD]?T|CES?T|BST|IST|JST),?(?!\S)"
)


@routes.command(
    "Data",
    {
        "schedule daily|monday [9:00] QUESTION": "post an answer in this channel, at that time in your zone",
        "schedule monthly [on the 15th] [9:00] QUESTION": "on that day of each month; by default the first",
        "schedule list": "your schedules (operators: all), each with a button to stop it",
        "schedule remove 3": "stop one",
    },
    "schedules",
)
async def schedule(interaction: Interaction, parser: Parser) -> Reply:
    if parser.peek() in ("", "list", "page"):
        page = Page.of("schedule", parser)
        parser.accept("list")
        parser.end()
        found = (await interaction.call(schedules.list_schedules, Nothing())).schedules
        if not found:
            return said("You have no schedule. Try `/towline schedule daily 9:00 QUESTION`.")
        rows = map(schedule_row, found[page.offset :][:PAGE_ROWS])
        return Reply([section(f"*{many(len(found), 'schedule')}*"), *rows, *page.footer(len(found))])
    if parser.accept("remove", "stop", "delete", "cancel"):
        schedule_id = parser.number("which schedule")
        parser.end()
        return await remove(interaction, schedule_id)
    chosen = read_recurrence(parser)
    zone = await interaction.time_zone()
    parser.accept("query")
    args = AddSchedule.model_validate(chosen | {"question": parser.rest(), "time_zone": zone.key})
    made = await interaction.call(schedules.add_schedule, args)
    if not isinstance(made, QuerySchedule):
        return declined(made)
    return said("Scheduled. Everyone in this channel will see the answers.", schedule_row(made))


@routes.click("schedule.remove")
async def remove(interaction: Interaction, schedule_id: int) -> Reply:
    await interaction.call(schedules.remove_schedule, RemoveSchedule(schedule_id=schedule_id))
    return said(f"Schedule {schedule_id} is stopped.")


def schedule_row(each: QuerySchedule) -> Block:
    place = f"<#{each.channel}>" if each.channel else "the team channel"
    every = each.every if each.every in ("day", "weekday") else each.every.capitalize()
    if each.day_of_month:
        every = (
            "month on its last day" if each.day_of_month == LAST_DAY else f"month on day {each.day_of_month}"
        )
    what = ("Task: " if each.kind == "task" else "") + code(each.question, 300)
    question = f"Schedule {each.schedule_id} runs no more."
    return section(
        f"*{each.schedule_id}.* {what}\nEvery {every} at {each.at} "
        f"{words(each.time_zone)} in {place}, for {words(each.creator)} · next {when(each.next_at)}",
        button("Stop", "schedule.remove", style="danger", confirm=question, schedule_id=each.schedule_id),
    )


def read_recurrence(parser: Parser) -> dict[str, Any]:
    every = _read_day(parser)
    day_of_month = _read_day_of_month(parser) if every == "month" else None
    at = _read_time(parser)
    if _MORE_OF_THE_TIME.match(parser.left):
        raise Unclear("Give one day and one time, in your own zone. For another, make a second schedule.")
    return {"every": every, "day_of_month": day_of_month, "at": at}


def _read_day(parser: Parser) -> str:
    parser.accept("every", "each", "on")
    if (word := parser.accept(*_EVERY)) is None:
        raise Unclear("Say when: `daily`, `weekly`, `monthly`, or a day such as `monday`.")
    if word in ("week", "weekly"):
        parser.accept("on")
        word = parser.accept(*_WEEKDAYS) or word
    return _EVERY[word]


def _read_day_of_month(parser: Parser) -> int | None:
    promised = parser.accept("on")
    parser.accept("the")
    if word := parser.accept("first", "last") if promised else None:
        parser.accept("day")
        return 1 if word == "first" else LAST_DAY
    if promised:
        parser.accept("day")
    found = _DAY.match(parser.left)
    if not promised and not found:
        return None
    if not found or not (promised or found[2]) or not 1 <= int(found[1]) <= LAST_DAY:
        raise Unclear("Write the day as `on the 15th` or `on the last day`, and the time as 9:00.")
    parser.left = parser.left[found.end() :].lstrip()
    return int(found[1])


def _read_time(parser: Parser) -> str:
    promised = parser.accept("at")
    found = _TIME.match(parser.left)
    if found is None and not promised and not parser.left[:1].isdecimal():
        return "09:00"
    if (
        found is None
        or int(found[2] or 0) > 59
        or int(found[1]) not in (range(1, 13) if found[3] else range(24))
    ):
        raise Unclear("Write the time as 9:00, 17:30 or 5pm.")
    hour = int(found[1]) % 12 + 12 * (found[3].lower() == "p") if found[3] else int(found[1])
    parser.left = parser.left[found.end() :].lstrip()
    return f"{hour:02}:{found[2] or '00'}"
