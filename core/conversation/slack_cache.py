"""Notes kept for a day: the requests already handled, the questions behind buttons, App Home's viewers."""

import hashlib
import json
from typing import Any

from sqlalchemy import bindparam, delete, func, select

from towline.core.base.clock import DAY
from towline.core.conversation.tables import slack_cache
from towline.core.registry import periodic
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

KEPT_FOR = DAY
FORGOTTEN_AT_ONCE = 5_000

_this = slack_cache.c.key == bindparam("key")
_ADD = upsert(slack_cache)
_PUT = upsert(slack_cache, lambda new: {"value": new.value, "at": new.at})
_FIND = Query(select(slack_cache.c.value).where(_this), str)
_COUNT = Query(
    select(func.count()).where(
        slack_cache.c.key.between(bindparam("first"), bindparam("last")),
        slack_cache.c.at >= bindparam("since"),
    ),
    int,
)
_DROP = Sql(delete(slack_cache).where(_this))
_FORGET = Sql(
    delete(slack_cache).where(
        slack_cache.c.key.in_(
            select(slack_cache.c.key).where(slack_cache.c.at < bindparam("before")).limit(FORGOTTEN_AT_ONCE)
        )
    )
)


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def keep(tx: Tx, key: str, value: object = None) -> bool:
    """True for the first to keep something under this key, on whichever replica."""
    return tx.run(_ADD, key=key, value=json.dumps(value), at=tx.now) == 1


def put(tx: Tx, key: str, value: object) -> None:
    tx.run(_PUT, key=key, value=json.dumps(value), at=tx.now)


def recall(tx: Tx, key: str) -> Any:
    return json.loads(tx.first(_FIND, key=key) or "null")


def count_recent(tx: Tx, prefix: str, since: int) -> int:
    """How many keys that begin with the prefix were written since that time."""
    return tx.one(_COUNT, first=prefix, last=f"{prefix}~", since=since)


def drop(tx: Tx, key: str) -> None:
    tx.run(_DROP, key=key)


@periodic(every_seconds=60)
def forget_old_entries(tx: Tx) -> None:
    tx.run(_FORGET, before=tx.trusted_now - KEPT_FOR)
