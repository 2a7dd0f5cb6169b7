"""Whose inboxes a message fills."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import bindparam, select, update

from towline.core.base.clock import MINUTE
from towline.core.base.errors import Forbidden, NotFound, TowlineError, did_you_mean, nearest
from towline.core.conversation.config import ConversationConfig
from towline.core.conversation.inbox.delivery import add_item
from towline.core.conversation.inbox.mentions import mentions_in, normal
from towline.core.conversation.inbox.receipts import tell_author, tell_owner
from towline.core.conversation.inbox.tables import ended_sessions, inbox
from towline.core.conversation.outbox.notices import announce
from towline.core.conversation.rows import MessageRow, Thread
from towline.core.conversation.threads.channels import granted
from towline.core.conversation.threads.messages import Author
from towline.core.conversation.threads.tables import thread_members, threads
from towline.core.conversation.threads.threads import join_thread
from towline.core.identity.lookup import (
    Addressee,
    addressees_by_identity,
    addressees_by_name,
    find_agent,
    instances_of,
    live_names,
)
from towline.core.identity.registration import name_of
from towline.core.identity.trust import reaches
from towline.core.store.sql import Query, Sql, one_of
from towline.core.store.transaction import Tx

MAX_RECIPIENTS = 100
MAX_MEMBERS_TOLD = 1_000
MAX_COMPLAINTS = 3
ANSWERED_WITHIN = 15 * MINUTE
"""An agent's new thread continues the exchange in which it was last written to, if that is this recent."""
NOT_NAMES = frozenset({"here", "channel", "everyone"})


class Recipient(NamedTuple):
    """An identity, a name, or a name whose message goes first to that identity."""

    identity: str | None
    name: str | None

    @property
    def address(self) -> str:
        return self.identity or self.name or ""


class _Exchange(NamedTuple):
    id: int
    agent_turns: int


_MEMBERS = Query(
    select(thread_members.c.address)
    .where(thread_members.c.thread_id == bindparam("thread_id"), thread_members.c.joined.is_not(None))
    .order_by(thread_members.c.joined.desc())
    .limit(MAX_MEMBERS_TOLD),
    str,
)
_HAVE_IT = Query(
    select(inbox.c.identity, inbox.c.name).where(inbox.c.message_id == bindparam("message_id")), Recipient
)
_ENDED = Query(select(ended_sessions.c.identity).where(one_of(ended_sessions.c.identity, "identities")), str)
# Delivering a message renews `joined`, so this is where someone else last wrote to the agent.
_LAST_HEARD_IN = Query(
    select(threads.c.id, threads.c.agent_turns)
    .join_from(thread_members, threads, threads.c.id == thread_members.c.thread_id)
    .where(
        thread_members.c.address == bindparam("agent"),
        thread_members.c.joined >= bindparam("since"),
        threads.c.last_agent.is_distinct_from(bindparam("agent")),
    )
    .order_by(thread_members.c.joined.desc(), threads.c.id.desc())
    .limit(1),
    _Exchange,
)
_SET_TURNS = Sql(
    update(threads)
    .where(threads.c.id == bindparam("thread_id"))
    .values(last_agent=bindparam("agent"), agent_turns=bindparam("turns"), muted=bindparam("quiet"))
)


class Place(NamedTuple):
    """Where a message is written. It has no `thread_id` if it starts a thread."""

    channel: str
    name: str | None
    team: bool
    thread_id: int | None = None


@dataclass
class Route:
    recipients: list[Recipient] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Addresses that the text plainly meant and that cannot have it."""
    passed_over: list[str] = field(default_factory=list)
    """Agents in the thread that cannot have a person's reply."""


