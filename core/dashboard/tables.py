from sqlalchemy import CheckConstraint, Column, Table

from towline.core.store.schema import Int, Str, metadata

# A link that has not been used yet, or the session that it became. Only a hash of either secret is kept.
logins = Table(
    "dashboard_logins",
    metadata,
    Column("digest", Str, primary_key=True),
    Column("kind", Str, nullable=False),
    Column("caller", Str, nullable=False, index=True),
    Column("role", Str, nullable=False),
    Column("name", Str, nullable=False),
    Column("slack_user", Str),
    Column("token_id", Int),
    Column("token_digest", Str),
    Column("expires_at", Int, nullable=False, index=True),
    CheckConstraint("kind IN ('link', 'session')", name="kind"),
)
