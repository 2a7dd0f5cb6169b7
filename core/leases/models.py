"""What the lease operations take and answer."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from towline.core.base.models import (
    MAX_LIST_ITEMS,
    Id,
    Input,
    Line,
    Name,
    Output,
    Refusal,
    Storable,
    Waitable,
)
from towline.core.identity.tokens import TokenName
from towline.core.leases.config import MAX_TTL_SECONDS, Priority
from towline.core.leases.resources import MAX_RESOURCE_BYTES
from towline.core.leases.rows import Mode

MAX_RESOURCES = 256

Resource = Annotated[str, Field(min_length=1, max_length=MAX_RESOURCE_BYTES), Storable]
Ttl = Annotated[float, Field(ge=0.001, le=MAX_TTL_SECONDS)]


class Acquire(Waitable):
    resource: Resource | None = None
    """A name (`deploy`), a path (`repo:owner/name/src`), which covers what is under it, or a glob."""
    resources: list[Resource] | None = Field(default=None, min_length=1, max_length=MAX_RESOURCES)
    """Several, granted together or not at all."""
    ttl_seconds: Ttl | None = None
    """How long it lasts unless renewed. The default is 10 minutes, and 30 for a person."""
    mode: Mode = "exclusive"
    """Shared leases can be held together; an exclusive one keeps out all others."""
    reason: Line | None = None
    """Shown to whoever is refused."""
    owner: Name | None = None
    """A subagent or process within your identity. Different owners keep each other out."""
    files: bool = False
    """Each resource is one file: nothing is under it, and `*` and `?` are ordinary characters."""
    automatic: bool = False
    """Taken on the agent's behalf, as hooks do. It lasts 2 minutes by default and ends without a notice."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.resource is None) == (self.resources is None):
            raise ValueError("give either `resource` or `resources`")
        return self


class Granted(Output):
    status: Literal["granted"] = "granted"
    lease_id: int
    fencing_token: int
    """Greater than that of every earlier lease. Renewing keeps it."""
    expires_at: datetime
    ttl_seconds: float
    resources: list[str]
    """All that the lease covers, normalised."""
    renewed: bool
    """You already held it."""


class LeaseInfo(Output):
    lease_id: int
    resource: str
    holder: str
    """An identity, or `slack:` and a user id."""
    label: str
    """The holder as a reader knows it."""
    owner: str | None
    mode: Mode
    reason: str | None
    automatic: bool
    since: datetime
    expires_at: datetime


class LeaseWaiter(Output):
    resource: str
    holder: str
    """Who would hold it."""
    label: str
    owner: str | None
    mode: Mode
    reason: str | None
    since: datetime


class LeaseHeld(Refusal):
    status: Literal["held", "deadlock"]
    """`deadlock`: you asked to wait, but those you would wait for are waiting for you."""
    message: str
    holders: list[LeaseInfo]
    """The leases in the way, at most 20. Empty if only waiters are ahead of you."""
    waiters: list[LeaseWaiter]
    """The requests ahead of you, first in line first, at most 20."""
    cycle: list[str] = Field(default_factory=list)
    """For a deadlock: each waits for the next, from you back to you."""


class RenewLease(Input):
    lease_id: Id
    ttl_seconds: Ttl | None = None
    """From now. The default is the lease's last TTL."""


class ReleaseLease(Input):
    lease_id: Id | None = None
    resource: Resource | None = None
    """Instead of `lease_id`: end your leases that name this resource, with all else that they cover."""
    owner: Name | None = None
    """With `resource`: the owner that acquired it."""
    any_owner: bool = False
    """With `resource`: whichever of your identity's owners acquired it."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.lease_id is None) == (self.resource is None):
            raise ValueError("give either `lease_id` or `resource`")
        return self


class Released(Output):
    status: Literal["released"] = "released"
    resources: list[str]


class NotHeld(Refusal):
    status: Literal["not_held"] = "not_held"
    message: str


class BreakLease(Input):
    lease_id: Id
    reason: Line | None = None
    """Logged, and told to the holder."""


class Broken(Output):
    status: Literal["broken"] = "broken"
    holder: str
    label: str
    resources: list[str]


class CheckLease(Input):
    lease_id: Id
    fencing_token: Id


class LeaseValidity(Output):
    valid: bool


class ListLeases(Input):
    resource: Resource | None = None
    """Only what overlaps this name, path or glob."""
    search: Resource | None = None
    """Like `resource`, but part of a name matches too."""
    holder: Name | None = None
    """Only this identity's or person's (`slack:` and a user id)."""
    limit: int = Field(default=200, ge=1, le=MAX_LIST_ITEMS)
    offset: Id = 0

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.resource and self.search:
            raise ValueError("give `resource` or `search`, not both")
        return self


class Leases(Output):
    leases: list[LeaseInfo]
    """One for each resource of each lease, by resource."""
    total: int
    waiters: list[LeaseWaiter]
    """First in line first."""
    total_waiters: int


class SetPriority(Input):
    name: TokenName
    priority: Priority | None = None
    """Higher goes first. Without one, the config decides again."""


class Priorities(Output):
    priorities: dict[str, int]
    """By agent name. Any other name, and every person, has 0."""
