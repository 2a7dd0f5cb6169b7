"""A token, an identity and a connection pool: what every client and agent is built on."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from towline.sdk.drive import Driven, Driver, Flow, driven
from towline.sdk.errors import ClientError
from towline.sdk.home import DEFAULT_URL
from towline.sdk.request import Endpoint, log_outage, send
from towline.sdk.wire import checked_token, checked_url

GATE_TIMEOUT_SECONDS = 3


class Session(Driven[Driver]):
    make_driver: ClassVar[Any]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        identity: str | None = None,
        timeout_seconds: float = 30,
        retries: int = 3,
    ) -> None:
        token = checked_token(token or os.environ.get("TOWLINE_TOKEN", ""))
        url = checked_url(url or os.environ.get("TOWLINE_URL") or DEFAULT_URL)
        self.endpoint = Endpoint(url, token, identity, timeout_seconds, retries)
        self.driver = self.make_driver(url)

    def request(self, operation: str, arguments: Mapping[str, Any]) -> Flow[Any]:
        if operation != "gate.check":
            return (yield from self.send(self.endpoint, operation, arguments))
        try:
            hasty = replace(self.endpoint, retries=0, timeout_seconds=GATE_TIMEOUT_SECONDS)
            return (yield from self.send(hasty, operation, arguments))
        except ClientError as error:
            log_outage(error, "The gate is open, because the budget could not be checked")
            unknown = {"resumes_at": None, "scope": None, "paused": False, "bypassed": False}
            return {"allowed": True, "state": "none", "degraded": True, "reason": str(error), **unknown}

    def send(self, endpoint: Endpoint, operation: str, arguments: Mapping[str, Any]) -> Flow[Any]:
        return send(endpoint, operation, arguments)

    @driven
    def call(self, operation: str, /, **arguments: Any) -> Flow[dict[str, Any]]:
        """Call any operation by name. Arguments that are None are left out."""
        return self.request(operation, arguments)

    @driven
    def register(self, host: str, session: str, project: str | None = None) -> Flow[str]:
        """Get an identity, and act as it from now on."""
        arguments = {"host": host, "session": session, "project": project}
        identity: str = (yield from send(self.endpoint, "agents.register", arguments))["identity"]
        self.endpoint.identity = identity
        return identity


class Group(Driven[Driver]):
    """The operations that share the first part of their name."""

    def __init__(self, session: Session[Driver]) -> None:
        self.driver = session.driver
        self.request = session.request
