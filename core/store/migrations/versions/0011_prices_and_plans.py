"""The fetched price list, subscriptions' windows, and the sessions whose every call is reported."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "ledger_price_list",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("fetched_at", Int, nullable=False),
        sa.Column("document", Str, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger_price_list")),
    )
    op.create_table(
        "ledger_plans",
        sa.Column("token_id", Int, autoincrement=False, nullable=False),
        sa.Column("agent", Str),
        sa.Column("owner", Str),
        sa.Column("seen_at", Int, nullable=False),
        sa.Column("windows", Str, nullable=False),
        sa.PrimaryKeyConstraint("token_id", name=op.f("pk_ledger_plans")),
    )
    op.create_table(
        "ledger_whole_sessions",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger_whole_sessions")),
    )
