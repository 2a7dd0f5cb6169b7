from datetime import datetime
from typing import Literal

from towline.core.base.caller import TEAM
from towline.core.base.clock import to_datetime
from towline.core.base.models import Nothing, Output
from towline.core.conversation.outbox.connection import SlackConnection
from towline.core.conversation.outbox.queue import backlog
from towline.core.conversation.threads.channels import UNBOUND, find_team_channel
from towline.core.registry import Job, job


class SlackStatus(Output):
    configured: bool
    transport: Literal["socket", "http"] | None
    connected: bool
    workspace: str | None
    team_channel: str | None
    """Its name, or its id if Slack has not told us the name."""
    team_channel_id: str | None
    in_team_channel: bool
    missing_scopes: list[str]
    outbox_depth: int
    outbox_lag_seconds: float
    """How long the oldest unsent post has waited."""
    last_error: str | None
    """The last error from Slack, and what to do about it. It may have passed since."""
    last_error_at: datetime | None


@job("slack.status", TEAM)
async def status(job: Job, args: Nothing) -> SlackStatus:
    """Report on this server's connection to Slack, and on the posts that wait."""
    connection = job.services[SlackConnection]
    team, waiting = await job.read(lambda tx: (find_team_channel(tx), backlog(tx)), slow=True)
    team_id = team.id if team and not team.id.startswith(UNBOUND) else None
    return SlackStatus(
        configured=connection.transport is not None,
        transport=connection.transport,
        connected=connection.connected,
        workspace=connection.workspace,
        team_channel=(team.name if team else None) or team_id,
        team_channel_id=team_id,
        in_team_channel=bool(team and team.member),
        missing_scopes=connection.missing_scopes,
        outbox_depth=waiting.depth,
        outbox_lag_seconds=waiting.lag_seconds,
        last_error=connection.last_error,
        last_error_at=to_datetime(connection.last_error_at) if connection.last_error_at else None,
    )
