from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from towline.core.base.config import ConfigPart, Section
from towline.core.base.errors import Invalid
from towline.core.leases.config import MAX_TTL_SECONDS
from towline.core.leases.resources import normalise

MAX_COMMANDS = 200


def _resource(name: str) -> str:
    try:
        return normalise(name)
    except Invalid as error:
        raise ValueError(error.message) from None


Pattern = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class HookSettings(Section):
    commands: dict[Pattern, Annotated[str, AfterValidator(_resource)]] = Field(
        default_factory=dict, max_length=MAX_COMMANDS
    )
    """The lease that each command needs, as in `"terraform apply" = "deploy"`."""
    edit_lease_seconds: int = Field(default=300, ge=1, le=MAX_TTL_SECONDS)
    """How long a file's lease outlasts its agent's last tool call."""
    command_lease_seconds: int = Field(default=900, ge=1, le=MAX_TTL_SECONDS)
    """The same for a command's lease. No hook runs during a command, so this must outlast the slowest."""
    max_stop_blocks: int = Field(default=5, ge=0, le=8)
    """How many times in a row unread messages may keep an agent from stopping."""


class HooksConfig(ConfigPart):
    hooks: HookSettings = HookSettings()
