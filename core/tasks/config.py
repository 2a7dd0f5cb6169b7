from pydantic import Field

from towline.core.base.config import ConfigPart, Section

MIN_CLAIM_SECONDS = 5
MAX_CLAIM_SECONDS = 7 * 86_400


class TaskSettings(Section):
    claim_seconds: int = Field(default=900, ge=MIN_CLAIM_SECONDS, le=MAX_CLAIM_SECONDS)
    """A task returns to the queue when its agent has made no call for this long."""
    max_returns: int = Field(default=2, ge=0, le=100)
    """How often a task returns to the queue that way. The next time, it fails."""


class TasksConfig(ConfigPart):
    tasks: TaskSettings = TaskSettings()
