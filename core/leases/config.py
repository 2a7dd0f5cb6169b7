from typing import Annotated

from pydantic import Field, StringConstraints

from towline.core.base.config import ConfigPart, Section

MAX_TTL_SECONDS = 7 * 86_400
MAX_PRIORITY = 1_000

Priority = Annotated[int, Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)]


class LeaseSettings(Section):
    ttl_seconds: int = Field(default=600, ge=1, le=MAX_TTL_SECONDS)
    """How long an agent's lease lasts unless it says otherwise."""
    ageing_seconds: int = Field(default=30, ge=1, le=3_600)
    """Waiting this long counts as much as one point of priority."""
    priority: dict[Annotated[str, StringConstraints(to_lower=True)], Priority] = Field(default_factory=dict)
    """By agent name. Higher goes first; the default is 0."""


class LeasesConfig(ConfigPart):
    leases: LeaseSettings = LeaseSettings()
