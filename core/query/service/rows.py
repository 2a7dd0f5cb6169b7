"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import NamedTuple


class ScheduleRow(NamedTuple):
    id: int
    question: str
    request: str
    every: str
    at: str
    time_zone: str
    channel: str | None
    creator: str
    creator_name: str
    creator_user: str | None
    creator_token_id: int | None
    next_at: int
    day_of_month: int | None
    kind: str
