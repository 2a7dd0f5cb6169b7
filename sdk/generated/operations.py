"""One typed method for each operation. Written by `make generate`: do not edit."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from towline.sdk.drive import Driver, Flow, driven
from towline.sdk.session import Group, Session

if TYPE_CHECKING:
    from towline.sdk.generated import types as t


class Agents(Group[Driver]):
    @driven
    def register(self, *, host: str, session: str, project: str | None = None) -> Flow[t.Registered]:
        """Get this session's identity, to send as the `Towline-Agent` header. Asking again gives the
        same one."""
        return self.request("agents.register", {"host": host, "session": session, "project": project})


class Events(Group[Driver]):
    @driven
    def list(
        self,
        *,
        wait_seconds: float | Decimal | None = None,
        cursor: int | None = None,
        kinds: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> Flow[t.Events]:
        """Read the log of changes from a cursor, oldest first. With `wait_seconds`, wait for the next
        one."""
        return self.request(
            "events.list", {"wait_seconds": wait_seconds, "cursor": cursor, "kinds": kinds, "limit": limit}
        )


class Tokens(Group[Driver]):
    @driven
    def connect(self) -> Flow[t.NewToken]:
        """Make an agent token owned by the Slack user who asks, and named after them."""
        return self.request("tokens.connect", {})

    @driven
    def create(
        self,
        *,
        name: str,
        owner: str | None = None,
        role: Literal["agent", "operator"] | None = None,
        channels: Sequence[str] | None = None,
        flat_rate: bool | None = None,
    ) -> Flow[t.NewToken]:
        """Make a token. Its name becomes the first part of each of its agents' identities."""
        return self.request(
            "tokens.create",
            {"name": name, "owner": owner, "role": role, "channels": channels, "flat_rate": flat_rate},
        )

    @driven
    def list(self) -> Flow[t.Tokens]:
        """List the tokens in force: all of them for an operator, otherwise one's own."""
        return self.request("tokens.list", {})

    @driven
    def revoke(self, *, token_id: int) -> Flow[t.Ok]:
        """Withdraw a token, at once on every replica. Members can revoke their own."""
        return self.request("tokens.revoke", {"token_id": token_id})

    @driven
    def rotate(self, *, token_id: int) -> Flow[t.NewToken]:
        """Replace a token's secret. Its identities, leases and inboxes stay."""
        return self.request("tokens.rotate", {"token_id": token_id})


class Operations(Session[Driver]):
    @property
    def agents(self) -> Agents[Driver]:
        return Agents(self)

    @property
    def events(self) -> Events[Driver]:
        return Events(self)

    @property
    def tokens(self) -> Tokens[Driver]:
        return Tokens(self)
