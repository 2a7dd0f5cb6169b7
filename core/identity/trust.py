"""Who may instruct an agent. With an owner: that person, their own agents and operators. Else the team."""

from towline.core.base.caller import Caller, Role

EVERYONES = "*"
UNOWNED_ONLY = ""
NOBODYS = "-"


def authority_of(caller: Caller) -> str:
    """Whose agents the caller may instruct, besides those with no owner. It is kept with each message."""
    if caller.role in (Role.OPERATOR, Role.SYSTEM):
        return EVERYONES
    if caller.role is Role.GUEST:
        return NOBODYS
    return caller.slack_user or caller.owner or UNOWNED_ONLY


def reaches(authority: str, owner: str | None) -> bool:
    return authority != NOBODYS and (owner is None or authority in (EVERYONES, owner))


def may_instruct(caller: Caller, owner: str | None) -> bool:
    """Whether the caller may give work or messages to an agent whose token has this owner."""
    return reaches(authority_of(caller), owner)
