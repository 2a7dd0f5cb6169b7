"""The shapes of answers and nested inputs. Written by `make generate`: do not edit."""

from __future__ import annotations

from typing import Any, Literal, TypedDict


class Event(TypedDict):
    id: int
    at: str
    kind: str
    actor: str
    subject: str
    data: dict[str, Any]


class Events(TypedDict):
    events: list[Event]
    cursor: int


class Failure(TypedDict):
    status: Literal["error"]
    code: str
    message: str
    retryable: bool


class NewToken(TypedDict):
    token_id: int
    name: str
    token: str


class Ok(TypedDict):
    status: Literal["ok"]


class Registered(TypedDict):
    identity: str


class TokenInfo(TypedDict):
    token_id: int
    name: str
    role: Literal["agent", "operator"]
    owner: str | None
    channels: list[str]
    flat_rate: bool
    created_at: str


class Tokens(TypedDict):
    tokens: list[TokenInfo]
