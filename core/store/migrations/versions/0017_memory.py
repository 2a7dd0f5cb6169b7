"""The search index and decisions. What is already stored is marked, and the server indexes it as it runs."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0017"
down_revision = "0016"

_ADD = "INSERT INTO search_index (rowid, terms) SELECT new.id, new.terms WHERE new.terms IS NOT NULL"
_DROP = (
    "INSERT INTO search_index (search_index, rowid, terms) "
    "SELECT 'delete', old.id, old.terms WHERE old.terms IS NOT NULL"
)
_ON_SQLITE = (
    "CREATE VIRTUAL TABLE search_index USING fts5(terms, content='', detail=none, columnsize=0, "
    "tokenize=\"ascii tokenchars '_'\")",
    "CREATE TRIGGER search_entry_added AFTER INSERT ON search_entries "
    f"WHEN new.terms IS NOT NULL BEGIN {_ADD}; END",
    "CREATE TRIGGER search_entry_removed AFTER DELETE ON search_entries "
    f"WHEN old.terms IS NOT NULL BEGIN {_DROP}; END",
    f"CREATE TRIGGER search_entry_changed AFTER UPDATE ON search_entries BEGIN {_DROP}; {_ADD}; END",
)
# A search reads the index once for each block, and would read a list of pending entries each time too.
_ON_POSTGRESQL = (
    "CREATE INDEX search_index ON search_entries "
    "USING gin (array_to_tsvector(string_to_array(terms, ' '))) WITH (gin_pending_list_limit = 64)",
)


def upgrade() -> None:
    op.create_table(
        "search_entries",
        sa.Column("id", Int, nullable=False, autoincrement=False),
        sa.Column("terms", Str),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_search_entries")),
    )
    op.execute("INSERT INTO search_entries (id) SELECT id FROM messages")
    op.execute(f"INSERT INTO search_entries (id) SELECT {2**40} + id FROM tasks")
    waiting = sa.text("terms IS NULL")
    op.create_index(
        "ix_search_entries_id", "search_entries", ["id"], sqlite_where=waiting, postgresql_where=waiting
    )
    for statement in _ON_SQLITE if op.get_bind().dialect.name == "sqlite" else _ON_POSTGRESQL:
        op.execute(statement)
    op.create_table(
        "decisions",
        sa.Column("id", Int, nullable=False, autoincrement=False),
        sa.Column("text", Str, nullable=False),
        sa.Column("project", Str),
        sa.Column("channel", Str),
        sa.Column("thread_id", Int),
        sa.Column("proposer", Str),
        sa.Column("proposer_token_id", Int),
        sa.Column("maker", Str),
        sa.Column("maker_label", Str),
        sa.Column("authority", Str, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
    )
