"""Tasks that are set aside, several budgets for a scope, owners' pauses and monthly schedules."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0009"
down_revision = "0008"

_TASK_CHECKS = {
    "state": "state IN ('waiting', 'ready', 'taken', 'needs_input', 'halted', 'stopped', "
    "'done', 'failed', 'cancelled')",
    "claim": "(state IN ('taken', 'halted')) = (claim_expires_at IS NOT NULL)",
    "ended": "(state IN ('done', 'failed', 'cancelled')) = (ended_at IS NOT NULL)",
}


def upgrade() -> None:
    op.drop_index("ix_tasks_taken_by", "tasks")
    with op.batch_alter_table("tasks") as tasks:
        tasks.add_column(sa.Column("priority", Int, nullable=False, server_default="0"))
        tasks.add_column(sa.Column("max_nanos", Int))
        for name, condition in _TASK_CHECKS.items():
            tasks.drop_constraint(op.f(f"ck_tasks_{name}"), type_="check")
            tasks.create_check_constraint(op.f(f"ck_tasks_{name}"), condition)
    is_open = sa.text("ended_at IS NULL")
    op.create_index(
        "ix_tasks_taken_by", "tasks", ["taken_by"], sqlite_where=is_open, postgresql_where=is_open
    )

    with op.batch_alter_table("ledger_budgets") as budgets:
        budgets.add_column(sa.Column("period", Str, nullable=False, server_default="rolling"))
        budgets.add_column(sa.Column("forecast_said_at", Int, nullable=False, server_default="0"))
        budgets.drop_constraint("pk_ledger_budgets", type_="primary")
        budgets.create_primary_key("pk_ledger_budgets", ["scope", "window_seconds", "period"])

    with op.batch_alter_table("ledger_overrides") as overrides:
        overrides.add_column(sa.Column("owner", Str, nullable=False, server_default=""))
        overrides.drop_constraint("pk_ledger_overrides", type_="primary")
        overrides.create_primary_key("pk_ledger_overrides", ["target", "kind", "owner"])

    op.create_table(
        "ledger_last_models",
        sa.Column("identity", Str, nullable=False),
        sa.Column("model", Str, nullable=False),
        sa.Column("at", Int, nullable=False),
        sa.PrimaryKeyConstraint("identity", name=op.f("pk_ledger_last_models")),
    )
    op.add_column("query_schedules", sa.Column("day_of_month", Int))
