"""`/mcp`: hands each request to the MCP library's ASGI side. Nothing is kept between requests."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import MutableMapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from aiohttp import web

from towline.adapters.http.responses import caller_of
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.identity.authenticate import confirm

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

SESSION_HEADER = "Mcp-Session-Id"


def _is_handshake(body: bytes) -> bool:
    with suppress(ValueError, AttributeError, RecursionError):
        return bool(json.loads(body).get("method") == "initialize")
    return False


class Endpoint:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._task: asyncio.Task[None] | None = None
        self._manager: asyncio.Future[StreamableHTTPSessionManager] = asyncio.Future()

    async def handle(self, request: web.Request) -> web.Response:
        caller = await caller_of(self._dispatcher, request)
        await self._dispatcher.store.read(confirm, caller)
        session = request.headers.get(SESSION_HEADER, "")
        headers = {name.lower(): value for name, value in request.raw_headers}
        if request.headers.get("Mcp-Method") == "server/discover" and not (session or caller.identity):
            # The newest protocol has no sessions, so clients with one token would share their leases.
            # Without its version the probe fails, and the client falls back to a handshake.
            headers.pop(b"mcp-protocol-version", None)
        scope = {
            "type": "http",
            "method": request.method,
            "path": request.path,
            "query_string": b"",
            "headers": list(headers.items()),
            "caller": caller,
            "session": hashlib.sha256(session.encode(errors="replace")).hexdigest(),
            "is_nameless": not (session or caller.identity),
        }
        body = await request.read()
        incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        response, chunks = web.Response(), []

        async def send(message: MutableMapping[str, Any]) -> None:
            if message["type"] == "http.response.start":
                response.set_status(message["status"])
                response.headers.extend((name.decode(), value.decode()) for name, value in message["headers"])
            else:
                chunks.append(message.get("body", b""))

        self._task = self._task or asyncio.create_task(self._serve())
        await (await asyncio.shield(self._manager)).handle_request(scope, incoming.get, send)
        response.body = b"".join(chunks)
        if not session and _is_handshake(body):
            # The client repeats this name, which tells it apart from others with its token.
            response.headers[SESSION_HEADER] = secrets.token_hex(16)
        return response

    async def aclose(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _serve(self) -> None:
        try:
            # The library takes over a second to import, which neither start-up nor the loop should pay.
            tools = await asyncio.to_thread(import_module, "towline.adapters.mcp.tools")
            server = await asyncio.to_thread(tools.build, self._dispatcher)
        except Exception as error:
            self._manager.set_exception(error)
            return
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with manager.run():
            self._manager.set_result(manager)
            await asyncio.Future()
