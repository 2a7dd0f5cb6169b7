"""The gateway's reservations, and what it needs to match requests with sessions and transcripts."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "gateway_reservations",
        sa.Column("id", Str, nullable=False),
        sa.Column("scopes", Str, nullable=False),
        sa.Column("amount", Int, nullable=False),
        sa.Column("expires_at", Int, nullable=False),
        sa.Column("if_lost", Str, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_gateway_reservations")),
    )
    op.create_table(
        "agent_session_ids",
        sa.Column("token_id", Int, autoincrement=False, nullable=False),
        sa.Column("digest", Str, nullable=False),
        sa.Column("identity", Str, nullable=False),
        sa.PrimaryKeyConstraint("token_id", "digest", name=op.f("pk_agent_session_ids")),
    )
    op.create_table(
        "ledger_unpaired",
        sa.Column("response", Str, nullable=False),
        sa.Column("mark", Int, nullable=False),
        sa.Column("token_id", Int, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.PrimaryKeyConstraint("response", name=op.f("pk_ledger_unpaired")),
    )
    op.create_index(op.f("ix_ledger_unpaired_mark"), "ledger_unpaired", ["mark"])
