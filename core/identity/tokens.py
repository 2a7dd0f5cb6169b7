"""Making, listing and withdrawing tokens. Only a token's hash is stored."""

import json
import re
import secrets
from collections.abc import Callable
from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints
from sqlalchemy import bindparam, func, insert, select, update

from towline.core.base.caller import OPERATORS, PEOPLE, SYSTEM
from towline.core.base.clock import to_datetime
from towline.core.base.errors import Forbidden, Invalid, NotFound, TooLarge
from towline.core.base.models import Id, Input, Name, Nothing, Ok, Output
from towline.core.base.sentence import Sentence, operation_field
from towline.core.identity.authenticate import digest_of, withdrawal_topic
from towline.core.identity.callbacks import IdentityCallbacks
from towline.core.identity.config import IdentityConfig
from towline.core.identity.rows import TokenRole, TokenRow
from towline.core.identity.tables import tokens
from towline.core.registry import read, write
from towline.core.store.sql import Query, Sql
from towline.core.store.transaction import Tx

RESERVED_NAMES = frozenset({"admin", "towline", "default"})
MAX_TOKENS_EACH = 50

TokenName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,31}$", to_lower=True)]

_LISTING = operation_field("tokens.list")

_live = tokens.c.revoked_at.is_(None)
_this = tokens.c.id == bindparam("token_id")
_ADD = Sql(insert(tokens))
_LIVE = Query(select(tokens).where(_live).order_by(tokens.c.id), TokenRow)
_ONE = Query(select(tokens).where(_live, _this), TokenRow)
_OWNERS = Query(select(tokens.c.owner).where(tokens.c.name == bindparam("name")).distinct(), str)
_OWNED = Query(select(func.count()).where(_live, tokens.c.owner == bindparam("user")), int)
_OWNED_BY = Query(select(tokens).where(_live, tokens.c.owner == bindparam("user")), TokenRow)
_LIVE_OWNERS = Query(select(tokens.c.owner).where(_live, tokens.c.owner.is_not(None)).distinct(), str)
_REVOKE = Sql(update(tokens).where(_this).values(revoked_at=bindparam("now")))
_ROTATE = Sql(update(tokens).where(_this).values(digest=bindparam("digest")))
_REGRANT = Sql(update(tokens).where(_this).values(channels=bindparam("granted")))


class CreateToken(Input):
    name: TokenName
    """The name of the agents that use it. Several tokens may share one."""
    owner: str | None = Field(default=None, pattern=r"^[UW][A-Z0-9_]{1,30}$")
    """A Slack user id. With one, only that person and operators can instruct its agents."""
    role: TokenRole = "agent"
    channels: list[Name] = Field(default=[], max_length=100)
    """Slack channels, by id or name, that it may use besides the team channel."""
    flat_rate: bool = False
    """Its usage is on a subscription, so reports show its dollars as notional."""


class Connect(Input):
    flat_rate: bool = False
    """Its usage is on a subscription. Members need `allow_flat_rate` under `[agents]` in the config."""


class NewToken(Output):
    token_id: int
    name: str
    token: str
    """Shown this once."""


class TokenInfo(Output):
    token_id: int
    name: str
    role: TokenRole
    owner: str | None
    owner_name: str | None
    channels: list[str]
    flat_rate: bool
    created_at: datetime


class Tokens(Output):
    tokens: list[TokenInfo]


class WhichToken(Input):
    token_id: Id


@write("tokens.create", OPERATORS, remember=False)
def create(tx: Tx, args: CreateToken) -> NewToken:
    """Make a token. Its name becomes the first part of each of its agents' identities."""
    if args.name in RESERVED_NAMES:
        raise Invalid(f"The name {args.name!r} is reserved. Choose another.")
    token_id, token = tx.next_id("tokens"), _new_secret()
    fields = args.model_dump() | {"channels": json.dumps(args.channels)}
    tx.run(_ADD, id=token_id, digest=digest_of(token), created_at=tx.now, revoked_at=None, **fields)
    tx.emit("token.created", args.name, token_id=token_id, role=args.role, owner=args.owner)
    return NewToken(token_id=token_id, name=args.name, token=token)


