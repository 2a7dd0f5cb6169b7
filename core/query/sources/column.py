"""One column of raw text, and what trying to read it as a type can come to."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from towline.core.query.sources.config import DecimalMark, Reading
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.model import Doubt, FieldType, Remark, shown
from towline.core.query.sources.stage import Stage

NOT_FOUND = ("#N/A", "#NV", "#N/D", "#N/B")
"""What a spreadsheet shows for a failed lookup, in several languages."""
MISSING_TEXT = ("N/A", "n/a", *NOT_FOUND, "NULL", "null", "NaN", "\\N", "<NA>", "(null)")
MISSING_FIGURE = (
    *MISSING_TEXT,
    *("NA", "na", "N.A.", "n.a.", "nan", "NAN", "NaT", "Null", "None", "none", "nil"),
    *("-", "--", "–", "—", ".", "..", "?"),
)
"""Among numbers, dates or booleans these can mean nothing else."""
UNCALCULATED = "#NOT CALCULATED!"
"""Stands for a formula that a script saved with no value."""
PADDING = " \t\r\n\xa0\u202f\u3000\u200b\ufeff"


@dataclass
class Typed:
    """A way to read every cell of a column."""

    type: FieldType
    sql_type: str
    sql: str
    """The value, from the raw cell."""
    scale: int = 0
    utc: bool = False
    problem: Remark | None = None
    hint: Remark | None = None
    unordered: bool = False
    grain: Literal["day", "month"] | None = None
    digits: int | None = None
    notes: list[Remark] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    complete: bool = False
    """Whether every cell is known to be empty or a value, and none a word for "missing"."""
    proves: str | None = None
    """The decimal mark or date order that only this reading fits, which speaks for the other columns."""


@dataclass
class Misfit:
    """The first cell that cannot be read as a type."""

    rowid: int
    value: str


@dataclass
class Either:
    """Readings that all fit and disagree, by the decimal mark or date order that each assumes."""

    readings: dict[str, Typed]
    doubt: Doubt
    usual: str | None = None


@dataclass
class Column:
    connection: Connection
    stage: Stage
    settings: Reading
    name: str
    sql: str
    body: str
    """Its rows of data, each with its `position`. A view of all columns would cost more the wider it is."""
    declared: FieldType | None
    decimal_mark: DecimalMark | None
    all_text: bool
    first_cells: list[str | None]
    """From the top of the column, to rule readings out without a scan. Only a scan rules one in."""

    @cached_property
    def missing(self) -> tuple[str, ...]:
        return ("", *(MISSING_FIGURE if self.settings.null_values is None else self.settings.null_values))

    @cached_property
    def sample(self) -> list[str]:
        cells = dict.fromkeys(cell.strip(PADDING) for cell in self.first_cells if cell)
        return [cell for cell in cells if cell not in self.missing]

    @property
    def trimmed(self) -> str:
        """The cell without padding. Trimming is slow, so only cells that may need it are trimmed."""
        cell = self.sql
        return (
            f"CASE WHEN {cell} >= '!' AND {cell} < '~' AND {cell}[-1] BETWEEN '!' AND '~' THEN {cell} "
            f"ELSE trim({cell}, {literal(PADDING)}) END"
        )

    @property
    def present(self) -> str:
        """The cell without padding, or null if it says that it is missing."""
        listed = ", ".join(map(literal, self.missing))
        return f"CASE WHEN NOT list_contains([{listed}], {self.trimmed}) THEN {self.trimmed} END"

    def ask(self, select: str, rest: str = "") -> tuple[Any, ...]:
        """The first row of a query on the table's body, or nothing."""
        rows = self.connection.execute(f"SELECT {select} FROM {self.body} {rest}").fetchall()
        return rows[0] if rows else ()

    def first(self, condition: str) -> Misfit | None:
        found = self.ask(f"position, {self.sql}", f"WHERE {condition} LIMIT 1")
        return Misfit(found[0], found[1].strip(PADDING)) if found else None

    def matches(self, pattern: str) -> str:
        return f"regexp_full_match({self.sql}, {literal(pattern)})"

    def misfit(self, pattern: str, padding: str = PADDING) -> Misfit | None:
        """The first cell that is neither missing nor matched by a pattern, written for both `re` and RE2."""
        missing = "|".join(re.sub(r"([^\w\s\x80-\U0010ffff])", r"\\\1", word) for word in self.missing)
        return self.first(f"NOT {self.matches(f'[{padding}]*(?:{pattern}|{missing})[{padding}]*')}")

    def sample_fits(self, pattern: str) -> bool:
        compiled = re.compile(pattern, re.ASCII)
        return all(map(compiled.fullmatch, self.sample))

    def remark(self, cell: Misfit, what: str, fix: str) -> Remark:
        """`what` finishes "holds X, which"."""
        place = self.stage.place(cell.rowid)
        return Remark(
            f"Column {shown(self.name)}, {place}, holds {shown(cell.value)}, which {what}. {fix}".rstrip(),
            f"This column holds a value which {what}. {fix}".rstrip(),
            self.name,
        )

    def doubt(self, cell: Misfit, what: str, choices: dict[str, str]) -> Doubt:
        return Doubt(self.remark(cell, what, ""), choices, self.name)

    def type_doubt(self, what: str, *types: FieldType) -> Doubt:
        """Whether the column is of the first type, as it was loaded, or of another."""
        words = {"text": "Text", "date": "Dates", "timestamp": "Dates"}
        choices = {f"types.{self.name}={kind}": words.get(kind, "Numbers") for kind in types}
        remark = self.remark(self.first_filled, what, "")
        return Doubt(remark, choices, self.name, "label" if types[0] == "text" else "type")

    @property
    def first_filled(self) -> Misfit:
        return self.first(f"{self.present} IS NOT NULL") or Misfit(0, "")

    def note(self, text: str) -> Remark:
        return Remark(f"Column {shown(self.name)}: {text}", f"In one column: {text}", self.name)

    def unreadable(self, kind: FieldType, problem: Remark) -> Typed:
        """The column is kept as text, so that the data hash still covers it."""
        return Typed(kind, "VARCHAR", self.present, problem=problem, hint=problem)
