"""Commands and clicks, kept from before Slack's request is acknowledged until it has been answered."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select, update

from towline.core.conversation.tables import slack_requests
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx


class StoredRequest(NamedTuple):
    id: str
    kind: str
    body: str
    at: int
    held_until: int


_c = slack_requests.c
_ADD = Sql(insert(slack_requests))
_ALL = Query(select(slack_requests).order_by(_c.at), StoredRequest)
_HOLD = Sql(update(slack_requests).where(one_of(_c.id, "ids")).values(held_until=bindparam("until")))
_DROP = Sql(delete(slack_requests).where(_c.id == bindparam("request_id")))


def add(tx: Tx, request_id: str, kind: str, body: str, lasting: int) -> None:
    tx.run(_ADD, id=request_id, kind=kind, body=body, at=tx.serial(), held_until=tx.now + lasting)


def hold(tx: Tx, ids: Collection[str], lasting: int) -> None:
    """Keep other replicas from taking these requests for that much longer."""
    tx.run(_HOLD, ids=list(ids), until=tx.now + lasting)


def abandoned(tx: Tx, in_hand: Collection[str]) -> list[StoredRequest]:
    """The requests that no server is answering, oldest first. On SQLite there is no other server."""
    others = [request for request in tx.all(_ALL) if request.id not in in_hand]
    return [request for request in others if tx.dialect == "sqlite" or request.held_until <= tx.now]


def drop(tx: Tx, request_id: str) -> None:
    tx.run(_DROP, request_id=request_id)
