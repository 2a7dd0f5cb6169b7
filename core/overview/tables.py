from sqlalchemy import Column, Index, Table

from towline.core.store.schema import Int, Str, metadata

# The event log added up by time, as far as the counter `rollups`. `level` is a slot's length in
# microseconds; level 0 has one slot, for all time.
rollups = Table(
    "overview_rollups",
    metadata,
    Column("level", Int, primary_key=True, autoincrement=False),
    Column("measure", Str, primary_key=True),
    Column("start", Int, primary_key=True, autoincrement=False),
    Column("key", Str, primary_key=True),
    Column("count", Int, nullable=False),
    Column("amount", Int, nullable=False),
    Index(None, "level", "start"),
    sqlite_with_rowid=False,
)
