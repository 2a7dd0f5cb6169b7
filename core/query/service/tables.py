from sqlalchemy import Column, Table

from towline.core.store.schema import Int, Str, id_column, metadata

# A result's id is made from its replay hash and its caller, so a repeat needs no new row.
query_results = Table(
    "query_results",
    metadata,
    Column("result_id", Str, primary_key=True),
    Column("asker", Str, nullable=False),
    Column("replay_hash", Str, nullable=False, index=True),
    Column("asked_at", Int, nullable=False, index=True),
    Column("rows_seen", Str, nullable=False),
    Column("answer", Str, nullable=False),
)

query_schedules = Table(
    "query_schedules",
    metadata,
    id_column(),
    Column("question", Str, nullable=False),
    Column("request", Str, nullable=False),
    Column("every", Str, nullable=False),
    Column("at", Str, nullable=False),
    Column("time_zone", Str, nullable=False),
    Column("channel", Str),
    Column("creator", Str, nullable=False),
    Column("creator_name", Str, nullable=False),
    Column("creator_user", Str),
    Column("creator_token_id", Int),
    Column("next_at", Int, nullable=False, index=True),
    Column("day_of_month", Int),
    # `request` is a query's, or for the kind `task` the input of `tasks.create`.
    Column("kind", Str, nullable=False, server_default="query"),
)
