"""Gathers the records of one stretch of a transcript. A record is one input of `spend.record`."""

from datetime import datetime

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

MAX_NAME_CHARS = 200
MAX_ALIASES = 8


class BadRow(Exception):
    pass


class Records:
    """`memory` is what the next stretch must know. Its values are replaced, and never changed in place."""

    def __init__(self, memory: "Json", now: float, modified: float) -> None:
        self.memory = memory
        self.found: dict[object, Json] = {}
        self.redated = 0
        self._now = now
        self._modified = modified

    def add(
        self, key: object, ids: list[str], provider: str, model: str, usage: "Json", timestamp: str | None
    ) -> "Json":
        """Rows with the same `key` are of one response, which gets the largest of each count."""
        if known := self.found.get(key):
            known["usage"] = _largest(known["usage"], usage)
            return known
        record = self.found[key] = {
            "id": as_name(ids[0], "response id"),
            "aliases": ids[1 : 1 + MAX_ALIASES],
            "provider": provider,
            "model": as_name(model, "model"),
            "usage": usage,
            "at": self._when(timestamp),
        }
        return record

    def _when(self, timestamp: str | None) -> float:
        seconds = as_seconds(timestamp)
        if seconds > self._now:
            # The row exists, so it was written no later than its file, whatever its clock said.
            self.redated += 1
            return min(self._modified, self._now)
        return seconds

    @property
    def file_time(self) -> str:
        return datetime.fromtimestamp(min(self._modified, self._now)).astimezone().isoformat()


def as_seconds(timestamp: "Any") -> float:
    """Since 1970."""
    try:
        moment = datetime.fromisoformat(timestamp)
        seconds = moment.timestamp()
    except (TypeError, ValueError):
        raise BadRow("its timestamp is not a time") from None
    if moment.tzinfo is None:
        raise BadRow("its timestamp has no time zone")
    return seconds


def as_name(value: object, what: str) -> str:
    if type(value) is not str or not 0 < len(value) <= MAX_NAME_CHARS or not value.isprintable():
        raise BadRow(f"its {what} is not text of 1 to {MAX_NAME_CHARS} characters")
    return value


def as_count(value: object) -> int:
    if type(value) is int and value >= 0:
        return value
    if value is None or (type(value) is float and value.is_integer() and value >= 0):
        return int(value or 0)
    raise BadRow("a token count is not a whole number from 0 up")


def _largest(known: "Any", new: "Any") -> "Any":
    if type(known) is dict:
        return known | {key: _largest(known.get(key), value) for key, value in new.items()}
    return max(known, new) if type(known) is int else new or known
