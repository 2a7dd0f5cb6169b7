"""From a token and an identity to a caller, normally without touching the database."""

import hashlib
import json
from dataclasses import replace

from sqlalchemy import bindparam, select

from towline.core.base.caller import Caller, Role
from towline.core.base.errors import Forbidden, Unauthenticated
from towline.core.identity.rows import TokenRow
from towline.core.identity.tables import agents, tokens
from towline.core.store.sql import Query
from towline.core.store.store import Store
from towline.core.store.transaction import Tx

ADMIN = Caller(Role.OPERATOR, "token:0", "admin", token_id=0)
MAX_CACHED = 50_000

_TOKEN = Query(select(tokens).where(tokens.c.digest == bindparam("digest")), TokenRow)
_TOKEN_OF = Query(select(agents.c.token_id).where(agents.c.identity == bindparam("identity")), int)


def digest_of(token: str) -> str:
    """Tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def confirm(tx: Tx) -> None:
    """Refuse a token withdrawn since it was cached. Every replica sees the counter in its transaction."""
    caller = tx.caller
    if caller.token_digest and caller.access_version != tx.counter("access"):
        token_caller(tx, caller.token_digest)


def withdrawal_topic(token_id: int | None) -> str:
    """Woken when the token is revoked or rotated, so that its waiting calls end at once."""
    return f"token:{token_id}"


def token_caller(tx: Tx, digest: str) -> Caller:
    row = tx.first(_TOKEN, digest=digest)
    if row is None:
        raise Unauthenticated("The token is unknown or was revoked. Ask an operator for a new one.")
    if row.revoked_at is not None:
        raise Unauthenticated("The token was revoked. Ask an operator for a new one.", revoked=True)
    return Caller(
        Role(row.role),
        f"token:{row.id}",
        row.name,
        token_id=row.id,
        owner=row.owner,
        channels=tuple(json.loads(row.channels)),
        flat_rate=row.flat_rate,
        token_digest=digest,
        access_version=tx.counter("access"),
    )


def as_identity(tx: Tx, caller: Caller, identity: str) -> Caller:
    """The caller acting as one of its token's identities."""
    if (
        caller.token_id is None
        or not identity.isprintable()
        or tx.first(_TOKEN_OF, identity=identity) != caller.token_id
    ):
        raise Forbidden(
            f"{identity[:100]!r} is not an identity of this token. Call agents.register first.",
            code="unknown_identity",
        )
    return replace(caller, id=identity, identity=identity)


class Authenticator:
    def __init__(self, store: Store, admin_token: str) -> None:
        self._store = store
        self._admin_digest = digest_of(admin_token)
        self._cache: dict[tuple[str, str | None], Caller] = {}

    async def __call__(self, token: str | None, identity: str | None = None) -> Caller:
        if not token:
            raise Unauthenticated("A token is needed. Send the header `Authorization: Bearer <token>`.")
        digest = digest_of(token)
        caller = self._cache.get((digest, identity))
        if caller and (
            caller.token_digest is None or caller.access_version >= self._store.last_known("access")
        ):
            return caller

        def look_up(tx: Tx) -> Caller:
            caller = ADMIN if digest == self._admin_digest else token_caller(tx, digest)
            return as_identity(tx, caller, identity) if identity else caller

        if len(self._cache) >= MAX_CACHED:
            self._cache.clear()
        caller = self._cache[digest, identity] = await self._store.read(look_up)
        return caller
