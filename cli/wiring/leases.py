from towline.cli.server import Server
from towline.core.leases.queue import abandon_all


async def install(server: Server) -> None:
    # With no other server on the database, every waiter's connection died with the last one.
    if server.store.database.in_process:
        await server.store.write(abandon_all)
