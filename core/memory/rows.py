"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import NamedTuple


class DecisionRow(NamedTuple):
    id: int
    text: str
    project: str | None
    channel: str | None
    thread_id: int | None
    proposer: str | None
    proposer_token_id: int | None
    maker: str | None
    maker_label: str | None
    authority: str
    at: int
