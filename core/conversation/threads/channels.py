"""The channels that Towline knows, which of them is the team's, and who may use each."""

import re
from collections.abc import Iterable, Mapping

from sqlalchemy import bindparam, delete, or_, select, true, update

from towline.core.base.caller import Caller, Role
from towline.core.base.errors import Forbidden, NotFound
from towline.core.conversation.callbacks import ConversationCallbacks
from towline.core.conversation.outbox.tables import outbox
from towline.core.conversation.rows import ChannelRow
from towline.core.conversation.threads.tables import (
    channels,
    former_channel_ids,
    messages,
    slack_messages,
    threads,
)
from towline.core.identity.tokens import regrant
from towline.core.search import index
from towline.core.store.sql import Query, Sql, upsert
from towline.core.store.transaction import Tx

UNBOUND = "#"
"""Begins the id of a channel that Slack has not identified yet. Its posts wait."""
PRIVATE = "@"
"""Begins what stands for a channel in a private notice, followed by the person's id."""

SLACK_ID = re.compile(r"[CG][A-Z0-9_]+")

_c = channels.c
_this = _c.id == bindparam("channel")
_ALL = Query(select(channels), ChannelRow)
_TEAM = Query(select(channels).where(_c.team == true()), ChannelRow)
_FIND = Query(select(channels).where(or_(_c.id == bindparam("key"), _c.name == bindparam("key"))), ChannelRow)
_ADD = upsert(channels)
_DROP = Sql(delete(channels).where(_this))
_SET_TEAM = Sql(update(channels).where(or_(_this, _c.team == true())).values(team=_this))
_DESCRIBE = Sql(
    update(channels)
    .where(_this)
    .values(name=bindparam("called"), member=bindparam("inside"), known_since=bindparam("since"))
)
_RESIZE = Sql(update(channels).where(_this).values(size=_c.size + bindparam("by")))
_f, _later = former_channel_ids.c, former_channel_ids.alias()
_FORMER_IDS = Query(select(_f.former_id).where(_f.channel == bindparam("channel")), str)
_NEWEST_ID = Query(
    select(_f.channel).where(_f.former_id == bindparam("key"), _f.channel.not_in(select(_later.c.former_id))),
    str,
)
_ADD_FORMER_ID = upsert(former_channel_ids)
_MESSAGES = Query(select(messages.c.id).where(messages.c.channel == bindparam("channel")), int)
_MOVE = [
    Sql(update(table).where(table.c.channel == bindparam("old")).values(channel=bindparam("new")))
    for table in (threads, messages, outbox)
]
_s, _moving = slack_messages.c, slack_messages.alias()
_FORGET_COPIES = Sql(
    delete(slack_messages).where(
        _s.channel == bindparam("new"),
        _s.ts.in_(select(_moving.c.ts).where(_moving.c.channel == bindparam("old"))),
    )
)
_MOVE_SLACKS_IDS = Sql(
    update(slack_messages).where(_s.channel == bindparam("old")).values(channel=bindparam("new"))
)


def key_of(reference: str) -> str:
    """A channel's id or name, however it was written."""
    bare = reference.strip().removeprefix("#")
    return bare if SLACK_ID.fullmatch(bare) else bare.lower()


def find_channel(tx: Tx, reference: str) -> ChannelRow | None:
    return tx.first(_FIND, key=key_of(reference))


def find_team_channel(tx: Tx) -> ChannelRow | None:
    return tx.first(_TEAM)


def all_channels(tx: Tx) -> list[ChannelRow]:
    return tx.all(_ALL)


def team_channel(tx: Tx) -> ChannelRow:
    if team := tx.first(_TEAM):
        return team
    set_team_channel(tx, "")
    return tx.one(_TEAM)


def ensure_channel(tx: Tx, reference: str, *, member: bool = False) -> ChannelRow:
    if (channel := find_channel(tx, reference)) is not None:
        return channel
    key = key_of(reference)
    channel_id, name = (key, None) if SLACK_ID.fullmatch(key) else (UNBOUND + key, key or None)
    tx.run(
        _ADD, id=channel_id, name=name, team=False, member=member, known_since=tx.now, synced_to=None, size=0
    )
    tx.wake("channels")
    return tx.one(_FIND, key=channel_id)


def set_team_channel(tx: Tx, reference: str) -> None:
    """Name the team's channel. What was posted before Slack knew the earlier one moves to it."""
    old, new = tx.first(_TEAM), ensure_channel(tx, _as_known_now(tx, reference))
    if old is None or old.id != new.id:
        tx.run(_SET_TEAM, channel=new.id)
        if old is not None and old.id.startswith(UNBOUND):
            _absorb(tx, old, new.id)


