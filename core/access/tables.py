from sqlalchemy import Boolean, CheckConstraint, Column, Table

from towline.core.store.schema import Int, Str, id_column, metadata

tokens = Table(
    "tokens",
    metadata,
    id_column(),
    Column("name", Str, nullable=False, index=True),
    Column("role", Str, nullable=False),
    Column("digest", Str, nullable=False, unique=True),
    Column("owner", Str),
    Column("channels", Str, nullable=False),
    Column("flat_rate", Boolean, nullable=False),
    Column("created_at", Int, nullable=False),
    Column("revoked_at", Int),
    CheckConstraint("role IN ('agent', 'operator')", name="role"),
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
