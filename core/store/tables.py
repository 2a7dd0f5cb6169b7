from sqlalchemy import Column, Index, Table

from towline.core.store.schema import Int, Str, id_column, metadata

# Ids are serials: they follow commit order and are never less than `at`, so they also index time.
events = Table(
    "events",
    metadata,
    id_column(),
    Column("at", Int, nullable=False),
    Column("kind", Str, nullable=False),
    Column("actor", Str, nullable=False),
    Column("subject", Str, nullable=False),
    Column("data", Str, nullable=False),
    Index(None, "kind", "id"),
)


kept_answers = Table(
    "kept_answers",
    metadata,
    Column("caller", Str, primary_key=True),
    Column("key", Str, primary_key=True),
    Column("request_digest", Str, nullable=False),
    Column("answer", Str, nullable=False),
    Column("at", Int, nullable=False, index=True),
    sqlite_with_rowid=False,
)


counters = Table(
    "counters",
    metadata,
    Column("name", Str, primary_key=True),
    Column("value", Int, nullable=False),
    sqlite_with_rowid=False,
)
