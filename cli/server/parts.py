"""The parts of a server. Each adds its routes, or starts its background work."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from towline.adapters import scheduler
from towline.adapters.dashboard.routes import Dashboard
from towline.adapters.http import api
from towline.adapters.mcp.endpoint import Endpoint
from towline.adapters.metrics import Metrics
from towline.adapters.otlp import routes as otlp
from towline.cli.server import client_wheel
from towline.core.base.caller import Caller
from towline.core.base.settings import Settings
from towline.core.conversation.threads.channels import set_team_channel
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.gateway.config import GatewayConfig
from towline.core.leases.queue import abandon_all
from towline.core.ledger.spend import price_updates
from towline.core.overview import rollups
from towline.core.query.config import QueryConfig
from towline.core.query.planning import contract
from towline.core.query.service import schedule_runner
from towline.core.store.store import Store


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

    def run_in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.parts.push_async_callback(asyncio.wait, [task])
        self.parts.callback(task.cancel)


async def add_parts(server: Server) -> None:
    store, dispatcher = server.store, server.dispatcher
    contract.require(store.config[QueryConfig].query.contract_hash)
    if store.database.in_process:
        # With no other server on the database, every waiter's connection died with the last one.
        await store.write(abandon_all)

    server.app.add_routes(api.routes(dispatcher))
    server.app.add_routes(otlp.routes(dispatcher))
    server.app.router.add_get("/metrics", Metrics(dispatcher).serve)
    client_wheel.add_to(server.app)
    _add_dashboard(server)
    _add_mcp(server)
    await _add_gateway(server)

    server.parts.enter_context(scheduler.running(store))
    await price_updates.load_stored(store)
    server.run_in_background(price_updates.keep_fresh(store))
    server.run_in_background(rollups.keep_up(store))
    server.run_in_background(schedule_runner.run_schedules(dispatcher))
    await _add_slack(server)


def _add_dashboard(server: Server) -> None:
    async def ask_slack(user: str) -> Caller | None:
        if server.settings.slack_bot_token is None:
            return None
        # Slack's libraries are loaded only by a server that has its settings.
        from towline.bot.context import BOT

        return await server.app[BOT].caller_for(user, fresh=False)

    https = server.public_url.startswith("https:")
    server.app.add_routes(Dashboard(server.dispatcher, server.admin_token, ask_slack, https=https).routes())


def _add_mcp(server: Server) -> None:
    endpoint = Endpoint(server.dispatcher)
    server.app.router.add_route("*", "/mcp", endpoint.handle)
    server.parts.push_async_callback(endpoint.aclose)


async def _add_gateway(server: Server) -> None:
    if server.store.config[GatewayConfig].gateway:
        from towline.adapters.gateway import relay

        serving = relay.running(server.dispatcher, server.settings.data_dir)
        gateway = await server.parts.enter_async_context(serving)
        server.app.router.add_route("*", "/gateway/{provider}{path:.*}", gateway.handle)


async def _add_slack(server: Server) -> None:
    """Slack's libraries are slow to import, so a server without Slack leaves them alone."""
    settings = server.settings
    if channel := settings.channel:
        await server.store.write(lambda tx: set_team_channel(tx, channel))

    async def slack_api(request: web.Request) -> web.Response:
        from towline.bot import slack_proxy

        return await slack_proxy.handle(server.dispatcher, request)

    server.app.add_routes(
        [web.get("/slack/api/{method}", slack_api), web.post("/slack/api/{method}", slack_api)]
    )
    if settings.slack_bot_token:
        from towline.bot import app

        await server.parts.enter_async_context(
            app.running(settings, server.dispatcher, server.app, server.public_url)
        )
