from towline.adapters.otlp.routes import routes
from towline.cli.server import Server


async def install(server: Server) -> None:
    server.app.add_routes(routes(server.dispatcher))
