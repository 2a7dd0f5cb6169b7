"""A lease for the length of a `with` block: renewed in the background, and loud when lost."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, Self

from towline.sdk.drive import Async, Blocking, Driver, Flow
from towline.sdk.errors import ClientError, LeaseLost, LeaseRefused
from towline.sdk.request import send
from towline.sdk.session import Session

log = logging.getLogger("towline")

MAX_RENEWAL_GAP_SECONDS = 5.0
"""Renewing is also how a holder learns that an operator broke its lease."""

UNREACHED = "Towline could not be reached in time to renew it."


class Lease(Generic[Driver]):
    lease_id: int
    fencing_token: int
    """Give this to whatever guards the resource, which can then refuse an older holder."""
    ttl_seconds: float

    def __init__(
        self,
        session: Session[Driver],
        request: Mapping[str, Any] | None = None,
        on_lost: Callable[[str], object] | None = None,
    ) -> None:
        self._session: Session[Driver] = session
        self._request = request or {}
        self._on_lost = on_lost
        self._held_until = 0.0
        self._loss: str | None = None

    @property
    def seconds_left(self) -> float:
        """How long it is certainly held, by this machine's own clock, if no renewal gets through."""
        return 0.0 if self._loss else max(0.0, self._held_until - time.monotonic())

    @property
    def lost(self) -> str | None:
        """Why the lease can no longer be relied on, or None while it can."""
        if self._loss is None and not self.seconds_left:
            self._loss = UNREACHED
        return self._loss

    def check(self) -> None:
        """Raise `LeaseLost` if it is. Call this before each step that cannot be undone."""
        if self.lost:
            raise LeaseLost(f"The lease is lost. {self.lost}")

    def __enter__(self: "Lease[Blocking]") -> "Lease[Blocking]":
        return self._session.driver.run(self._acquire())

    def __exit__(self: "Lease[Blocking]", kind: object, error: BaseException | None, trace: object) -> None:
        self._session.driver.run(self._leave(error))

    async def __aenter__(self: "Lease[Async]") -> "Lease[Async]":
        return await self._session.driver.run(self._acquire())

    async def __aexit__(
        self: "Lease[Async]", kind: object, error: BaseException | None, trace: object
    ) -> None:
        await self._session.driver.run(self._leave(error))

    def _acquire(self) -> Flow[Self]:
        asked_at = time.monotonic()
        answer = yield from self._session.request("leases.acquire", self._request)
        if answer["status"] != "granted":
            raise LeaseRefused(answer)
        yield from self.keep(answer, asked_at)
        return self

    def _leave(self, error: BaseException | None) -> Flow[None]:
        loss = yield from self.release()
        if loss and error is None:
            raise LeaseLost(f"The lease was lost before its block ended. {loss}")

    def keep(self, grant: Mapping[str, Any], asked_at: float = -math.inf) -> Flow[None]:
        """Start renewing a grant that was asked for at that `time.monotonic`."""
        self.lease_id, self.fencing_token = grant["lease_id"], grant["fencing_token"]
        self.ttl_seconds = grant["ttl_seconds"]
        self._held_until = asked_at + self.ttl_seconds
        # The grant may have come at any moment of a long wait, so only a renewal says how long is left.
        if self.seconds_left < self.ttl_seconds * 0.75:
            yield from self._renew()
        self._stop_renewing = self._session.driver.spawn(self._keep_renewing())

    def _renew(self) -> Flow[None]:
        asked_at = time.monotonic()
        hasty = replace(self._session.endpoint, retries=0, timeout_seconds=max(self._gap, 1))
        yield from send(hasty, "leases.renew", {"lease_id": self.lease_id})
        self._held_until = asked_at + self.ttl_seconds

    @property
    def _gap(self) -> float:
        return min(self.ttl_seconds / 4, MAX_RENEWAL_GAP_SECONDS)

    def _keep_renewing(self) -> Flow[None]:
        while not self.lost:
            yield min(self._gap, self.seconds_left)
            try:
                yield from self._renew()
            except ClientError as error:
                if not (error.retryable or error.is_outage):
                    self._loss = str(error)
        # If the block has ended meanwhile, the driver stops here and no loss is reported.
        yield 0.0
        if self._on_lost:
            self._on_lost(self.lost)

    def release(self) -> Flow[str | None]:
        """Give it up. Return why it had been lost, if it had."""
        self._stop_renewing()
        loss = self.lost
        try:
            answer = yield from self._session.request("leases.release", {"lease_id": self.lease_id})
            loss = loss or (answer["message"] if answer["status"] == "not_held" else None)
        except ClientError as failure:
            log.warning("A lease could not be released, so it is left to expire. %s", failure)
        self._loss = loss or "Its block has ended."
        return loss
