"""Which identities are workers, and for which projects."""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, select

from towline.core.base.clock import DAY, SECOND
from towline.core.identity.lookup import last_seen_before
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx
from towline.core.tasks.tables import workers

GONE_AFTER = 120 * SECOND
"""A worker calls every few seconds, also while it is busy."""
FORGOTTEN_AFTER = 90 * DAY


class Worker(NamedTuple):
    identity: str
    project: str | None


_quiet = last_seen_before(workers.c.identity, "since")
_ONE = Query(select(workers).where(workers.c.identity == bindparam("who")), Worker)
_ALL = Query(select(workers), Worker)
_RUNNING = Query(select(workers).where(~_quiet), Worker)
_SAVE = upsert(workers, lambda new: {"project": new.project})
_FORGET = Sql(delete(workers).where(_quiet))


def find_worker(tx: Tx, identity: str) -> Worker | None:
    return tx.first(_ONE, who=identity)


def enlist(tx: Tx, project: str | None) -> Worker:
    """The caller is a worker. Its identity may have been registered in another project's checkout."""
    worker = Worker(tx.caller.id, project)
    if find_worker(tx, worker.identity) != worker:
        tx.run(_SAVE, **worker._asdict())
    return worker


def all_workers(tx: Tx) -> list[Worker]:
    return tx.all(_ALL)


def running_workers(tx: Tx) -> list[Worker]:
    return tx.all(_RUNNING, since=tx.now - GONE_AFTER)


def works_on(worker: Worker, project: str | None) -> bool:
    return project is None or project.casefold() == (worker.project or "").casefold()


@periodic(every_seconds=3600)
def forget_old_workers(tx: Tx) -> None:
    tx.run(_FORGET, since=tx.trusted_now - FORGOTTEN_AFTER)
