"""Runs schedules as they fall due. Replicas may all run one; only the first to finish posts it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import structlog
from sqlalchemy import bindparam, func, select, update

from towline.core.base.caller import Caller, Role
from towline.core.base.clock import HOUR, SECOND
from towline.core.base.errors import TowlineError, Unavailable
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.threads.channels import UNBOUND, find_channel, find_team_channel
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.identity.lookup import find_token
from towline.core.query.config import QueryConfig
from towline.core.query.language.answers import Executed, QueryAnswer, QueryError, RunOutcome, error, in_words
from towline.core.query.language.export import as_table
from towline.core.query.language.limits import MAX_SHOWN_ROWS
from towline.core.query.language.spec import QueryRequest
from towline.core.query.service.operations import run_query
from towline.core.query.service.people import with_names
from towline.core.query.service.recurring_tasks import make_task
from towline.core.query.service.rows import ScheduleRow
from towline.core.query.service.schedules import REMOVE, TOPIC, next_time, posting_to
from towline.core.query.service.tables import query_schedules as schedules
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

log = structlog.get_logger()

POLL_SECONDS = 60
RETRIED_FOR = HOUR

_c = schedules.c
_DUE = Query(select(schedules).where(_c.next_at <= bindparam("now")).order_by(_c.next_at), ScheduleRow)
_SOONEST = Query(select(func.min(_c.next_at)).where(_c.next_at > bindparam("now")), int)
_ADVANCE = Sql(
    update(schedules)
    .where(_c.id == bindparam("schedule_id"), _c.next_at == bindparam("due"))
    .values(next_at=bindparam("then"))
)


@contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except Unavailable:
        pass  # The store has said why.
    except Exception:
        log.exception("A scheduled query could not run. It will be tried again")


async def run_schedules(dispatcher: Dispatcher) -> NoReturn:
    store = dispatcher.store
    with store.hub.subscribe(TOPIC) as subscription:
        while True:
            seconds: float = POLL_SECONDS
            with _logging_failure():
                due, soonest = await store.read(
                    lambda tx: (tx.all(_DUE, now=tx.now), tx.first(_SOONEST, now=tx.now))
                )
                for schedule in due:
                    with _logging_failure():
                        await _run(dispatcher, schedule)
                if soonest:
                    seconds = min(seconds, max(0.1, (soonest - store.estimate_now()) / SECOND))
            await subscription.wait(seconds)


async def _run(dispatcher: Dispatcher, schedule: ScheduleRow) -> None:
    store = dispatcher.store
    channel = await store.read(
        lambda tx: find_channel(tx, schedule.channel) if schedule.channel else find_team_channel(tx)
    )
    channel_id = channel.id if channel else schedule.channel or UNBOUND
    by_token = schedule.creator_token_id is not None
    creator = Caller(
        Role.MEMBER,
        schedule.creator,
        schedule.creator_name,
        token_id=schedule.creator_token_id,
        owner=schedule.creator_user if by_token else None,
        slack_user=None if by_token else schedule.creator_user,
    )
    if schedule.kind == "task":
        await store.write(lambda tx: make_task(tx, schedule, creator) if _advance(tx, schedule) else None)
        return
    outcome: RunOutcome
    if channel_id.startswith(UNBOUND) and any(
        name.startswith("channel:") for name in store.config[QueryConfig].policy
    ):
        outcome = error(
            "service_unavailable", "Slack has not identified its channel, so its policy is unknown."
        )
    else:
        try:
            request = QueryRequest.model_validate_json(schedule.request)
            outcome = await dispatcher.call(run_query, posting_to(creator, channel_id), request)
        except TowlineError as failure:
            outcome = error(failure.code, failure.message)
    if isinstance(outcome, Executed):
        outcome = await with_names(store, outcome)
    await store.write(lambda tx: _post(tx, schedule, outcome))


def _advance(tx: Tx, schedule: ScheduleRow) -> bool:
    """Whether this run is still to be made: no replica has made it, and its maker's token is in force."""
    token = find_token(tx, schedule.creator_token_id) if schedule.creator_token_id else None
    if token and token.revoked_at:
        tx.run(REMOVE, schedule_id=schedule.id)
        return False
    then = next_time(schedule.every, schedule.at, schedule.time_zone, tx.now, schedule.day_of_month)
    return bool(tx.run(_ADVANCE, schedule_id=schedule.id, due=schedule.next_at, then=then))


def _post(tx: Tx, schedule: ScheduleRow, outcome: RunOutcome) -> None:
    if isinstance(outcome, QueryError) and outcome.retryable and tx.now < schedule.next_at + RETRIED_FOR:
        return
    if not _advance(tx, schedule):
        return
    heading = f"Schedule {schedule.id}, set by {schedule.creator_name}"
    if not isinstance(outcome, Executed):
        # Without the question, which may name what the channel's policy has since hidden.
        why = (
            in_words(outcome) if isinstance(outcome, QueryError) else "Its question no longer fits the data."
        )
        announce(
            tx,
            "query.schedule_failed",
            f"{heading}, has no answer. {why}",
            channel=schedule.channel,
            alone=True,
        )
        return
    table = as_table(outcome)
    data = {
        "columns": table.columns,
        "rows": table.rows[:MAX_SHOWN_ROWS],
        "total_rows": outcome.total_rows if isinstance(outcome, QueryAnswer) else len(table.rows),
        "replay_hash": outcome.replay_hash,
        "result_id": outcome.result_id,
    }
    announce(
        tx,
        "query.scheduled",
        f"{heading}: {outcome.explanation}",
        data=data,
        channel=schedule.channel,
        alone=True,
    )