def plan(tx: Tx, author: Author, place: Place, text: str, to: Iterable[str] = ()) -> Route:
    """Work out the recipients. An address in `to` that cannot have the message is an error."""
    asked, said = {normal(address) for address in to}, mentions_in(text)
    meant = asked | said.identities | (said.names - NOT_NAMES)
    words = (
        said.words - {author.id.partition("@")[0]}
        if tx.config[ConversationConfig].inbox.bare_names
        else set()
    )
    from_person = author.kind in ("person", "guest")
    members = _members(tx, place) if from_person else []
    possible = [address for address in {*meant, *words, *members} if "@" not in address]
    rows = addressees_by_name(tx, possible)
    names = {row.name for row in rows if _may_have(row, author, place)}
    if names and not from_person:
        members = _members(tx, place)
    wanted = [address for address in (*meant, *members) if "@" in address and address != author.id]
    rows = addressees_by_identity(tx, wanted)
    able = {row.address: row.name for row in rows if _may_have(row, author, place)}

    route = Route(refused=sorted(meant - names - able.keys() - {author.id}))
    if failed := asked & {*route.refused, author.id}:
        raise refusal(tx, author, place, min(failed))
    chosen: dict[str, str | None] = dict.fromkeys(sorted(meant & able.keys())[:MAX_RECIPIENTS])
    if from_person:
        chosen |= dict.fromkeys(address for address in members if address in able)
        route.passed_over = [each for each in members if each not in able and each not in names | meant]
    ended = ended_among(tx, [Recipient(each, None) for each in able if able[each] in names])
    for name in sorted(names, key=lambda name: (name not in asked, name))[:MAX_RECIPIENTS]:
        # An instance that is already in the conversation is the one that the name means.
        if instance := next((a for a in (*members, *chosen) if able.get(a) == name and a not in ended), None):
            chosen[instance] = name
        else:
            route.recipients.append(Recipient(None, name))
    route.recipients += [Recipient(*pair) for pair in chosen.items()]
    return route


def deliver(tx: Tx, recipients: Iterable[Recipient], message_id: int, thread_id: int) -> None:
    for recipient in recipients:
        add_item(tx, recipient.identity, recipient.name, message_id=message_id)
        join_thread(tx, thread_id, recipient.address)


def without_those_who_have_it(tx: Tx, recipients: list[Recipient], message_id: int) -> list[Recipient]:
    have = {address for row in tx.all(_HAVE_IT, message_id=message_id) for address in row if address}
    return [recipient for recipient in recipients if have.isdisjoint(recipient)]


def count_turn(tx: Tx, thread: Thread, author: Author, *, addressed: bool) -> bool:
    """Count a reply towards the agent-only limit, and say whether the thread still fills inboxes."""
    before = (thread.last_agent, thread.agent_turns, thread.muted)
    agent, turns, muted = None, 0, False
    limit = tx.config[ConversationConfig].inbox.agent_turns
    if author.kind == "agent":
        agent, turns = author.id, thread.agent_turns + (author.id != thread.last_agent)
        muted = before[2] or (addressed and turns > limit)
    if (agent, turns, muted) != before:
        tx.run(_SET_TURNS, thread_id=thread.id, agent=agent, turns=turns, quiet=muted)
    if muted and not thread.muted:
        _announce_muting(tx, thread.id)
    return not muted


def count_opening_turn(tx: Tx, thread_id: int, agent: str) -> bool:
    """The same for an agent's new thread, or agents could go on for ever by starting one for each answer."""
    exchange = tx.first(_LAST_HEARD_IN, agent=agent, since=tx.now - ANSWERED_WITHIN)
    if exchange is None or not exchange.agent_turns:
        return True
    turns = exchange.agent_turns + 1
    muted = turns > tx.config[ConversationConfig].inbox.agent_turns
    tx.run(_SET_TURNS, thread_id=thread_id, agent=agent, turns=turns, quiet=muted)
    if muted:
        _announce_muting(tx, thread_id, once_for=f"muted:{exchange.id}")
    return not muted


def _announce_muting(tx: Tx, thread_id: int, once_for: str | None = None) -> None:
    limit = tx.config[ConversationConfig].inbox.agent_turns
    text = (
        f"Agents have taken {limit} turns here with no person writing, so their posts no longer reach "
        "each other's inboxes. Reply in this thread to let them go on."
    )
    announce(tx, "thread.muted", text, thread_id=thread_id, replace_key=once_for)
    tx.emit("thread.muted", str(thread_id))


