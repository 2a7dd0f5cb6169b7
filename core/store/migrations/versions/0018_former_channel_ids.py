"""The ids that channels have had."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Str

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "former_channel_ids",
        sa.Column("channel", Str, nullable=False),
        sa.Column("former_id", Str, nullable=False),
        sa.PrimaryKeyConstraint("channel", "former_id", name=op.f("pk_former_channel_ids")),
        sqlite_with_rowid=False,
    )
