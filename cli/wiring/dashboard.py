import asyncio

from towline.adapters.dashboard.routes import Dashboard
from towline.cli.server import Server
from towline.core.caller import Caller
from towline.core.overview import rollups


async def install(server: Server) -> None:
    async def ask_slack(user: str) -> Caller | None:
        if server.settings.slack_bot_token is None:
            return None
        # Slack's libraries are loaded only by a server that has its settings.
        from towline.bot.context import BOT

        return await server.app[BOT].caller_for(user, fresh=False)

    https = server.public_url.startswith("https:")
    server.app.add_routes(Dashboard(server.dispatcher, server.admin_token, ask_slack, https=https).routes())
    adding_up = asyncio.create_task(rollups.keep_up(server.store))
    server.parts.push_async_callback(asyncio.wait, [adding_up])
    server.parts.callback(adding_up.cancel)
