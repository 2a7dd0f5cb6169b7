"""One `[sources.<name>]` table of the config."""

import codecs
import os
import re
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, field_validator, model_validator

from towline.core.base.config import ConfigPath, Section
from towline.core.query.sources.model import FieldType

Format = Literal["csv", "parquet", "json", "excel", "sqlite", "duckdb"]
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

    def as_json(self) -> str:
        """The settings that are set, and no others of the source's."""
        return self.model_dump_json(include=set(Reading.model_fields) - {"format"}, exclude_defaults=True)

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


class StoreSettings(Section):
    """How to reach the store of an `s3://` URL."""

    endpoint: str | None = Field(default=None, pattern=r"^https?://[^\s@]+$")
    """The address of a store other than Amazon's. By default, AWS_ENDPOINT_URL."""
    region: str | None = Field(default=None, pattern=r"^[\w-]+$")
    """By default, AWS_REGION or else us-east-1."""
    access_key_env: str = "AWS_ACCESS_KEY_ID"
    secret_key_env: str = "AWS_SECRET_ACCESS_KEY"
    token_env: str | None = None
    """The variable that holds the token of temporary keys. With the usual keys, AWS_SESSION_TOKEN."""


class Addressed(Section):
    url: SecretStr | None = None
    """A `postgresql://`, `mariadb://`, `mysql://`, `trino://`, `s3://`, `sqlite:///` or `duckdb:///` URL."""
    url_env: str | None = None
    """The environment variable that holds that URL."""

    @property
    def address(self) -> str | None:
        """Its URL, from the config or the environment."""
        return self.url.get_secret_value() if self.url else os.environ.get(self.url_env or "")


class OssieFile(Addressed):
    """An Apache Ossie model, and the URL of the database that has its tables."""

    path: ConfigPath


class SourceConfig(Reading, Addressed):
    """A file, several files of one table, or a table of a database."""

    path: ConfigPath | None = None
    """A file, a folder, or a pattern such as `sales/*.csv`."""
    s3: StoreSettings = StoreSettings()
    in_place: bool = True
    """Whether the data is queried where it is. If not, Parquet or a PostgreSQL table is copied whole."""
    description: str = ""
    """What the source holds, for whoever writes queries."""
    synonyms: dict[str, str] = Field(default_factory=dict)
    """Other names of its fields, each with the field it means: `{ turnover = "revenue" }`."""

    @model_validator(mode="before")
    @classmethod
    def _path_may_be_a_url(cls, given: Any) -> Any:
        """People write a URL where they would write a file's path."""
        if isinstance(given, dict) and re.match(r"\w\w+://", str(given.get("path"))) and "url" not in given:
            return given | {"path": None, "url": given["path"]}
        return given

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(place is not None for place in (self.path, self.url, self.url_env)) != 1:
            raise ValueError("give exactly one of path, url and url_env")
        return self
