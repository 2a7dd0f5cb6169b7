from datetime import datetime
from typing import Literal

from towline.core.caller import TEAM
from towline.core.clock import to_datetime
from towline.core.jobs import Job
from towline.core.models import Nothing, Output
from towline.core.outbox.link import link_of
from towline.core.outbox.queue import backlog
from towline.core.registry import job
from towline.core.threads.channels import UNBOUND, find_team_channel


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
    """The last trouble with Slack, and what to do about it. It may have passed since."""
    last_error_at: datetime | None


@job("slack.status", TEAM)
async def status(job: Job, args: Nothing) -> SlackStatus:
    """Report on this server's connection to Slack, and on the posts that wait."""
    link = link_of(job.store)
    team, waiting = await job.read(lambda tx: (find_team_channel(tx), backlog(tx)), slow=True)
    team_id = team.id if team and not team.id.startswith(UNBOUND) else None
    return SlackStatus(
        configured=link.transport is not None,
        transport=link.transport,
        connected=link.connected,
        workspace=link.workspace,
        team_channel=(team.name if team else None) or team_id,
        team_channel_id=team_id,
        in_team_channel=bool(team and team.member),
        missing_scopes=link.missing_scopes,
        outbox_depth=waiting.depth,
        outbox_lag_seconds=waiting.lag_seconds,
        last_error=link.last_error,
        last_error_at=to_datetime(link.last_error_at) if link.last_error_at else None,
    )
