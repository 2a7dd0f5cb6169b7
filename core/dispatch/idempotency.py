"""A repeated write returns its first answer, which was kept in the commit that made it true."""

import hashlib
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select, tuple_

from towline.core.base.caller import Caller
from towline.core.base.clock import DAY
from towline.core.base.errors import Conflict, Invalid
from towline.core.base.models import MAX_NAME_CHARS, Refusal
from towline.core.registry import In, Operation, Out, periodic
from towline.core.store.sql import EarlyRead, Query, Sql, upsert
from towline.core.store.tables import kept_answers
from towline.core.store.transaction import SWEEP_ROWS, Tx

KEPT_FOR = DAY


class _KeptAnswer(NamedTuple):
    request_digest: str
    answer: str
    at: int


_c = kept_answers.c
_FIND = Query(
    select(_c.request_digest, _c.answer, _c.at).where(
        _c.caller == bindparam("caller"), _c.key == bindparam("key")
    ),
    _KeptAnswer,
)
_KEEP = upsert(kept_answers, lambda new: {name: new[name] for name in ("request_digest", "answer", "at")})
_FORGET = Sql(
    delete(kept_answers).where(
        tuple_(_c.caller, _c.key).in_(
            select(_c.caller, _c.key).where(_c.at <= bindparam("since")).limit(SWEEP_ROWS)
        )
    )
)


def lookup_of(caller: Caller, key: str) -> EarlyRead:
    if not (0 < len(key) <= MAX_NAME_CHARS and key.isprintable()):
        raise Invalid(f"An idempotency key has 1 to {MAX_NAME_CHARS} printable characters.")
    return EarlyRead(_FIND, {"caller": caller.id, "key": key})


def run_once(operation: Operation[In, Out], lookup: EarlyRead, tx: Tx, args: In) -> Out:
    # A retry may have less time left to wait, and is still the same request.
    request = operation.name + args.model_dump_json(exclude={"wait_seconds"})
    digest = hashlib.sha256(request.encode()).hexdigest()[:32]
    kept: _KeptAnswer | None = tx.early(lookup)
    if kept and kept.at > tx.trusted_now - KEPT_FOR:
        if kept.request_digest != digest:
            raise Conflict(
                "This idempotency key was used for a different request. Use a new key.",
                code="idempotency_key_reused",
            )
        first = operation.output.validate_json(kept.answer)
        if operation.recheck is None or operation.recheck(tx, first):
            return first
    result = operation(tx, args)
    if not isinstance(result, Refusal):
        answer = operation.output.dump_json(result, by_alias=True).decode()
        tx.run(_KEEP, **lookup.parameters, request_digest=digest, answer=answer, at=tx.now)
    return result


@periodic(every_seconds=10)
def forget_old_answers(tx: Tx) -> None:
    tx.sweep(_FORGET, since=tx.trusted_now - KEPT_FOR)
