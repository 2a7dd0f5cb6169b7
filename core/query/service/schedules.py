"""Questions that are asked again each day, week or month, as their creator, and posted to a channel."""

import json
from calendar import monthrange
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator
from sqlalchemy import bindparam, delete, insert, select, update

from towline.core.base.caller import PEOPLE, Caller, Role
from towline.core.base.clock import to_datetime, to_micros
from towline.core.base.errors import NotFound, TooLarge
from towline.core.base.models import ExactLine, Id, Input, Name, Nothing, Ok, Output
from towline.core.conversation.threads.channels import resolve_channel
from towline.core.query.config import QueryConfig, ZoneName
from towline.core.query.language.answers import Declined, ExplainOutcome, QueryPreview
from towline.core.query.language.spec import QueryRequest, QuerySpec
from towline.core.query.language.text import parse
from towline.core.query.service.principals import principal_in
from towline.core.query.service.process import EngineProcess
from towline.core.query.service.rows import ScheduleRow
from towline.core.query.service.tables import query_schedules as schedules
from towline.core.registry import Job, job, read, write
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

Every = Literal[
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "day", "month", "weekday"
]

TOPIC = "schedules"
MAX_SCHEDULES = 500
MAX_SCHEDULES_EACH = 50

_ALL = Query(select(schedules).order_by(schedules.c.id), ScheduleRow)
_ONE = Query(select(schedules).where(schedules.c.id == bindparam("schedule_id")), ScheduleRow)
_ADD = Sql(insert(schedules))
REMOVE = Sql(delete(schedules).where(schedules.c.id == bindparam("schedule_id")))
_MOVE = Sql(update(schedules).where(schedules.c.channel == bindparam("old")).values(channel=bindparam("new")))


class Recurrence(Input):
    every: Every = "day"
    day_of_month: int | None = Field(default=None, ge=1, le=31)
    """For `month`. The default is the first, and a month without that day uses its last."""
    at: Annotated[str, Field(pattern=r"^([01]?[0-9]|2[0-3]):[0-5][0-9]$")] = "09:00"
    time_zone: ZoneName | None = None
    """Of `at`, and of a question unless it names its own. By default the config's."""

    @model_validator(mode="after")
    def _day_goes_with_month(self) -> Self:
        if self.every == "month":
            self.day_of_month = self.day_of_month or 1
        elif self.day_of_month:
            raise ValueError("day_of_month goes only with every month")
        return self


class AddSchedule(Recurrence):
    question: ExactLine
    """As typed, such as `sum revenue by region from sales yesterday`."""
    channel: Name | None = None
    """By default where the command was typed, or else the team channel."""


class RemoveSchedule(Input):
    schedule_id: Id


class QuerySchedule(Output):
    status: Literal["ok"] = "ok"
    schedule_id: int
    kind: Literal["query", "task"]
    question: str
    """Or the task's title."""
    every: str
    day_of_month: int | None
    at: str
    time_zone: str
    channel: str | None
    """Null for the team channel."""
    creator: str
    next_at: datetime


class QuerySchedules(Output):
    schedules: list[QuerySchedule]


def next_time(every: str, at: str, zone: str, after: int, day_of_month: int | None = None) -> int:
    today = to_datetime(after).astimezone(ZoneInfo(zone)).date()
    days = (today + timedelta(days=ahead) for ahead in range(62))
    moments = (
        to_micros(datetime.combine(day, time.fromisoformat(at), ZoneInfo(zone)))
        for day in days
        if _falls_on(day, every, day_of_month)
    )
    return next(moment for moment in moments if moment > after)


def _falls_on(day: date, every: str, day_of_month: int | None) -> bool:
    if day_of_month:
        return day.day == min(day_of_month, monthrange(day.year, day.month)[1])
    if every == "weekday":
        return day.weekday() < 5
    return every in ("day", get_args(Every)[day.weekday()])


def move_to_channel(tx: Tx, old: str, new: str) -> None:
    tx.run(_MOVE, old=old, new=new)


def posting_to(creator: Caller, channel_id: str) -> Caller:
    """A whole channel reads the answer, so its policy applies, and an operator sees no more than a member."""
    return replace(creator, role=Role.MEMBER, slack_channel=channel_id, channels=())


