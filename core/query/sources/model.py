"""What a loaded source looks like to the planner."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from towline.core.base.errors import TowlineError

FieldType = Literal["text", "integer", "decimal", "float", "date", "timestamp", "boolean"]
NUMBERS = frozenset({"integer", "decimal", "float"})
MONTH_FORMATS = ("%Y-%m", "%b-%y", "%b %y", "%b-%Y", "%b %Y", "%B %Y", "%m/%Y", "%Y/%m")


def shown(text: str) -> str:
    """A name or cell, short and on one line, for a message."""
    text = "".join(char if char.isprintable() else " " for char in text[:61]).replace("`", "'")
    return f"`{text[:60]}…`" if len(text) > 60 else f"`{text}`"


def leading_digits(text: str) -> int:
    return len(text) - len(text.lstrip("0123456789"))


def month_of(text: str) -> date | None:
    """The first day of a month written as `2026-03`, `Mar-26` or `March 2026`."""
    for spelling in MONTH_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, spelling).date()  # noqa: DTZ007
    return None


@dataclass(frozen=True, slots=True)
class Remark:
    """Something to tell the caller about a source's data."""

    text: str
    """Names the line, the value and the setting that decides."""
    bare: str
    """The same without any column name or cell, for a caller who may not see them all."""
    column: str | None = None
    """The only column whose name or cells `text` shows. None: it may show any."""

    @classmethod
    def plain(cls, text: str) -> "Remark":
        """A remark that shows no name or cell."""
        return cls(text, text)


@dataclass(frozen=True, eq=False)
class Doubt:
    """Something that can be read in several ways. A caller is asked only if their results differ."""

    remark: Remark
    choices: dict[str, str]
    """Each setting that decides it, as `key=value`, with words for a button. The table follows the first."""
    column: str | None = None
    """The only column that it changes. None: it may change any."""
    kind: Literal["value", "type", "label"] = "value"
    """`type`: a reading that the query does not fit is ruled out. `label`: also, text is shown as spelt."""
    one_order: bool = True
    """False for cells such as 3.9 and 3.10, which come in one order as numbers and another as versions."""


class SourceError(TowlineError):
    """A source or a column cannot be read. `message` is the bare wording; `remark` has the full one."""

    code = "source_unreadable"

    def __init__(self, remark: Remark | str, *, code: str | None = None) -> None:
        self.remark = Remark.plain(remark) if isinstance(remark, str) else remark
        super().__init__(self.remark.bare, code=code)
        self.retryable = self.code in ("network_error", "timeout", "source_changing")


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: FieldType
    sql: str
    """Its column in DuckDB. Users' names never reach SQL."""
    sql_type: str
    """Such as `DECIMAL(9,2)`. Text says `VARCHAR`, but may be stored as an ENUM in text order."""
    scale: int = 0
    """A decimal's places."""
    utc: bool = False
    """Whether a timestamp is an instant, stored in UTC, or else a clock reading of no known zone."""
    problem: Remark | None = None
    """Why the column cannot be read. A query that uses it stops with this; other columns are unaffected."""
    hint: Remark | None = None
    """Why a column of mostly numbers or dates is text, to add when a query needs it to be otherwise."""
    unordered: bool = False
    """Whether it is text that the alphabet would put in the wrong order, as it puts 10 before 9."""
    grain: Literal["day", "month"] | None = None
    """The period that each of its dates stands for, where their spelling shows that."""
    digits: int | None = None
    """For codes of one length, such as months from `01` to `12`, how many digits each starts with."""


@dataclass(frozen=True, eq=False)
class Table:
    """One version of a source. It can be queried for as long as this object is held."""

    name: str
    sql: str
    """Its name in DuckDB. `rowid` gives the source's own row order."""
    fields: tuple[Field, ...]
    row_count: int
    data_hash: str
    """SHA-256, in hex, of the names, types and values in order; not of how the file spells them.

    For a table that is read in place, the versions of its files stand for the values.
    """
    notes: tuple[Remark, ...] = ()
    """What was skipped or assumed."""
    doubts: tuple[Doubt, ...] = ()
    in_place: bool = False
