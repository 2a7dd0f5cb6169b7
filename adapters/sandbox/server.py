"""The sandbox as a server on loopback, and the controls for making it misbehave."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from towline.adapters.sandbox.api import Api, Call, hang_up
from towline.adapters.sandbox.app import App
from towline.adapters.sandbox.faults import CallFault, EventFault, Fault
from towline.adapters.sandbox.page import Page
from towline.adapters.sandbox.people import People
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import TEAM_CHANNEL, Json

MAX_UPLOAD_BYTES = 64 * 1024 * 1024


class Sandbox(People):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.url = state.url
        self.api_url = f"{state.url}/api/"
        self.app = state.app
        self.delivery = state.delivery
        self.refusals = state.refusals
        self.api = Api(state)
        self.is_down = False

    @classmethod
    @asynccontextmanager
    async def running(
        cls,
        manifest: Json | None = None,
        scopes: Iterable[str] | None = None,
        speed: float = 1,
        port: int = 0,
    ) -> AsyncIterator["Sandbox"]:
        """Serve for the length of the block. `speed` multiplies rate limits and shortens waits to retry."""
        with socket.create_server(("127.0.0.1", port)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            sandbox = cls(State(url, App.install(manifest, scopes), speed))
            runner = web.AppRunner(
                sandbox._web_app(), access_log=None, handler_cancellation=True, shutdown_timeout=0.1
            )
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                yield sandbox
            finally:
                sandbox.is_down = True
                await sandbox.delivery.aclose()
                await runner.cleanup()

    def settings(self, transport: str = "socket") -> dict[str, str]:
        """The fields of `Settings` for a server that uses this sandbox, by `socket` or by `http`."""
        secret = (
            {"slack_app_token": self.app.app_token}
            if transport == "socket"
            else {"slack_signing_secret": self.app.signing_secret}
        )
        common = {"slack_bot_token": self.app.bot_token, "slack_api_url": self.api_url}
        return common | secret | {"channel": TEAM_CHANNEL}

    def send_to(self, server_url: str | None) -> None:
        """Send events as signed requests to a Towline server, or with None by Socket Mode."""
        self.delivery.request_url = server_url and f"{server_url}/slack/events"

    async def connected(self, count: int = 1, seconds: float = 30) -> None:
        """Wait until the app has that many Socket Mode connections."""
        async with asyncio.timeout(seconds):
            while len(self.delivery.sockets) < count:
                await asyncio.sleep(0.01)

    def calls(self, method: str | None = None) -> list[Call]:
        return [call for call in self.api.calls if method in (None, call.method)]

    def fail(
        self,
        method: str,
        kind: CallFault,
        times: float = 1,
        seconds: float = 1,
        error: str = "internal_error",
    ) -> None:
        """Spoil the next calls of a method, or of `*`.

        Without taking effect: `rate_limited` (for `seconds`), `server_error`, `error` (with that code) and
        `reset`. Taking effect: `slow` answers after `seconds`, `drop` never answers, and `late` hangs up and
        takes effect at `land_late`.
        """
        self.api.faults.append(Fault(method, kind, times, seconds, error))

    def fail_events(self, kind: EventFault, times: float = 1, event_type: str = "*") -> None:
        """Make the next events `lost`, `doubled`, or `held` until `release_events`."""
        self.delivery.faults.append(Fault(event_type, kind, times))

    def land_late(self) -> None:
        while self.api.late:
            self.api.run(self.api.late.pop(0))

    async def release_events(self, *, reverse: bool = False) -> None:
        held, self.delivery.held = self.delivery.held, []
        for payload in reversed(held) if reverse else held:
            await self.replay(payload)

    async def replay(self, payload: Json) -> None:
        """Deliver a whole `event_callback` as it is, such as a recorded one."""
        self.delivery.deliver(payload)
        await self.delivery.settle()

    async def disconnect(self, *, warn: bool = True) -> None:
        await self.delivery.disconnect(warn=warn)

    async def go_down(self) -> None:
        """Hang up on every connection and request, and lose every event, until `heal`."""
        self.is_down = True
        self.fail_events("lost", float("inf"))
        await self.disconnect(warn=False)

    def heal(self) -> None:
        self.is_down = False
        self.api.faults.clear()
        self.delivery.faults.clear()

    def _web_app(self) -> web.Application:
        @web.middleware
        async def outage(request: web.Request, handler: Handler) -> web.StreamResponse:
            return hang_up(request) if self.is_down else await handler(request)

        app = web.Application(middlewares=[outage], client_max_size=MAX_UPLOAD_BYTES)
        app.add_routes(
            [
                web.route("*", "/api/{method}", self.api.handle),
                web.post("/upload/{file}", self.api.upload),
                web.get("/files-pri/{file}", self.api.download),
                web.post("/respond/{id}", self.interactions.respond),
                web.get("/link", self.delivery.accept),
                *Page(self).routes(),
            ]
        )
        return app