@write("tokens.connect", PEOPLE, remember=False)
def connect(tx: Tx, args: Connect) -> NewToken:
    """Make an agent token owned by the Slack user who asks, and named after them."""
    user = tx.caller.slack_user
    if user is None:
        raise Invalid("Only a person in Slack can ask for a token of their own. Use tokens.create.")
    if args.flat_rate and not (tx.caller.is_operator or tx.config[IdentityConfig].agents.allow_flat_rate):
        raise Forbidden(
            "An operator must set allow_flat_rate under [agents] in the config, or make the token for you."
        )
    if tx.one(_OWNED, user=user) >= MAX_TOKENS_EACH:
        raise TooLarge(
            Sentence(f"The limit is {MAX_TOKENS_EACH} tokens each. Revoke one that ", _LISTING, " shows.")
        )
    handle = "-".join(re.findall(r"[a-z0-9]+", tx.caller.name.lower()))[:20]
    name = f"{handle}-agent"
    if not handle or not _is_free_for(tx, name, user):
        name = f"agent-{user}"[:32]
    return create(tx, CreateToken(name=name, owner=user, flat_rate=args.flat_rate))


def _is_free_for(tx: Tx, name: str, user: str) -> bool:
    """People choose their display names, and an agent's name carries priority, budgets and messages."""
    owners = set(tx.all(_OWNERS, name=name))
    return owners == {user} or (not owners and tx.services[IdentityCallbacks].priority_of(tx, name) <= 0)


@read("tokens.list", PEOPLE, slow=True)
def list_tokens(tx: Tx, args: Nothing) -> Tokens:
    """List the tokens in force: all of them for an operator, otherwise one's own."""
    return Tokens(
        tokens=[
            TokenInfo(
                token_id=row.id,
                name=row.name,
                role=row.role,
                owner=row.owner,
                owner_name=row.owner and tx.services[IdentityCallbacks].name_of_person(tx, row.owner),
                channels=json.loads(row.channels),
                flat_rate=row.flat_rate,
                created_at=to_datetime(row.created_at),
            )
            for row in tx.all(_LIVE)
            if _may_manage(tx, row)
        ]
    )


@write("tokens.revoke", PEOPLE)
def revoke(tx: Tx, args: WhichToken) -> Ok:
    """Withdraw a token, at once on every replica. Members can revoke their own."""
    _withdraw(tx, args.token_id, "token.revoked")
    tx.run(_REVOKE, token_id=args.token_id, now=tx.now)
    return Ok()


@write("tokens.rotate", PEOPLE, remember=False)
def rotate(tx: Tx, args: WhichToken) -> NewToken:
    """Replace a token's secret. Its identities, leases and inboxes stay."""
    row, token = _withdraw(tx, args.token_id, "token.rotated"), _new_secret()
    tx.run(_ROTATE, token_id=row.id, digest=digest_of(token))
    return NewToken(token_id=row.id, name=row.name, token=token)


def token_owners(tx: Tx) -> list[str]:
    return tx.all(_LIVE_OWNERS)


def revoke_owned_by(tx: Tx, slack_user: str) -> int:
    """Revoke all of a person's tokens, and return how many they had."""
    owned = tx.all(_OWNED_BY, user=slack_user)
    for row in owned:
        revoke(tx, WhichToken(token_id=row.id))
    return len(owned)


def regrant(tx: Tx, change: Callable[[str], str]) -> None:
    """Replace each channel that a token in force may use."""
    for row in tx.all(_LIVE):
        before = json.loads(row.channels)
        if (after := [change(channel) for channel in before]) != before:
            tx.run(_REGRANT, token_id=row.id, granted=json.dumps(after))
            # Every replica then looks its cached callers up again.
            tx.next_id("access")


def _withdraw(tx: Tx, token_id: int, event: str) -> TokenRow:
    row = tx.first(_ONE, token_id=token_id)
    if row is None or not _may_manage(tx, row):
        raise NotFound(Sentence(f"You have no token {token_id}. ", _LISTING, " shows the ones in force."))
    tx.next_id("access")
    tx.wake(withdrawal_topic(token_id))
    tx.emit(event, row.name, token_id=token_id)
    return row


def _may_manage(tx: Tx, row: TokenRow) -> bool:
    mine = row.role == "agent" and row.owner is not None and row.owner == tx.caller.slack_user
    return tx.caller.is_operator or tx.caller is SYSTEM or mine


def _new_secret() -> str:
    return f"tow_{secrets.token_urlsafe(32)}"
