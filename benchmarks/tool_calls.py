"""Tool calls a second on one server, beside the last release."""

from benchmarks import servers, sessions
from benchmarks.measure import Row, in_turn


async def beside_the_release() -> list[Row]:
    async with servers.towline() as towline, servers.towline(released=True) as released:
        both = {"Towline": towline, servers.RELEASED: released}
        clients = {}
        for name, server in both.items():
            await server.call("budgets.set", limit_usd="1000000")
            clients[name] = [session.tool_call for session in await sessions.started(server, 16)]
        cpu = {name: server.cpu_seconds for name, server in both.items()}
        ours, theirs = (await in_turn(clients, cpu_seconds=cpu)).values()
    return [
        Row("Tool calls, 16 clients", ours.rate, theirs.rate, 2),
        Row("Tool calls, 16 clients, p99", ours.p99, theirs.p99),
        Row("Tool calls, 16 clients, the server's CPU", ours.cpu, theirs.cpu),
    ]
