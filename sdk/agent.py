"""An agent: a client with an identity, turns, leases and metering."""

import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, TypeVar, overload

from towline.sdk.client import AsyncClient, Client
from towline.sdk.drive import Async, Blocking, Driver, Flow, driven
from towline.sdk.lease import Lease
from towline.sdk.metering import Meter
from towline.sdk.request import Endpoint, send
from towline.sdk.session import Session
from towline.sdk.turns import Activity, Turns

T = TypeVar("T")


class _Agent(Session[Driver]):
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        host: str | None = None,
        session: str | None = None,
        project: str | None = None,
        identity: str | None = None,
        timeout_seconds: float = 30,
        retries: int = 3,
    ) -> None:
        """It registers at its first call. The same `session` gives the same identity and inbox again."""
        super().__init__(url, token, identity=identity, timeout_seconds=timeout_seconds, retries=retries)
        host, session = host or socket.gethostname(), session or secrets.token_hex(8)
        self._registration = {"host": host, "session": session, "project": project}
        self._activity = Activity(self)

    @property
    def identity(self) -> str | None:
        return self.endpoint.identity

    def send(self, endpoint: Endpoint, operation: str, arguments: Mapping[str, Any]) -> Flow[Any]:
        if endpoint.identity is None:
            registered = yield from send(endpoint, "agents.register", self._registration)
            endpoint.identity = self.endpoint.identity = registered["identity"]
        return (yield from send(endpoint, operation, arguments))

    @driven
    def gateway(self, provider: str) -> Flow[dict[str, Any]]:
        """Arguments for an Anthropic or OpenAI client, so that its calls are metered and capped as yours."""
        endpoint = self.endpoint
        if endpoint.identity is None:
            endpoint.identity = (yield from send(endpoint, "agents.register", self._registration))["identity"]
        return {
            "base_url": f"{endpoint.url}/gateway/{provider}",
            "api_key": endpoint.token,
            "default_headers": {"Towline-Agent": endpoint.identity},
        }

    def turns(
        self,
        prompt: str,
        *,
        thread: int | str | None = None,
        wait_seconds: float = 0,
        max_tokens: int | None = None,
    ) -> Turns[Driver]:
        """Loop over this: a turn for `prompt` after the thread's history, then one for each unread thread.

        The agent is `working` meanwhile and `idle` after, however the loop is left. At the cap it waits up
        to `wait_seconds`, then raises `Throttled`. With the server away it warns, and gives the bare prompt.
        """
        return Turns(self, self._activity, prompt, thread, wait_seconds, max_tokens)

    def lease(
        self,
        *resources: str,
        ttl_seconds: float = 60,
        wait_seconds: float = 0,
        shared: bool = False,
        reason: str | None = None,
        owner: str | None = None,
        on_lost: Callable[[str], object] | None = None,
    ) -> Lease[Driver]:
        """Hold resources for a `with` block. Entering raises `LeaseRefused`, and leaving `LeaseLost`.

        Each block is an owner of its own, so that two threads or tasks of one agent keep each other out.
        """
        request = {
            "resources": resources,
            "ttl_seconds": ttl_seconds,
            "wait_seconds": wait_seconds,
            "mode": "shared" if shared else "exclusive",
            "reason": reason,
            "owner": owner or f"block-{secrets.token_hex(4)}",
        }
        return Lease(self, request, on_lost)


class Agent(_Agent[Blocking], Client):
    def close(self) -> None:
        self.driver.run(self._activity.close())
        super().close()

    @overload
    def meter(
        self,
        response: Iterator[T],
        *,
        provider: str | None = None,
        task_id: int | None = None,
        model: str | None = None,
    ) -> Iterator[T]: ...
    @overload
    def meter(
        self,
        response: T,
        *,
        provider: str | None = None,
        task_id: int | None = None,
        model: str | None = None,
    ) -> T: ...
    def meter(
        self,
        response: Any,
        *,
        provider: str | None = None,
        task_id: int | None = None,
        model: str | None = None,
    ) -> Any:
        """Book a model's response or a framework's result, and return it. A stream is booked at its end."""
        meter = Meter(provider, task_id, model)
        if isinstance(response, Iterator):
            return self._metered(response, meter)
        meter.see(response)
        self.driver.run(meter.book(self))
        return response

    def _metered(self, stream: Iterator[T], meter: Meter) -> Iterator[T]:
        finished = False
        try:
            for event in stream:
                meter.see(event)
                yield event
            finished = True
        finally:
            self.driver.run(meter.book(self, finished=finished))


class AsyncAgent(_Agent[Async], AsyncClient):
    async def aclose(self) -> None:
        await self.driver.run(self._activity.close())
        await super().aclose()

    @overload
    async def meter(
        self,
        response: AsyncIterator[T],
        *,
        provider: str | None = None,
        task_id: int | None = None,
        model: str | None = None,
    ) -> AsyncIterator[T]: ...
    @overload
    async def meter(
        self,
        response: T,
        *,
        provider: str | None = None,
        task_id: int | None = None,
        model: str | None = None,
    ) -> T: ...
    async def meter(
        self,
        response: Any,
        *,
        provider: str | None = None,
        task_id: int | None = None,
        model: str | None = None,
    ) -> Any:
        """Book a model's response or a framework's result, and return it. A stream is booked at its end."""
        meter = Meter(provider, task_id, model)
        if isinstance(response, AsyncIterator):
            return self._metered(response, meter)
        meter.see(response)
        await self.driver.run(meter.book(self))
        return response

    async def _metered(self, stream: AsyncIterator[T], meter: Meter) -> AsyncIterator[T]:
        finished = False
        try:
            async for event in stream:
                meter.see(event)
                yield event
            finished = True
        finally:
            await self.driver.run(meter.book(self, finished=finished))
