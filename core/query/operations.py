"""The query operations. The engine runs in a child process; its answers are kept here."""

from sqlalchemy import bindparam, delete, insert, select, update

from towline.core.access.config import AccessConfig
from towline.core.caller import TEAM
from towline.core.clock import DAY, HOUR
from towline.core.errors import Unavailable
from towline.core.jobs import Job
from towline.core.query import schedules  # noqa: F401  (it declares operations)
from towline.core.query.answers import (
    Decline,
    Declined,
    ExplainOutcome,
    ListOutcome,
    ReplayOutcome,
    RunOutcome,
    error,
)
from towline.core.query.askers import asker_for
from towline.core.query.config import QueryConfig
from towline.core.query.definitions import TOOLS
from towline.core.query.kept import Kept, Ran, not_kept
from towline.core.query.policy import Grant
from towline.core.query.process import EngineProcess
from towline.core.query.requests import malformed
from towline.core.query.spec import FetchResult, ListSources, QueryRequest, ReplayQuery
from towline.core.query.tables import query_results as results
from towline.core.registry import chore, job, read
from towline.core.store.sql import Sql
from towline.core.store.transaction import Tx

FORGOTTEN_AT_ONCE = 1_000

_this = results.c.result_id == bindparam("id")
_live = results.c.asked_at >= bindparam("since")
_ASKED_AT = Sql(select(results.c.asked_at).where(_this))
_KEEP = Sql(insert(results))
_KEEP_LONGER = Sql(update(results).where(_this).values(asked_at=bindparam("now")))
_OWN = Sql(
    select(results.c.answer, results.c.rows_seen).where(_this, results.c.asker == bindparam("asker"), _live)
)
_BY_HASH = Sql(
    select(results.c.answer, results.c.rows_seen)
    .where(results.c.replay_hash >= bindparam("low"), results.c.replay_hash <= bindparam("high"), _live)
    .order_by(results.c.replay_hash)
    .limit(1)
)
_FORGET = Sql(
    delete(results).where(
        results.c.result_id.in_(select(results.c.result_id).where(~_live).limit(FORGOTTEN_AT_ONCE))
    )
)


def _kept_since(tx: Tx) -> int:
    return tx.now - tx.config[AccessConfig].retention.results_days * DAY


def _keep(tx: Tx, ran: Ran) -> None:
    result_id = ran.shown.result_id
    asked_at = tx.value(_ASKED_AT, id=result_id)
    if asked_at is None:
        row = {"result_id": result_id, "replay_hash": ran.shown.replay_hash, **ran.kept._asdict()}
        tx.run(_KEEP, asker=tx.caller.id, asked_at=tx.now, **row)
    elif asked_at < tx.now - HOUR:
        tx.run(_KEEP_LONGER, id=result_id, now=tx.now)


@job("sources.list", TEAM, tool="listSources", on_invalid=malformed)
async def list_sources(job: Job, args: ListSources) -> ListOutcome:
    outcome: ListOutcome = await job.service(EngineProcess).ask("list_sources", asker_for(job.caller), args)
    return outcome


@job("query.explain", TEAM, tool="explainQuery", on_invalid=malformed)
async def explain_query(job: Job, args: QueryRequest) -> ExplainOutcome:
    outcome: ExplainOutcome = await job.service(EngineProcess).ask("explain", asker_for(job.caller), args)
    return outcome


@job("query.run", TEAM, tool="queryData", on_invalid=malformed)
async def run_query(job: Job, args: QueryRequest) -> RunOutcome:
    ran: Ran | Declined = await job.service(EngineProcess).ask("run", asker_for(job.caller), args)
    if not isinstance(ran, Ran):
        return ran
    try:
        await job.write(lambda tx: _keep(tx, ran))
    except Unavailable as failure:
        return error(failure.code, failure.message)
    return ran.shown


# A model reads the same descriptions here as in `DataTools`.
for _tool in (list_sources, explain_query, run_query):
    _tool.function.__doc__ = TOOLS[str(_tool.tool)][1]


@job("query.replay", TEAM, on_invalid=malformed)
async def replay(job: Job, args: ReplayQuery) -> ReplayOutcome:
    """Run an earlier answer's plan again, and say whether it gives the same result.

    Anyone may replay an answer whose sources, fields, rows and function their own policy allows.
    """
    row = await job.read(
        lambda tx: tx.one(_BY_HASH, low=args.hash, high=args.hash.ljust(64, "f"), since=_kept_since(tx))
    )
    if row is None:
        return not_kept("answer with that hash")
    outcome: ReplayOutcome = await job.service(EngineProcess).ask("replay", asker_for(job.caller), Kept(*row))
    return outcome


@read("query.result", TEAM, slow=True, on_invalid=malformed)
def result(tx: Tx, args: FetchResult) -> RunOutcome:
    """Get an earlier answer with all of its rows, up to its limit. Only the caller who asked can."""
    row = tx.one(_OWN, id=args.result_id, asker=tx.caller.id, since=_kept_since(tx))
    if row is None:
        return not_kept("such result of yours")
    try:
        return Kept(*row).open(Grant(tx.config[QueryConfig], asker_for(tx.caller)))[0]
    except Decline as declined:
        return declined.outcome


@chore(every_seconds=60)
def forget_old_results(tx: Tx) -> None:
    tx.run(_FORGET, since=_kept_since(tx))
