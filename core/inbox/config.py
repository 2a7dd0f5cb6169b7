from pydantic import Field

from towline.core.config import ConfigPart, Section


class Inbox(Section):
    agent_turns: int = Field(default=20, ge=1)
    """How many turns agents may take in a thread, with no person writing, before it stops filling inboxes."""
    bare_names: bool = True
    """Whether `claude` in a message addresses that name, as `@claude` always does."""


class InboxConfig(ConfigPart):
    inbox: Inbox = Inbox()
