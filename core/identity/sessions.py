"""A single-use link becomes a session with the rights of whoever asked for the link."""

import secrets
from datetime import datetime

from sqlalchemy import bindparam, delete, insert, select

from towline.core.base.caller import PEOPLE, Caller, Role
from towline.core.base.clock import HOUR, MINUTE, to_datetime
from towline.core.base.errors import Unauthenticated
from towline.core.base.models import Nothing, Output
from towline.core.identity.authenticate import ADMIN, digest_of, token_caller
from towline.core.identity.rows import LoginRow
from towline.core.identity.tables import logins
from towline.core.registry import periodic, write
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

LINK_LIFE = 5 * MINUTE
SESSION_LIFE = 12 * HOUR
MAX_LOGINS_EACH = 20
"""One caller's unused links, and also their sessions. Another one ends the oldest."""

HOW_TO_SIGN_IN = "Get a new link with `/towline dashboard` in Slack, or `towline dashboard` in a terminal."

_this = logins.c.digest == bindparam("digest")
_of_kind = logins.c.kind == bindparam("kind")
_ADD = Sql(insert(logins))
_FIND = Query(select(logins).where(_this, _of_kind, logins.c.expires_at > bindparam("now")), LoginRow)
_REMOVE = Sql(delete(logins).where(_this))
_THEIRS = Query(
    select(logins.c.digest)
    .where(logins.c.caller == bindparam("caller"), _of_kind)
    .order_by(logins.c.expires_at.desc()),
    str,
)
_FORGET = Sql(delete(logins).where(logins.c.expires_at <= bindparam("now")))


def make_link(tx: Tx) -> str:
    return _add(tx, "link", tx.caller, tx.caller.token_digest, LINK_LIFE)


def find_link(tx: Tx, code: str) -> LoginRow:
    link = tx.first(_FIND, digest=digest_of(code), kind="link", now=tx.now)
    if link is None:
        raise Unauthenticated(f"This link has expired or was already used. {HOW_TO_SIGN_IN}")
    return link


def sign_in(tx: Tx, code: str, admin_digest: str) -> str:
    """Use up a link, and return the secret of a new session."""
    link = find_link(tx, code)
    tx.run(_REMOVE, digest=link.digest)
    # The admin token has no row to revoke, so its session lasts only while the server has the same one.
    token_digest = admin_digest if link.token_id == ADMIN.token_id else link.token_digest
    secret = _add(tx, "session", _caller(link), token_digest, SESSION_LIFE)
    tx.caller = caller_of_session(tx, secret, admin_digest)
    tx.emit("dashboard.signed_in", link.name)
    return secret


def caller_of_session(tx: Tx, secret: str, admin_digest: str) -> Caller:
    session = tx.first(_FIND, digest=digest_of(secret), kind="session", now=tx.now)
    if session is None:
        raise Unauthenticated(f"You are not signed in. {HOW_TO_SIGN_IN}")
    if session.token_digest in (None, admin_digest):
        return _caller(session)
    try:
        return token_caller(tx, session.token_digest)
    except Unauthenticated:
        raise Unauthenticated(f"The token that you signed in with was withdrawn. {HOW_TO_SIGN_IN}") from None


def sign_out(tx: Tx, secret: str) -> None:
    tx.run(_REMOVE, digest=digest_of(secret))


@periodic(every_seconds=60)
def forget_expired(tx: Tx) -> None:
    tx.run(_FORGET, now=tx.trusted_now)


def _caller(row: LoginRow) -> Caller:
    return Caller(Role(row.role), row.caller, row.name, token_id=row.token_id, slack_user=row.slack_user)


def _add(tx: Tx, kind: str, caller: Caller, token_digest: str | None, life: int) -> str:
    who = caller.id if caller.token_id is None else f"token:{caller.token_id}"
    for digest in tx.all(_THEIRS, caller=who, kind=kind)[MAX_LOGINS_EACH - 1 :]:
        tx.run(_REMOVE, digest=digest)
    secret = secrets.token_urlsafe(32)
    tx.run(
        _ADD,
        digest=digest_of(secret),
        kind=kind,
        caller=who,
        role=caller.role.value,
        name=caller.name,
        slack_user=caller.slack_user,
        token_id=caller.token_id,
        token_digest=token_digest,
        expires_at=tx.now + life,
    )
    return secret


class DashboardLink(Output):
    path: str
    """Put the server's address in front. The code is in the fragment, which browsers never send."""
    expires_at: datetime


@write("dashboard.link", PEOPLE, remember=False)
def link(tx: Tx, args: Nothing) -> DashboardLink:
    """Make a link that signs a browser in to the dashboard as you. It works once, for five minutes."""
    return DashboardLink(path=f"/dashboard/#code={make_link(tx)}", expires_at=to_datetime(tx.now + LINK_LIFE))
