"""The rows of this area's tables, as statements return them. `tables` says what the columns mean."""

from typing import NamedTuple


class EventRow(NamedTuple):
    id: int
    at: int
    kind: str
    actor: str
    subject: str
    data: str
