"""Notes kept for a day: the requests already handled, the questions behind buttons, App Home's viewers."""

import hashlib
import json
from typing import Any

from sqlalchemy import bindparam, delete, select

from towline.core.clock import DAY
from towline.core.slack.tables import memos
from towline.core.store.sql import Sql, upsert
from towline.core.store.transaction import Tx

KEPT_FOR = DAY
FORGOTTEN_AT_ONCE = 5_000

_this = memos.c.key == bindparam("key")
_ADD = upsert(memos)
_PUT = upsert(memos, lambda new: {"value": new.value, "at": new.at})
_FIND = Sql(select(memos.c.value).where(_this))
_DROP = Sql(delete(memos).where(_this))
_FORGET = Sql(
    delete(memos).where(
        memos.c.key.in_(select(memos.c.key).where(memos.c.at < bindparam("before")).limit(FORGOTTEN_AT_ONCE))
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
    return json.loads(tx.value(_FIND, key=key) or "null")


def drop(tx: Tx, key: str) -> None:
    tx.run(_DROP, key=key)


def forget_old_memos(tx: Tx) -> None:
    tx.run(_FORGET, before=tx.now - KEPT_FOR)
