"""Unmerged changes and their conflicts, leases that keep to a branch or ignore case, and background work."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Int, Str

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("agents", sa.Column("in_background", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("leases", sa.Column("checkout", Str))
    op.add_column("leases", sa.Column("branch", Str))
    op.add_column("leases", sa.Column("ending", Str))
    settled = sa.text("ending IS NOT NULL")
    op.create_index(
        "ix_leases_ending_anchor",
        "leases",
        ["ending", "anchor"],
        sqlite_where=settled,
        postgresql_where=settled,
    )
    _fold_anchors()
    op.create_table(
        "branches",
        sa.Column("id", Int, autoincrement=False, nullable=False),
        sa.Column("project", Str, nullable=False),
        sa.Column("clone", Str, nullable=False),
        sa.Column("name", Str, nullable=False),
        sa.Column("identity", Str, nullable=False),
        sa.Column("worked_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_branches")),
        sa.UniqueConstraint("project", "clone", "name", name=op.f("uq_branches_project_clone_name")),
    )
    op.create_index("ix_branches_worked_at", "branches", ["worked_at"])
    op.create_table(
        "changed_files",
        sa.Column("branch_id", Int, autoincrement=False, nullable=False),
        sa.Column("path", Str, nullable=False),
        sa.Column("project", Str, nullable=False),
        sa.Column("identity", Str, nullable=False),
        sa.Column("task_id", Int),
        sa.Column("change", Str, nullable=False),
        sa.PrimaryKeyConstraint("branch_id", "path", name=op.f("pk_changed_files")),
    )
    op.create_index("ix_changed_files_project_path", "changed_files", ["project", "path"])
    op.create_table(
        "conflicts",
        sa.Column("first_id", Int, autoincrement=False, nullable=False),
        sa.Column("second_id", Int, autoincrement=False, nullable=False),
        sa.Column("path", Str, nullable=False),
        sa.Column("project", Str, nullable=False),
        sa.Column("cause", Str, nullable=False),
        sa.Column("sides", Str, nullable=False),
        sa.Column("told", Str, nullable=False),
        sa.Column("found_at", Int, nullable=False),
        sa.PrimaryKeyConstraint("first_id", "second_id", "path", name=op.f("pk_conflicts")),
    )
    op.create_index("ix_conflicts_second_id", "conflicts", ["second_id"])
    op.create_index("ix_conflicts_project_path", "conflicts", ["project", "path"])


def _fold_anchors() -> None:
    """Leases are now looked up without regard to case, and those in force must still be found."""
    connection, anchor = op.get_bind(), sa.column("anchor", sa.Text)
    leases = sa.table("leases", anchor)
    for old in connection.scalars(sa.select(anchor).select_from(leases).distinct()).all():
        new = "".join(
            letter.casefold() if len(letter.casefold()) == 1 else letter.lower()[0] for letter in old
        )
        if new != old:
            connection.execute(leases.update().where(anchor == old).values(anchor=new))