def _shown(row: ScheduleRow) -> QuerySchedule:
    stored = {
        name: getattr(row, name)
        for name in ("kind", "question", "every", "day_of_month", "at", "time_zone", "channel")
    }
    return QuerySchedule(
        schedule_id=row.id, creator=row.creator_name, next_at=to_datetime(row.next_at), **stored
    )


def _is_callers(tx: Tx, row: ScheduleRow) -> bool:
    return tx.caller.is_operator or row.creator == tx.caller.id


@job("schedules.add", PEOPLE)
async def add_schedule(job: Job, args: AddSchedule) -> QuerySchedule | Declined:
    """Post a question's answer daily, weekly or monthly. It runs under your policy and its channel's."""
    request, caller = QueryRequest.model_validate(parse(args.question)), job.caller
    zone = args.time_zone or job.config[QueryConfig].query.time_zone
    if isinstance(request.spec, QuerySpec) and request.spec.time_zone is None:
        request.spec.time_zone = zone
    channel = await job.write(lambda tx: resolve_channel(tx, args.channel or caller.slack_channel))
    principal = await job.read(lambda tx: principal_in(tx, posting_to(caller, channel.id)))
    preview: ExplainOutcome = await job.services[EngineProcess].ask("explain", principal, request)
    if not isinstance(preview, QueryPreview):
        return preview
    if isinstance(request.spec, QuerySpec) and preview.kind == "query" and preview.plan:
        # So that a source added later cannot make the question ambiguous.
        request.spec.source = preview.plan["source"]
    stored, place = (
        json.dumps(request.model_dump(exclude_defaults=True)),
        None if channel.team else channel.id,
    )
    return await job.write(lambda tx: store_schedule(tx, args, zone, "query", args.question, stored, place))


def store_schedule(
    tx: Tx, when: Recurrence, zone: str, kind: str, words: str, request: str, channel: str | None
) -> QuerySchedule:
    """If the caller already has the same schedule, this returns that one."""
    caller, rows = tx.caller, tx.all(_ALL)
    wanted = {
        "kind": kind,
        "question": words,
        "every": when.every,
        "day_of_month": when.day_of_month,
        "at": when.at.zfill(5),
        "time_zone": zone,
        "channel": channel,
        "creator": caller.id,
    }
    for row in rows:
        if wanted.items() <= row._asdict().items() and (kind == "query" or row.request == request):
            return _shown(row)
    if len(rows) >= MAX_SCHEDULES or sum(row.creator == caller.id for row in rows) >= MAX_SCHEDULES_EACH:
        raise TooLarge(
            f"The limit is {MAX_SCHEDULES_EACH} schedules each and {MAX_SCHEDULES} in all. Remove one."
        )
    schedule_id = tx.next_id("query_schedule")
    tx.run(
        _ADD,
        **wanted,
        id=schedule_id,
        request=request,
        creator_name=caller.name,
        creator_user=caller.slack_user or caller.owner,
        creator_token_id=caller.token_id,
        next_at=next_time(when.every, when.at.zfill(5), zone, tx.now, when.day_of_month),
    )
    tx.emit("schedule.added", str(schedule_id))
    tx.wake(TOPIC)
    return _shown(tx.one(_ONE, schedule_id=schedule_id))


@read("schedules.list", PEOPLE)
def list_schedules(tx: Tx, args: Nothing) -> QuerySchedules:
    """List your scheduled questions and tasks. Operators see everyone's."""
    return QuerySchedules(schedules=[_shown(row) for row in tx.all(_ALL) if _is_callers(tx, row)])


@write("schedules.remove", PEOPLE)
def remove_schedule(tx: Tx, args: RemoveSchedule) -> Ok:
    """Stop one of your schedules. Operators may stop anyone's."""
    row = tx.first(_ONE, schedule_id=args.schedule_id)
    if row is None or not _is_callers(tx, row):
        raise NotFound(f"You have no schedule {args.schedule_id}.", code="unknown_schedule")
    tx.run(REMOVE, schedule_id=row.id)
    tx.emit("schedule.removed", str(row.id))
    return Ok()


def schedule_creators(tx: Tx) -> list[str]:
    """The Slack users who have a schedule."""
    return sorted({row.creator_user for row in tx.all(_ALL) if row.creator_user})


def remove_schedules_of(tx: Tx, slack_user: str) -> None:
    for row in tx.all(_ALL):
        if row.creator_user == slack_user:
            tx.run(REMOVE, schedule_id=row.id)
            tx.emit("schedule.removed", str(row.id))
