"""Questions that are posted daily or weekly."""

import re
from typing import get_args

from towline.bot.ui.areas.queries import declined
from towline.bot.ui.blocks import Block, button, section
from towline.bot.ui.mrkdwn import code, count, when, words
from towline.bot.ui.paging import PAGE_ROWS, Page
from towline.bot.ui.routes import click, command
from towline.bot.ui.typed import Typed, Unclear
from towline.bot.ui.visit import Reply, Visit, said
from towline.core.models import Nothing
from towline.core.query import schedules
from towline.core.query.schedules import AddSchedule, Every, QuerySchedule, RemoveSchedule

_EVERY: dict[str, str] = {
    **{word: day for day in get_args(Every) for word in (day, f"{day}s", day[:3])},
    "daily": "day",
    **dict.fromkeys(("week", "weekly"), "monday"),
}
_TIME = re.compile(r"([0-9]{1,2})(?:[:.]([0-9]{2}))?\s?(?:([ap])\.?m\.?)?[:,]?(?!\S)", re.IGNORECASE)


@command(
    "Data",
    {
        "schedule daily|monday [9:00] QUESTION": "post an answer in this channel, at that time in your zone",
        "schedule list": "your schedules (operators: all), each with a button to stop it",
        "schedule remove 3": "stop one",
    },
    "schedules",
)
async def schedule(visit: Visit, typed: Typed) -> Reply:
    page = Page.of("schedule", typed)
    if not typed.left or typed.accept("list"):
        typed.end()
        found = (await visit.call(schedules.list_schedules, Nothing())).schedules
        if not found:
            return said("You have no schedule. Try `/towline schedule daily 9:00 QUESTION`.")
        rows = map(_row, found[page.offset :][:PAGE_ROWS])
        return Reply([section(f"*{count(len(found), 'schedule')}*"), *rows, *page.footer(len(found))])
    if typed.accept("remove", "stop", "delete", "cancel"):
        schedule_id = typed.number("which schedule")
        typed.end()
        return await remove(visit, schedule_id)
    chosen = {"every": _read_day(typed), "at": _read_time(typed)}
    zone = await visit.time_zone()
    typed.accept("query")
    args = AddSchedule.model_validate(chosen | {"question": typed.rest(), "time_zone": zone.key})
    made = await visit.call(schedules.add_schedule, args)
    if not isinstance(made, QuerySchedule):
        return declined(made)
    return said("Scheduled. Everyone in this channel will see the answers.", _row(made))


@click("schedule.remove")
async def remove(visit: Visit, schedule_id: int) -> Reply:
    await visit.call(schedules.remove_schedule, RemoveSchedule(schedule_id=schedule_id))
    return said(f"Schedule {schedule_id} is stopped.")


def _row(each: QuerySchedule) -> Block:
    place = f"<#{each.channel}>" if each.channel else "the team channel"
    every = "day" if each.every == "day" else each.every.capitalize()
    question = f"Schedule {each.schedule_id} posts no more."
    return section(
        f"*{each.schedule_id}.* {code(each.question, 300)}\nEvery {every} at {each.at} "
        f"{words(each.time_zone)} in {place}, for {words(each.creator)} · next {when(each.next_at)}",
        button("Stop", "schedule.remove", style="danger", confirm=question, schedule_id=each.schedule_id),
    )


def _read_day(typed: Typed) -> str:
    typed.accept("every", "each", "on")
    if (word := typed.accept(*_EVERY)) is None:
        raise Unclear("Say when: `daily`, `weekly`, or a day such as `monday`.")
    if word in ("week", "weekly"):
        typed.accept("on")
        word = typed.accept(*_EVERY) or word
    return _EVERY[word]


def _read_time(typed: Typed) -> str:
    promised = typed.accept("at")
    found = _TIME.match(typed.left)
    if found is None and not promised and not typed.left[:1].isdecimal():
        return "09:00"
    if (
        found is None
        or int(found[2] or 0) > 59
        or int(found[1]) not in (range(1, 13) if found[3] else range(24))
    ):
        raise Unclear("Write the time as 9:00, 17:30 or 5pm.")
    hour = int(found[1]) % 12 + 12 * (found[3].lower() == "p") if found[3] else int(found[1])
    typed.left = typed.left[found.end() :].lstrip()
    return f"{hour:02}:{found[2] or '00'}"
