"""The event log as people read it: newest first, and without routine traffic unless it is asked for."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import bindparam, func, select

from towline.core.base.caller import PEOPLE, SYSTEM
from towline.core.base.models import Id, Input, Name, Output
from towline.core.identity.authenticate import ADMIN
from towline.core.identity.tables import tokens
from towline.core.overview.events import Event, to_event, visible
from towline.core.registry import read
from towline.core.store.rows import EventRow
from towline.core.store.sql import Query, one_of
from towline.core.store.tables import events
from towline.core.store.transaction import Tx

MAX_PAGE = 200
ROUTINE = (
    "agent.",
    "lease.granted",
    "lease.released",
    "lease.queued",
    "lease.abandoned",
    "message.mirrored",
    "message.posted",
    "spend.import_marked",
)


class _TokenName(NamedTuple):
    id: int
    name: str


_c = events.c
_NEXT_KIND = Query(select(func.min(_c.kind)).where(_c.kind > bindparam("kind")), str)
_NEWEST = Query(
    select(events)
    # A range on the kind keeps PostgreSQL on its index, instead of walking back through all ids.
    .where(_c.kind >= bindparam("kind"), _c.kind <= bindparam("kind"), _c.id < bindparam("before"))
    .order_by(_c.kind.desc(), _c.id.desc())
    .limit(bindparam("most")),
    EventRow,
)
_TOKEN_NAMES = Query(select(tokens.c.id, tokens.c.name).where(one_of(tokens.c.id, "ids")), _TokenName)


class ReadAudit(Input):
    kinds: list[Name] = Field(default=[], max_length=100)
    """Only kinds that begin with one of these. The default leaves out agents' routine traffic."""
    before: Id | None = None
    """The last answer's `older`."""
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)


class AuditPage(Output):
    events: list[Event]
    older: int | None
    """Set if there are more."""
    kinds: list[str]
    """Every kind in the log that you may see."""
    names: dict[str, str]
    """The names of the actors that are tokens."""


@read("audit.list", PEOPLE, slow=True)
def read_audit(tx: Tx, args: ReadAudit) -> AuditPage:
    """Show who did what, newest first. Members see agents, leases, tasks and budgets; operators see all."""
    kinds = [kind for kind in _kinds(tx) if visible(tx, kind)]
    if args.kinds:
        chosen = [kind for kind in kinds if kind.startswith(tuple(args.kinds))]
    else:
        chosen = [kind for kind in kinds if not kind.startswith(ROUTINE)]
    before, most = 2**62 if args.before is None else args.before, args.limit + 1
    rows = heapq.nlargest(
        most, (row for k in chosen for row in tx.all(_NEWEST, kind=k, before=before, most=most))
    )
    page = rows[: args.limit]
    ids = [int(row.actor.removeprefix("token:")) for row in page if row.actor.startswith("token:")]
    names = {f"token:{row.id}": row.name for row in tx.all(_TOKEN_NAMES, ids=ids)}
    return AuditPage(
        events=[to_event(row) for row in page],
        older=page[-1].id if len(rows) == most else None,
        kinds=kinds,
        names=names | {ADMIN.id: ADMIN.name, SYSTEM.id: SYSTEM.name},
    )


def _kinds(tx: Tx) -> Iterator[str]:
    """One step in the index for each kind, however long the log."""
    kind = tx.first(_NEXT_KIND, kind="")
    while kind:
        yield kind
        kind = tx.first(_NEXT_KIND, kind=kind)
