"""One `[sources.<name>]` table of the config."""

import codecs
import os
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, field_validator, model_validator

from towline.core.base.config import ConfigPath, Section
from towline.core.query.sources.model import FieldType

Format = Literal["csv", "parquet", "json", "excel", "sqlite"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]


class Reading(Section):
    """The settings that decide what a source leaves open. Each is worked out from the data unless set."""

    format: Format | None = None
    """What the file holds, where its extension does not say. `csv` includes TSV, and `json` JSON Lines."""
    table: str | None = Field(default=None, min_length=1)
    """The table or view of a database (`schema.table` in PostgreSQL), or the key of a JSON file's records."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""
    encoding: str | None = None
    """A text file's encoding, such as `cp1252`."""
    growing: bool = False
    """Whether lines are only ever added, as to a log. Then the lines that are whole so far are read."""
    separator: str | None = Field(default=None, pattern=r'^[^"\r\n\x00]$')
    """The character between a line's cells."""
    header_row: int | None = Field(default=None, ge=0, le=1_000)
    """The line that names the columns, counted from 1; 0 if there is none."""
    footer_rows: int | None = Field(default=None, ge=0, le=1_000)
    """How many filled rows at the end are not data. 0 keeps every row, totals included."""
    totals: Literal["keep", "skip"] | None = None
    """What to do with the rows that may or may not be totals."""
    footnotes: Literal["keep", "skip"] | None = None
    """What to do with last rows that fill only their first cell, and may or may not be remarks."""
    dash: Literal["missing", "zero"] | None = None
    """What a lone dash among numbers means."""
    na: Literal["value", "missing"] | None = None
    """What `NA` means in a column of text."""
    first_year: int | None = Field(default=None, ge=1800, le=2000)
    """The first of the hundred years that two-digit years stand for."""
    decimal_mark: DecimalMark | None = None
    """Whether one and a half is `1.5` or `1,5`."""
    date_order: DateOrder | None = None
    """The order of day, month and year in a date such as `01/02/2026`."""
    timezone: str | None = None
    """The zone of timestamps that name none, such as `Europe/Oslo`."""
    null_values: tuple[str, ...] | None = None
    """The cells that mean "missing" besides the empty one, in place of `NA`, `N/A`, `null` and the like."""
    types: dict[str, FieldType] = Field(default_factory=dict)
    """Types by column name."""

    def with_choice(self, choice: str) -> Self:
        """These settings and one choice of a doubt, such as `date_order=dmy` or `types.zip=text`."""
        key, _, value = choice.rpartition("=")
        if key.startswith("types."):
            return self.model_copy(update={"types": self.types | {key.removeprefix("types."): value}})
        return self.model_copy(update={key: int(value) if value.isdecimal() else value})

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("not a known text encoding; try utf-8, utf-16 or cp1252") from None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError("not a known time zone; use a name such as Europe/Oslo") from None


class SourceConfig(Reading):
    """A file, or a table of a database."""

    path: ConfigPath | None = None
    """A CSV, TSV, Parquet, JSON, JSON Lines, Excel or SQLite file."""
    url: SecretStr | None = None
    """A `postgresql://`, `mariadb://`, `mysql://`, `trino://` or `sqlite:///` URL."""
    url_env: str | None = None
    """The environment variable that holds that URL."""
    in_place: bool = True
    """Whether a database runs the queries. If not, a PostgreSQL table is copied whole."""
    description: str = ""
    """What the source holds, for whoever writes queries."""
    synonyms: dict[str, str] = Field(default_factory=dict)
    """Other names of its fields, each with the field it means: `{ turnover = "revenue" }`."""

    @property
    def address(self) -> str | None:
        """Its URL, from the config or the environment."""
        return self.url.get_secret_value() if self.url else os.environ.get(self.url_env or "")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(place is not None for place in (self.path, self.url, self.url_env)) != 1:
            raise ValueError("give exactly one of path, url and url_env")
        return self
