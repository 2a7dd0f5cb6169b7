"""Which policies bind a caller of the server."""

from towline.core.base.caller import Caller
from towline.core.conversation.threads.channels import key_of
from towline.core.query.planning.policy import Principal


def principal_for(caller: Caller) -> Principal:
    """An agent is bound by its owner's policy too, so that nobody learns more by sending an agent."""
    names = ["default"]
    if caller.token_id is not None:
        names.append(caller.name)
    if user := caller.slack_user or caller.owner:
        names.append(f"user:{user}")
    if caller.slack_channel:
        names.append(f"channel:{caller.slack_channel}")
    channels = {*map(key_of, caller.channels), *filter(None, [caller.slack_channel])}
    return Principal(caller.id, tuple(names), None if caller.is_operator else tuple(sorted(channels)))
