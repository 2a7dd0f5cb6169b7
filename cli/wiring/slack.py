from aiohttp import web

from towline.cli.server import Server
from towline.core.threads.channels import set_team_channel


async def install(server: Server) -> None:
    """Slack's libraries are slow to import, so a server without Slack leaves them alone."""
    settings = server.settings
    if channel := settings.channel:
        await server.store.write(lambda tx: set_team_channel(tx, channel))

    async def slack_api(request: web.Request) -> web.Response:
        from towline.bot import gateway

        return await gateway.handle(server.dispatcher, request)

    server.app.add_routes(
        [web.get("/slack/api/{method}", slack_api), web.post("/slack/api/{method}", slack_api)]
    )
    if settings.slack_bot_token:
        from towline.bot import app

        await server.parts.enter_async_context(
            app.running(settings, server.dispatcher, server.app, server.public_url)
        )
