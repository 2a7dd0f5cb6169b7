"""Who is calling. A front end establishes this; an operation never takes it from its input."""

from dataclasses import dataclass, field
from enum import StrEnum


class Role(StrEnum):
    AGENT = "agent"
    MEMBER = "member"
    OPERATOR = "operator"
    GUEST = "guest"
    SYSTEM = "system"


TEAM = frozenset({Role.AGENT, Role.MEMBER, Role.OPERATOR})
PEOPLE = frozenset({Role.MEMBER, Role.OPERATOR})
OPERATORS = frozenset({Role.OPERATOR})


@dataclass(frozen=True, slots=True)
class Caller:
    role: Role
    id: str
    """What holders, authors and the log record: an identity, `slack:<user id>`, or `token:<id>`."""
    name: str
    """A token's name, or a person's display name."""
    identity: str | None = None
    token_id: int | None = None
    owner: str | None = None
    """The Slack user who owns the token."""
    channels: tuple[str, ...] = ()
    """The channels that the token may use besides the team channel."""
    flat_rate: bool = False
    slack_user: str | None = None
    slack_channel: str | None = None
    """Where a person typed the command."""
    token_digest: str | None = field(default=None, repr=False)
    access_version: int = 0
    """How many changes to tokens had been made when this one was checked."""

    @property
    def label(self) -> str:
        """How to name the caller to a reader."""
        return self.identity or self.name

    @property
    def is_operator(self) -> bool:
        return self.role is Role.OPERATOR


SYSTEM = Caller(Role.SYSTEM, "towline", "Towline")


def person(slack_user: str, name: str, role: Role, slack_channel: str | None = None) -> Caller:
    return Caller(role, f"slack:{slack_user}", name, slack_user=slack_user, slack_channel=slack_channel)
