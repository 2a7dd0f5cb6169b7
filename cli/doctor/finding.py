from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "note", "fault"]
    message: str
    """For a fault, also how to mend it."""