def complaints(tx: Tx, author: Author, place: Place, refused: list[str], typed: str) -> dict[str, str]:
    """Why the message did not reach agents that its words meant, by address."""
    errors = {address: refusal(tx, author, place, address) for address in refused[:MAX_COMPLAINTS]}
    return {
        address: f"Your message did not reach {address}. {error.message}"
        for address, error in errors.items()
        # Mid-sentence, an `@word` like no agent's name is more likely a package or a decorator.
        if error.details.get("nearest_matches") != []
        or "@" in address
        or typed.lower().startswith(f"@{address}")
    }


def may_write_to(tx: Tx, author: Author, place: Place, identity: str) -> bool:
    return any(_may_have(row, author, place) for row in addressees_by_identity(tx, [identity]))


def report_refusal(tx: Tx, message: MessageRow, place: Place, address: str) -> None:
    """Tell a person why their message did not reach an agent. If it was for who they are, tell its owner."""
    author = Author(message.kind, message.author, message.speaker, message.authority)
    error = refusal(tx, author, place, address)
    words = f"Your message did not reach {address}. {error.message}"
    if error.code == "not_its_owner":
        rows = addressees_by_identity(tx, [address]) if "@" in address else addressees_by_name(tx, [address])
        # The notice quotes the message, so it must come from a channel that the agent is in.
        if owners := {row.owner for row in rows if row.owner and may_read(row, place)}:
            words += " Its owner has been told."
        for owner in sorted(owners)[:MAX_COMPLAINTS]:
            tell_owner(tx, message, owner, address)
    tell_author(tx, message, words, about=address)


def ended_among(tx: Tx, recipients: Iterable[Recipient]) -> list[str]:
    """The recipients whose session has ended. Their messages wait, since a session can be resumed."""
    identities = [recipient.identity for recipient in recipients if recipient.identity]
    return tx.all(_ENDED, identities=identities) if identities else []


def revoked_among(tx: Tx, addresses: list[str]) -> set[str]:
    in_force = (*addressees_by_identity(tx, addresses), *addressees_by_name(tx, addresses))
    return set(addresses) - {row.address for row in in_force}


def ended_notice(identity: str) -> str:
    return (
        f"{identity} has ended, so your message waits until that session is resumed. "
        f"Write @{name_of(identity)} in the thread to reach another session."
    )


def refusal(tx: Tx, author: Author, place: Place, address: str) -> TowlineError:
    """Why the address cannot have a message."""
    name, instance = address.partition("@")[0], "@" in address
    if address == author.id:
        return Forbidden("An agent's own posts never reach its inbox. Address another.", code="own_inbox")
    rows = addressees_by_identity(tx, [address]) if instance else addressees_by_name(tx, [address])
    if not rows and (find_agent(tx, address) if instance else instances_of(tx, name)):
        return NotFound("Its token was revoked.", code="unknown_agent")
    if not rows:
        known = instances_of(tx, name) if instance else []
        is_outsider = author.kind == "guest"
        matches = [] if is_outsider else nearest(address, known) or nearest(name, live_names(tx))
        return NotFound(
            f"No agent is called {address!r}.{did_you_mean(matches)}",
            code="unknown_agent",
            nearest_matches=matches,
        )
    if author.kind == "guest":
        return Forbidden("Only full members of this workspace may instruct its agents.", code="not_its_owner")
    if not any(reaches(author.authority, row.owner) for row in rows):
        return Forbidden(f"Only its owner and operators may instruct {address}.", code="not_its_owner")
    return Forbidden(
        f"{address} may not read this channel. Write in the team channel instead.", code="channel_not_allowed"
    )


def _members(tx: Tx, place: Place) -> list[str]:
    return tx.all(_MEMBERS, thread_id=place.thread_id) if place.thread_id else []


def _may_have(rights: Addressee, author: Author, place: Place) -> bool:
    return reaches(author.authority, rights.owner) and may_read(rights, place)


def may_read(rights: Addressee, place: Place) -> bool:
    return place.team or rights.role != "agent" or granted(json.loads(rights.channels or "[]"), *place[:3])
