"""What this server knows of its connection to Slack. Each replica has its own."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from towline.core.base.models import Output


class SlackFinding(Output):
    check: str
    status: Literal["ok", "note", "fault"]
    """A `note` is about something that falls back to a plainer form, or that was not tried."""
    message: str


@dataclass
class SlackConnection:
    transport: Literal["socket", "http"] | None = None
    connected: bool = False
    workspace: str | None = None
    missing_scopes: list[str] = field(default_factory=list)
    last_error: str | None = None
    last_error_at: int | None = None
    team_channel_shared: bool = False
    other_connections: int = 0
    download: Callable[[str], Awaitable[bytes]] | None = None
    """Fetches a file by Slack's id for it."""
    check: Callable[[str, str | None], Awaitable[list[SlackFinding]]] | None = None
    """Tries each kind of message in a channel, and privately with a person."""

    @property
    def is_cut_off(self) -> bool:
        return self.transport is not None and not self.connected
