from sqlalchemy import Column, Table

from towline.core.store.schema import Int, Str, metadata

slack_cache = Table(
    "slack_memos",
    metadata,
    Column("key", Str, primary_key=True),
    Column("value", Str, nullable=False),
    Column("at", Int, nullable=False, index=True),
)

# `body` is Slack's payload. Until `held_until`, some replica is answering it.
slack_requests = Table(
    "slack_requests",
    metadata,
    Column("id", Str, primary_key=True),
    Column("kind", Str, nullable=False),
    Column("body", Str, nullable=False),
    Column("at", Int, nullable=False),
    Column("held_until", Int, nullable=False),
)
