"""The query operations. The engine runs in a child process; its answers are kept here."""

from sqlalchemy import bindparam, delete, insert, select, update

from towline.core.base.caller import TEAM
from towline.core.base.clock import DAY, HOUR
from towline.core.base.errors import Unavailable
from towline.core.query.config import QueryConfig
from towline.core.query.execution.stored_result import Ran, StoredResult, not_stored
from towline.core.query.language.answers import (
    Decline,
    Declined,
    ExplainOutcome,
    ListOutcome,
    ReplayOutcome,
    RunOutcome,
    error,
)
from towline.core.query.language.definitions import TOOLS
from towline.core.query.language.requests import malformed
from towline.core.query.language.spec import FetchResult, ListSources, QueryRequest, ReplayQuery
from towline.core.query.planning.policy import Grant
from towline.core.query.service.interpreter import Interpreter
from towline.core.query.service.principals import principal_in, principal_of
from towline.core.query.service.process import EngineProcess
from towline.core.query.service.tables import query_results as results
from towline.core.registry import Job, job, periodic, read
from towline.core.store.config import LimitsConfig
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

FORGOTTEN_AT_ONCE = 1_000

_this = results.c.result_id == bindparam("id")
_live = results.c.asked_at >= bindparam("since")
_stored = results.c.answer, results.c.rows_seen, results.c.asked_at
_ASKED_AT = Query(select(results.c.asked_at).where(_this), int)
_KEEP = Sql(insert(results))
_KEEP_LONGER = Sql(update(results).where(_this).values(asked_at=bindparam("now")))
_OWN = Query(
    select(*_stored).where(_this, results.c.asker == bindparam("asker"), _live),
    StoredResult,
)
_BY_HASH = Query(
    select(*_stored)
    .where(results.c.replay_hash >= bindparam("low"), results.c.replay_hash <= bindparam("high"), _live)
    .order_by(results.c.replay_hash)
    .limit(1),
    StoredResult,
)
_FORGET = Sql(
    delete(results).where(
        results.c.result_id.in_(select(results.c.result_id).where(~_live).limit(FORGOTTEN_AT_ONCE))
    )
)


def _kept_since(tx: Tx) -> int:
    return tx.trusted_now - tx.config[LimitsConfig].retention.results_days * DAY


def _keep(tx: Tx, ran: Ran) -> None:
    result_id = ran.shown.result_id
    asked_at = tx.first(_ASKED_AT, id=result_id)
    if asked_at is None:
        row = {"result_id": result_id, "replay_hash": ran.shown.replay_hash, **ran.stored._asdict()}
        tx.run(_KEEP, asker=tx.caller.id, **row | {"asked_at": tx.now})
    elif asked_at < tx.now - HOUR:
        tx.run(_KEEP_LONGER, id=result_id, now=tx.now)


@job("sources.list", TEAM, tool="listSources", doc=TOOLS["listSources"][1], on_invalid=malformed)
async def list_sources(job: Job, args: ListSources) -> ListOutcome:
    outcome: ListOutcome = await job.services[EngineProcess].ask(
        "list_sources", await principal_of(job), args
    )
    return outcome


@job("query.explain", TEAM, tool="explainQuery", doc=TOOLS["explainQuery"][1], on_invalid=malformed)
async def explain_query(job: Job, args: QueryRequest) -> ExplainOutcome:
    outcome: ExplainOutcome = await job.services[Interpreter].answer(job, "explain", args)
    return outcome


@job("query.run", TEAM, tool="queryData", doc=TOOLS["queryData"][1], on_invalid=malformed)
async def run_query(job: Job, args: QueryRequest) -> RunOutcome:
    ran: Ran | Declined = await job.services[Interpreter].answer(job, "run", args)
    if not isinstance(ran, Ran):
        return ran
    try:
        await job.write(lambda tx: _keep(tx, ran))
    except Unavailable as failure:
        return error(failure.code, failure.message)
    return ran.shown


@job("query.replay", TEAM, on_invalid=malformed)
async def replay(job: Job, args: ReplayQuery) -> ReplayOutcome:
    """Run an earlier answer's plan again, and say whether it gives the same result.

    Anyone may replay an answer whose sources, fields, rows and function their own policy allows.
    """
    row = await job.read(
        lambda tx: tx.first(_BY_HASH, low=args.hash, high=args.hash.ljust(64, "f"), since=_kept_since(tx))
    )
    if row is None:
        return not_stored("answer with that hash")
    outcome: ReplayOutcome = await job.services[EngineProcess].ask("replay", await principal_of(job), row)
    return outcome


@read("query.result", TEAM, slow=True, on_invalid=malformed)
def result(tx: Tx, args: FetchResult) -> RunOutcome:
    """Get an earlier answer with all of its rows, up to its limit. Only the caller who asked can."""
    row = tx.first(_OWN, id=args.result_id, asker=tx.caller.id, since=_kept_since(tx))
    if row is None:
        return not_stored("such result of yours")
    try:
        return row.open(Grant(tx.config[QueryConfig], principal_in(tx, tx.caller)))[0]
    except Decline as declined:
        return declined.outcome


@periodic(every_seconds=60)
def forget_old_results(tx: Tx) -> None:
    tx.run(_FORGET, since=_kept_since(tx))
