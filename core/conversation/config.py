from pydantic import Field

from towline.core.base.config import ConfigPart, Section


class Slack(Section):
    post_interval_seconds: float = Field(default=1, ge=0, le=60)
    """The least time between two posts to one channel."""
    retry_seconds: float = Field(default=1, gt=0, le=60)
    """The first pause after a failure. It doubles, up to 32 times this."""
    timeout_seconds: float = Field(default=10, gt=0, le=300)
    """How long Slack has to answer a call."""
    settle_seconds: float = Field(default=2, ge=0, le=300)
    """After an unclear failure, how long to wait before looking for the post in Slack."""
    handover_seconds: float = Field(default=5, gt=0, le=300)
    """How soon another replica takes over the sending from one that has died."""
    sync_seconds: float = Field(default=900, gt=0, le=86_400)
    """How often to compare the mirror with Slack, besides at every start and reconnection."""
    spend_in_shared_channels: bool = False
    """Whether notices with spend or data are posted in full where another organisation can read them."""


class Inbox(Section):
    agent_turns: int = Field(default=20, ge=1)
    """How many turns agents may take in a thread, with no person writing, before it stops filling inboxes."""
    bare_names: bool = True
    """Whether `claude` in a message addresses that name, as `@claude` always does."""


class ConversationConfig(ConfigPart):
    inbox: Inbox = Inbox()
    slack: Slack = Slack()
