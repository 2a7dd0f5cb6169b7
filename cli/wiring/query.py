from towline.cli.server import Server
from towline.core.query import contract
from towline.core.query.config import QueryConfig


async def install(server: Server) -> None:
    contract.require(server.store.config[QueryConfig].query.contract_hash)
