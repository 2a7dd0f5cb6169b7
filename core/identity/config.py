from pydantic import Field

from towline.core.base.config import ConfigPart, Section

_YEAR_SECONDS = 365 * 86_400


class AgentSettings(Section):
    quiet_seconds: int = Field(default=600, ge=1, le=_YEAR_SECONDS)
    """An agent that has made no call for this long is shown as quiet."""
    blocked_seconds: int = Field(default=600, ge=1, le=_YEAR_SECONDS)
    """An agent that has been blocked for this long is announced, once."""
    allow_flat_rate: bool = False
    """Whether members may make flat-rate tokens with `/towline connect`. Operators always may."""


class IdentityConfig(ConfigPart):
    agents: AgentSettings = AgentSettings()
