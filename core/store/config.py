from pydantic import Field

from towline.core.base.config import ConfigPart, Section


class Limits(Section):
    requests_per_second: int = Field(default=5_000, ge=1)
    """For one identity, or one token that names none."""
    token_requests_per_second: int = Field(default=20_000, ge=1)
    """For all the identities of one token together."""
    calls_in_flight: int = Field(default=256, ge=1)
    """For one identity, waiting calls included."""
    waiters: int = Field(default=10_000, ge=1)
    """For one server."""


class Retention(Section):
    events_days: int = Field(default=90, ge=1, le=36_500)
    messages_days: int = Field(default=90, ge=1, le=36_500)
    results_days: int = Field(default=30, ge=1, le=36_500)


class LimitsConfig(ConfigPart):
    limits: Limits = Limits()
    retention: Retention = Retention()
