from datetime import datetime
from typing import Literal

from pydantic import Field

from towline.core.base.caller import OPERATORS, TEAM
from towline.core.base.clock import to_datetime
from towline.core.base.errors import Invalid
from towline.core.base.models import Input, Nothing, Output
from towline.core.conversation.outbox.connection import SlackConnection, SlackFinding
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
    team_channel_shared: bool
    """Whether another organisation can read it."""
    other_connections: int
    """How many Socket Mode connections to this Slack app belong to some other server, and take its events."""
    missing_scopes: list[str]
    outbox_depth: int
    outbox_lag_seconds: float
    """How long the oldest unsent post has waited."""
    last_error: str | None
    """The last error from Slack, and what to do about it. It may have passed since."""
    last_error_at: datetime | None


class CheckSlack(Input):
    user: str | None = Field(default=None, pattern=r"^[UW][A-Z0-9_]{1,30}$")
    """The Slack user who gets the private samples. By default the first of `TOWLINE_OPERATORS`."""


class SlackFindings(Output):
    findings: list[SlackFinding]


@job("slack.check", OPERATORS)
async def check(job: Job, args: CheckSlack) -> SlackFindings:
    """Post, edit, read back and remove each kind of message in the team channel, and say what works."""
    run, team = job.services[SlackConnection].check, await job.read(find_team_channel)
    if run is None:
        raise Invalid(
            "This server runs without Slack. `towline manifest` is the first step.", code="no_slack"
        )
    if team is None or not team.member:
        raise Invalid(
            "The bot is not in the team channel. Type /invite @Towline there.", code="not_in_channel"
        )
    return SlackFindings(findings=await run(team.id, args.user or job.caller.slack_user))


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
        team_channel_shared=connection.team_channel_shared,
        other_connections=connection.other_connections,
        missing_scopes=connection.missing_scopes,
        outbox_depth=waiting.depth,
        outbox_lag_seconds=waiting.lag_seconds,
        last_error=connection.last_error,
        last_error_at=to_datetime(connection.last_error_at) if connection.last_error_at else None,
    )
