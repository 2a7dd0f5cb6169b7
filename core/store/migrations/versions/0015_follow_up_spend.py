"""A follow-up's spend is booked to the task that it follows."""

import sqlalchemy as sa
from alembic import op

from towline.core.store.schema import Str

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("ledger_promises", sa.Column("booked_to", Str))