def learn_channels(tx: Tx, names: Mapping[str, str | None], joined_after: int) -> None:
    """Record the channels that the bot is in, by id, and bind those that were known only by name.

    In a channel that is new to the bot, what was written before `joined_after` is mere history.
    """
    for channel_id in names:
        ensure_channel(tx, channel_id)
    ids = {name: channel_id for channel_id, name in names.items() if name}
    for channel in tx.all(_ALL):
        if channel.id.startswith(UNBOUND):
            if channel.name in ids:
                if channel.team:
                    tx.run(_SET_TEAM, channel=ids[channel.name])
                _absorb(tx, channel, ids[channel.name])
            continue
        name = names.get(channel.id, None if channel.name in ids else channel.name)
        if (name, channel.id in names) != (channel.name, channel.member) or channel.known_since > tx.now:
            since = channel.known_since if channel.member else max(channel.known_since, joined_after)
            # A clock that ran ahead must not make everything until then mere history.
            since = min(since, tx.now)
            tx.run(_DESCRIBE, channel=channel.id, called=name, inside=channel.id in names, since=since)
            tx.wake("outbox")


def change_channel_id(tx: Tx, old_id: str, new_id: str) -> None:
    """Slack gives a private channel a new id when it is shared."""
    if old_id == new_id:
        return
    for former_id in (old_id, *former_ids(tx, old_id)):
        tx.run(_ADD_FORMER_ID, channel=new_id, former_id=former_id)
    regrant(tx, lambda grant: new_id if key_of(grant) == old_id else grant)
    if (old := find_channel(tx, old_id)) is None:
        return
    ensure_channel(tx, new_id)
    tx.run(_DESCRIBE, channel=new_id, called=old.name, inside=old.member, since=old.known_since)
    if old.team:
        tx.run(_SET_TEAM, channel=new_id)
    tx.run(_FORGET_COPIES, old=old_id, new=new_id)
    tx.run(_MOVE_SLACKS_IDS, old=old_id, new=new_id)
    _absorb(tx, old, new_id)


def former_ids(tx: Tx, channel_id: str) -> list[str]:
    return tx.all(_FORMER_IDS, channel=channel_id)


def _as_known_now(tx: Tx, reference: str) -> str:
    """Settings and programs may still name a channel by an id that Slack has since replaced."""
    key = key_of(reference)
    newest = tx.first(_NEWEST_ID, key=key) if SLACK_ID.fullmatch(key) else None
    return newest or reference


def resize(tx: Tx, channel_id: str, by: int) -> None:
    tx.run(_RESIZE, channel=channel_id, by=by)


def granted(grants: Iterable[str], channel_id: str, name: str | None, team: bool) -> bool:
    """Whether a token with these channels may use this one."""
    return team or any(key_of(grant) in (channel_id, name) for grant in grants)


def may_use(caller: Caller, channel_id: str, name: str | None, team: bool) -> bool:
    if caller.role in (Role.OPERATOR, Role.SYSTEM) or channel_id == caller.slack_channel:
        return True
    return granted(caller.channels, channel_id, name, team)


def resolve_channel(tx: Tx, reference: str | None) -> ChannelRow:
    """The channel by id or name, or the team's, if the caller may use it. Call this in a write."""
    if reference is None:
        return team_channel(tx)
    channel, key = find_channel(tx, reference), key_of(reference)
    channel = channel or find_channel(tx, _as_known_now(tx, reference))
    if channel is not None and may_use(tx.caller, channel.id, channel.name, channel.team):
        return channel
    if channel is None and key and granted(tx.caller.channels, key, key, False):
        return ensure_channel(tx, key)
    if tx.caller.role is Role.AGENT:
        raise Forbidden(
            f"This token may not use the channel {reference!r}. Leave it out to use the team channel, or ask "
            "an operator for a token that has it.",
            code="channel_not_allowed",
        )
    raise NotFound(
        f"Towline does not know the channel {reference!r}. Invite the bot to it with /invite @Towline.",
        code="channel_not_found",
    )


def _absorb(tx: Tx, old: ChannelRow, channel_id: str) -> None:
    for message_id in tx.all(_MESSAGES, channel=old.id):
        index.mark_changed(tx, index.Kind.MESSAGE, message_id)
    tx.services[ConversationCallbacks].channel_moved(tx, old.id, channel_id)
    for statement in _MOVE:
        tx.run(statement, old=old.id, new=channel_id)
    resize(tx, channel_id, old.size)
    tx.run(_DROP, channel=old.id)
    tx.wake("outbox")
