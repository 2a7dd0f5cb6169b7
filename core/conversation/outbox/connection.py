"""What this server knows of its connection to Slack. Each replica has its own."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class SlackConnection:
    transport: Literal["socket", "http"] | None = None
    connected: bool = False
    workspace: str | None = None
    missing_scopes: list[str] = field(default_factory=list)
    last_error: str | None = None
    last_error_at: int | None = None
