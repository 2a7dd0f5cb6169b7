from towline.adapters import scheduler
from towline.adapters.http import api
from towline.cli.server import Server


async def install(server: Server) -> None:
    server.app.add_routes(api.routes(server.dispatcher))
    server.parts.enter_context(scheduler.running(server.store))
