"""Wires a server together. Each module of `cli.wiring` adds one part to it."""

import os
import pkgutil
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from aiohttp import web

from towline.adapters.http.body import MAX_BODY_BYTES
from towline.adapters.http.guard import guard
from towline.cli import wiring
from towline.core import registry
from towline.core.clock import Clock
from towline.core.config import Config
from towline.core.dispatcher import Dispatcher
from towline.core.errors import CannotStart
from towline.core.settings import Settings, checked_secret
from towline.core.store import database
from towline.core.store.store import Store
from towline.sdk.home import ADMIN_TOKEN_FILE, write_private

DRAIN_SECONDS = 5


@dataclass(frozen=True)
class Server:
    settings: Settings
    dispatcher: Dispatcher
    app: web.Application
    url: str
    """Where this machine reaches it."""
    admin_token: str
    parts: AsyncExitStack
    """What a part enters here is closed after the last request and before the database."""

    @property
    def store(self) -> Store:
        return self.dispatcher.store

    @property
    def public_url(self) -> str:
        return (self.settings.public_url or self.url).rstrip("/")


@asynccontextmanager
async def running(settings: Settings, config: Config, clock: Clock | None = None) -> AsyncIterator[Server]:
    """Serve for the length of the block, then drain."""
    registry.operations()
    async with AsyncExitStack() as parts:
        try:
            store = await parts.enter_async_context(Store.open(database.choose(settings), config, clock))
            admin_token = _admin_token(settings)
        except OSError as error:
            raise CannotStart(f"Cannot use the data folder {settings.data_dir}: {error.strerror}.") from None
        listener = parts.enter_context(_listen(settings))
        dispatcher = Dispatcher(store, admin_token)
        parts.push_async_callback(dispatcher.aclose)
        app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[guard(settings)])
        server = Server(settings, dispatcher, app, _local_url(listener), admin_token, parts)
        for module in pkgutil.iter_modules(wiring.__path__):
            await import_module(f"{wiring.__name__}.{module.name}").install(server)
        # Cancelling a handler is how a waiter that hangs up leaves its queue.
        runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            shutdown_timeout=DRAIN_SECONDS,
        )
        await runner.setup()
        parts.push_async_callback(runner.cleanup)
        parts.callback(dispatcher.stop_waiting)
        parts.callback(store.hurry)
        await web.SockSite(runner, listener, backlog=1024).start()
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
