from towline.adapters.mcp.endpoint import Endpoint
from towline.cli.server import Server


async def install(server: Server) -> None:
    endpoint = Endpoint(server.dispatcher)
    server.app.router.add_route("*", "/mcp", endpoint.handle)
    server.parts.push_async_callback(endpoint.aclose)
