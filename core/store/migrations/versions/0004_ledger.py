"""The ledger tables."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "ledger_announced",
        sa.Column("key", Str, nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_ledger_announced")),
    )
    op.create_table(
        "ledger_budgets",
        sa.Column("scope", Str, nullable=False),
        sa.Column("limit_nanos", Int, nullable=False),
        sa.Column("window_seconds", Int, nullable=False),
        sa.Column("state", Str, nullable=False),
        sa.Column("alerted", Str, nullable=False),
        sa.Column("resumed_key", Str, nullable=True),
        sa.Column("waiting_said_at", Int, nullable=False),
        sa.CheckConstraint("limit_nanos >= 0 AND window_seconds > 0", name=op.f("ck_ledger_budgets_bounds")),
        sa.PrimaryKeyConstraint("scope", name=op.f("pk_ledger_budgets")),
    )
    op.create_table(
        "ledger_entries",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.Column("book", Str, nullable=False),
        sa.Column("kind", Str, nullable=False),
        sa.Column("debit", Str, nullable=False),
        sa.Column("credit", Str, nullable=False),
        sa.Column("amount", Int, nullable=False),
        sa.Column("party_id", Int, nullable=False),
        sa.Column("response", Str, nullable=True),
        sa.Column("corrects", Int, nullable=True),
        sa.Column("tariff_id", Int, nullable=True),
        sa.Column("input_tokens", Int, nullable=True),
        sa.Column("output_tokens", Int, nullable=True),
        sa.Column("claim", Str, nullable=True),
        sa.CheckConstraint("debit <> credit", name=op.f("ck_ledger_entries_two_accounts")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger_entries")),
    )
    op.create_index("ix_ledger_entries_book_at", "ledger_entries", ["book", "at", "id"], unique=False)
    op.create_index(
        "ix_ledger_entries_corrects",
        "ledger_entries",
        ["corrects"],
        unique=False,
        sqlite_where=sa.text("corrects IS NOT NULL"),
        postgresql_where=sa.text("corrects IS NOT NULL"),
    )
    op.create_table(
        "ledger_overrides",
        sa.Column("target", Str, nullable=False),
        sa.Column("kind", Str, nullable=False),
        sa.Column("reason", Str, nullable=True),
        sa.Column("operator", Str, nullable=False),
        sa.Column("since", Int, nullable=False),
        sa.Column("until", Int, nullable=True),
        sa.CheckConstraint(
            "kind = 'pause' OR (kind = 'bypass' AND until IS NOT NULL)", name=op.f("ck_ledger_overrides_kind")
        ),
        sa.PrimaryKeyConstraint("target", "kind", name=op.f("pk_ledger_overrides")),
    )
    op.create_table(
        "ledger_parties",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("token_id", Int, nullable=False),
        sa.Column("agent", Str, nullable=True),
        sa.Column("identity", Str, nullable=True),
        sa.Column("owner", Str, nullable=True),
        sa.Column("project", Str, nullable=True),
        sa.Column("task", Str, nullable=True),
        sa.Column("provider", Str, nullable=True),
        sa.Column("model", Str, nullable=True),
        sa.Column("notional", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger_parties")),
    )
    op.create_table(
        "ledger_promises",
        sa.Column("task", Str, nullable=False),
        sa.Column("state", Str, nullable=False),
        sa.Column("estimate", Int, nullable=False),
        sa.Column("waiting", Int, nullable=False),
        sa.Column("held", Int, nullable=False),
        sa.Column("project", Str, nullable=True),
        sa.Column("assignee", Str, nullable=True),
        sa.Column("done_at", Int, nullable=True),
        sa.Column("token_id", Int, nullable=False),
        sa.Column("agent", Str, nullable=True),
        sa.Column("identity", Str, nullable=True),
        sa.Column("owner", Str, nullable=True),
        sa.Column("held_project", Str, nullable=True),
        sa.Column("notional", sa.Boolean(), nullable=False),
        sa.Column("held_since", Int, nullable=False),
        sa.Column("held_until", Int, nullable=False),
        sa.CheckConstraint("state IN ('waiting', 'held', 'closed')", name=op.f("ck_ledger_promises_state")),
        sa.CheckConstraint("waiting >= 0 AND held >= 0", name=op.f("ck_ledger_promises_balances")),
        sa.PrimaryKeyConstraint("task", name=op.f("pk_ledger_promises")),
    )
    op.create_index("ix_ledger_promises_done_at", "ledger_promises", ["done_at"], unique=False)
    op.create_index(
        "ix_ledger_promises_identity", "ledger_promises", ["identity", "held_until"], unique=False
    )
    op.create_index("ix_ledger_promises_state", "ledger_promises", ["state", "held_until"], unique=False)
    op.create_table(
        "ledger_response_keys",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("entry_id", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger_response_keys")),
    )
    op.create_table(
        "ledger_sums",
        sa.Column("dimension", Str, nullable=False),
        sa.Column("key", Str, nullable=False),
        sa.Column("level", Int, autoincrement=False, nullable=False),
        sa.Column("start", Int, autoincrement=False, nullable=False),
        sa.Column("amount", Int, nullable=False),
        sa.Column("notional", Int, nullable=False),
        sa.Column("input_tokens", Int, nullable=False),
        sa.Column("output_tokens", Int, nullable=False),
        sa.Column("responses", Int, nullable=False),
        sa.PrimaryKeyConstraint("dimension", "key", "level", "start", name=op.f("pk_ledger_sums")),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_ledger_sums_by_time", "ledger_sums", ["level", "dimension", "start"], unique=False)
    op.create_table(
        "ledger_tariffs",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("rates", Str, nullable=False),
        sa.Column("estimated", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger_tariffs")),
    )
    op.create_table(
        "ledger_volumes",
        sa.Column("token_id", Int, autoincrement=False, nullable=False),
        sa.Column("volume", Int, nullable=False),
        sa.PrimaryKeyConstraint("token_id", name=op.f("pk_ledger_volumes")),
    )
