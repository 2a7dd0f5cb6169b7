from towline.adapters.metrics import Metrics
from towline.cli.server import Server


async def install(server: Server) -> None:
    server.app.router.add_get("/metrics", Metrics(server.dispatcher).serve)
