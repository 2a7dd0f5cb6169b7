"""Starts and stops a server."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web

from towline.adapters.http.body import MAX_BODY_BYTES
from towline.adapters.http.connections import Connection, Connections
from towline.adapters.http.guard import guard
from towline.cli.server.parts import Server, add_parts
from towline.core.app import open_store
from towline.core.base.clock import Clock
from towline.core.base.config import Config
from towline.core.base.errors import CannotStart
from towline.core.base.settings import Settings, checked_secret
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.store import database
from towline.sdk.home import ADMIN_TOKEN_FILE, write_private

DRAIN_SECONDS = 5


@asynccontextmanager
async def running(settings: Settings, config: Config, clock: Clock | None = None) -> AsyncIterator[Server]:
    """Serve for the length of the block, then drain."""
    async with AsyncExitStack() as parts:
        try:
            store = await parts.enter_async_context(open_store(database.choose(settings), config, clock))
            admin_token = _admin_token(settings)
        except OSError as error:
            raise CannotStart(f"Cannot use the data folder {settings.data_dir}: {error.strerror}.") from None
        listener = parts.enter_context(_listen(settings))
        connections = Connections()
        dispatcher = Dispatcher(store, admin_token, connections.room_for_waiters)
        app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[guard(settings)])
        server = Server(settings, dispatcher, app, _local_url(listener), admin_token, parts)
        await add_parts(server)
        # Cancelling a handler is how a waiter that hangs up leaves its queue.
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=DRAIN_SECONDS)
        await runner.setup()
        parts.push_async_callback(runner.cleanup)
        parts.callback(dispatcher.stop_waiting)
        parts.callback(store.hurry)
        assert runner.server
        connect = partial(Connection, runner.server, connections)
        accepting = await asyncio.get_running_loop().create_server(connect, sock=listener, backlog=1024)
        parts.callback(accepting.close)
        yield server


def _admin_token(settings: Settings) -> str:
    if settings.admin_token:
        return settings.admin_token.get_secret_value()
    path: Path = settings.data_dir / ADMIN_TOKEN_FILE
    if not path.exists():
        write_private(path, f"tow_{secrets.token_urlsafe(32)}\n")
    try:
        return checked_secret(path.read_text(encoding="utf-8-sig"))
    except ValueError:
        raise CannotStart(f"{path} holds no token. Delete it, and the next start makes a new one.") from None


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CannotStart(
            f"Cannot listen on {settings.host}:{settings.port}: {cause}. Choose another --host or --port."
        ) from None


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
