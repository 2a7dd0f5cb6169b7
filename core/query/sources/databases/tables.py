"""A source whose database runs its queries."""

import unicodedata
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from towline.core.query.sources.config import SourceConfig
from towline.core.query.sources.databases.connect import engine_of
from towline.core.query.sources.model import Field, Table

if TYPE_CHECKING:
    from towline.core.query.sources.databases.database import Column, Relation

UNCOUNTED = 2**53
"""Stands for the number of a table's rows, which it would take a scan to learn."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RemoteTable(Table):
    """It has no rows in DuckDB. `sql` only tells one version from the next."""

    url: str = field(repr=False)
    relation: "Relation"

    def column(self, name: str) -> "Column":
        return self.relation.columns[[each.name for each in self.fields].index(name)]


def can_run_in_place(config: SourceConfig) -> bool:
    """A setting that gives cells another meaning needs all of them here."""
    rereads = config.types or config.null_values or config.timezone not in (None, "UTC")
    return config.in_place and not rereads and bool(engine_of(config.address or ""))


def fields_of(relation: "Relation", config: SourceConfig) -> tuple[Field, ...]:
    tidied = [" ".join(unicodedata.normalize("NFC", column.name).split()) for column in relation.columns]
    fields = []
    for place, (name, column) in enumerate(zip(tidied, relation.columns, strict=True)):
        utc = column.utc or (column.type == "timestamp" and config.timezone == "UTC")
        name = name if name and tidied.count(name) == 1 else column.name
        fields.append(Field(name, column.type, f"c{place}", "", column.scale or 0, utc))
    return tuple(fields)
