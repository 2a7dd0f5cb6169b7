"""The model that each identity used last, which decides whether a model's budget covers its work."""

from typing import TYPE_CHECKING, Any

from sqlalchemy import bindparam, case, select

from towline.core.base.clock import HOUR
from towline.core.ledger.tables import last_models
from towline.core.store.schema import Int
from towline.core.store.sql import Query, upsert
from towline.core.store.transaction import Tx

if TYPE_CHECKING:
    from collections.abc import Iterable

    from towline.core.ledger.books.journal import Posting

_c = last_models.c
_FIND = Query(select(_c.model).where(_c.identity == bindparam("identity")), str)


def _later_one(new: Any) -> dict[str, Any]:
    # A row that a wrong clock dated in the future must not stay for ever.
    is_later = (new.at >= _c.at) | (_c.at > bindparam("horizon", type_=Int))
    return {name: case((is_later, new[name]), else_=_c[name]) for name in ("model", "at")}


_SAVE = upsert(last_models, _later_one)


def last_model(tx: Tx, identity: str | None) -> str | None:
    return tx.first(_FIND, identity=identity) if identity else None


def note_models(tx: Tx, postings: "Iterable[Posting]") -> None:
    latest: dict[str, Posting] = {}
    for posting in postings:
        identity = posting.party.identity
        if identity and posting.party.model and posting.at >= latest.get(identity, posting).at:
            latest[identity] = posting
    rows = [
        {"identity": identity, "model": last.party.model, "at": last.at, "horizon": tx.now + HOUR}
        for identity, last in latest.items()
    ]
    tx.run_many(_SAVE, rows)
