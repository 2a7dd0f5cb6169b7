"""A repeated write returns its first answer, which was kept in the commit that made it true."""

import hashlib
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select, tuple_

from towline.core.base.clock import DAY
from towline.core.base.errors import Conflict, Invalid
from towline.core.base.models import MAX_NAME_CHARS, Refusal
from towline.core.registry import In, Operation, Out, periodic
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.tables import kept_answers
from towline.core.store.transaction import SWEEP_ROWS, Tx

KEPT_FOR = DAY


class _KeptAnswer(NamedTuple):
    request_digest: str
    answer: str


_c = kept_answers.c
_FIND = Query(
    select(_c.request_digest, _c.answer).where(
        _c.caller == bindparam("caller"), _c.key == bindparam("key"), _c.at > bindparam("since")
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


def run_once(tx: Tx, operation: Operation[In, Out], args: In, key: str) -> Out:
    if not (0 < len(key) <= MAX_NAME_CHARS and key.isprintable()):
        raise Invalid(f"An idempotency key has 1 to {MAX_NAME_CHARS} printable characters.")
    # A retry may have less time left to wait, and is still the same request.
    request = operation.name + args.model_dump_json(exclude={"wait_seconds"})
    digest = hashlib.sha256(request.encode()).hexdigest()[:32]
    if kept := tx.first(_FIND, caller=tx.caller.id, key=key, since=tx.now - KEPT_FOR):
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
        tx.run(_KEEP, caller=tx.caller.id, key=key, request_digest=digest, answer=answer, at=tx.now)
    return result


@periodic(every_seconds=10)
def forget_old_answers(tx: Tx) -> None:
    tx.sweep(_FORGET, since=tx.now - KEPT_FOR)
