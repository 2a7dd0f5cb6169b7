"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import Literal, NamedTuple

Kind = Literal["person", "agent", "guest", "unverified", "towline"]


Action = Literal["post", "update", "receipt"]


History = Literal["whole", "partial", "wanted", "gone"]


class ChannelRow(NamedTuple):
    id: str
    name: str | None
    team: bool
    member: bool
    known_since: int
    synced_to: int | None
    size: int


class ThreadRow(NamedTuple):
    id: int
    channel: str
    ts: str | None
    history: History
    fingerprint: str | None
    size: int
    last_seq: int
    last_agent: str | None
    agent_turns: int
    muted: bool


class MessageRow(NamedTuple):
    id: int
    thread_id: int
    channel: str
    position: int
    seq: int
    stored_at: int
    kind: Kind
    author: str
    speaker: str
    authority: str
    text: str
    extras: str | None
    replace_key: str | None
    ts: str | None
    version: int | None
    routed: bool
    failure: str | None


class SlackMessageRow(NamedTuple):
    channel: str
    ts: str
    message_id: int | None
    at: int
    resent_key: str | None


class ArrivalRow(NamedTuple):
    id: int
    event: str


class OutboxRow(NamedTuple):
    id: int
    channel: str
    thread_id: int
    message_id: int
    action: Action
    urgent: bool
    part: int
    attempted_at: int | None
    agent: str | None
    paced: int
    turn: int


class SenderRow(NamedTuple):
    id: int
    replica: str
    until: int


class Thread(NamedTuple):
    """A thread with its channel's `name` and `team`, and how far the caller has been shown it."""

    id: int
    channel: str
    ts: str | None
    history: History
    fingerprint: str | None
    size: int
    last_seq: int
    last_agent: str | None
    agent_turns: int
    muted: bool
    name: str | None
    team: bool
    shown_seq: int


class ShownMessage(NamedTuple):
    """The part of a message that a model is shown."""

    id: int
    thread_id: int
    position: int
    seq: int
    stored_at: int
    kind: Kind
    speaker: str
    authority: str
    text: str
    ts: str | None
    author: str
    extras: str | None
