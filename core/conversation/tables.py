from sqlalchemy import Column, Table

from towline.core.store.schema import Int, Str, metadata

slack_cache = Table(
    "slack_memos",
    metadata,
    Column("key", Str, primary_key=True),
    Column("value", Str, nullable=False),
    Column("at", Int, nullable=False, index=True),
)
