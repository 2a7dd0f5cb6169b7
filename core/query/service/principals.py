"""Which policies bind a caller of the server."""

from towline.core.base.caller import Caller
from towline.core.conversation.threads.channels import former_ids, key_of
from towline.core.query.planning.policy import Principal
from towline.core.registry import Job
from towline.core.store.transaction import Tx


async def principal_of(job: Job) -> Principal:
    if job.caller.slack_channel is None:
        return _principal(job.caller, [])
    return await job.read(lambda tx: principal_in(tx, job.caller))


def principal_in(tx: Tx, caller: Caller) -> Principal:
    """A channel keeps its policy when Slack gives it a new id."""
    channel = caller.slack_channel
    return _principal(caller, [channel, *former_ids(tx, channel)] if channel else [])


def _principal(caller: Caller, channel_ids: list[str]) -> Principal:
    """An agent is bound by its owner's policy too, so that nobody learns more by sending an agent."""
    names = ["default"]
    if caller.token_id is not None:
        names.append(caller.name)
    if user := caller.slack_user or caller.owner:
        names.append(f"user:{user}")
    names += [f"channel:{channel_id}" for channel_id in channel_ids]
    channels = {*map(key_of, caller.channels), *filter(None, [caller.slack_channel])}
    return Principal(caller.id, tuple(names), None if caller.is_operator else tuple(sorted(channels)))
