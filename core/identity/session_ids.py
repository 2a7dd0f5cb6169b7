"""Finds an identity from its session alone. An agent CLI's request to a model names no host."""

import hashlib

from sqlalchemy import Column, Table, bindparam, select

from towline.core.identity.tables import agents
from towline.core.store.schema import Int, Str, metadata
from towline.core.store.sql import Query, upsert
from towline.core.store.transaction import Tx

session_ids = Table(
    "agent_session_ids",
    metadata,
    Column("token_id", Int, primary_key=True, autoincrement=False),
    Column("digest", Str, primary_key=True),
    Column("identity", Str, nullable=False),
)

_c = session_ids.c
_NOTE = upsert(session_ids, lambda new: {"identity": new.identity})
_FIND = Query(
    select(_c.identity).where(_c.token_id == bindparam("token_id"), _c.digest == bindparam("digest")), str
)
_AT_WORK = Query(
    select(agents.c.identity)
    .where(agents.c.last_seen_at >= bindparam("since"))
    .where(agents.c.token_id == bindparam("token_id"), agents.c.state != "idle")
    .limit(2),
    str,
)


def _digest(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()


def note_session(tx: Tx, session: str, identity: str) -> None:
    tx.send(_NOTE, token_id=tx.caller.token_id, digest=_digest(session), identity=identity)


def identity_of_session(tx: Tx, token_id: int, session: str) -> str | None:
    """If several hosts have used the session, the last to begin has it."""
    return tx.first(_FIND, token_id=token_id, digest=_digest(session))


def only_one_at_work(tx: Tx, token_id: int, since: int) -> str | None:
    """The token's identity that is in a turn, if it has exactly one."""
    found = tx.all(_AT_WORK, token_id=token_id, since=since)
    return found[0] if len(found) == 1 else None
