import asyncio

from towline.cli.server import Server
from towline.core.query import contract, timetable
from towline.core.query.config import QueryConfig


async def install(server: Server) -> None:
    contract.require(server.store.config[QueryConfig].query.contract_hash)
    task = asyncio.create_task(timetable.keep(server.dispatcher))
    server.parts.push_async_callback(asyncio.wait, [task])
    server.parts.callback(task.cancel)
