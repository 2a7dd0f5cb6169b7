"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import Literal, NamedTuple

Book = Literal["money", "promises", "labour"]


State = Literal["none", "warn", "cap"]


OverrideKind = Literal["pause", "bypass"]


class EntryRow(NamedTuple):
    id: int
    at: int
    book: Book
    kind: str
    debit: str
    credit: str
    amount: int
    party_id: int
    response: str | None = None
    corrects: int | None = None
    tariff_id: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    claim: str | None = None


class ResponseKeyRow(NamedTuple):
    id: int
    entry_id: int


class VolumeRow(NamedTuple):
    token_id: int
    volume: int


class PromiseRow(NamedTuple):
    task: str
    state: str
    estimate: int
    waiting: int
    held: int
    project: str | None
    assignee: str | None
    done_at: int | None
    token_id: int
    agent: str | None
    identity: str | None
    owner: str | None
    held_project: str | None
    notional: bool
    held_since: int
    held_until: int
    booked_to: str | None


class BudgetRow(NamedTuple):
    scope: str
    limit_nanos: int
    window_seconds: int
    state: State
    alerted: State
    resumed_key: str | None
    waiting_said_at: int
    period: Literal["rolling", "day", "week", "month"]
    forecast_said_at: int


class OverrideRow(NamedTuple):
    target: str
    kind: OverrideKind
    reason: str | None
    operator: str
    since: int
    until: int | None
    owner: str
