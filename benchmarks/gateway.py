"""Streams from a mock provider: directly, and through Towline, LiteLLM's pass-through and Portkey."""

import asyncio
import json
import secrets
import sys
from contextlib import AsyncExitStack
from dataclasses import replace

from aiohttp import web

from benchmarks import servers
from benchmarks.measure import Figure, Row, Step, in_turn, load, p99
from benchmarks.servers import Server
from tests.gateway.provider import INPUT_TOKENS, OUTPUT_TOKENS, as_sse, messages
from towline.adapters.http.connections import raise_file_limit

PROMPT_BYTES, CHUNKS, CLIENTS, OPEN_STREAMS = 200_000, 200, 16, 1_000
ROUNDS, ROUND_SECONDS = 3, 0.7
PACE_SECONDS = 1
"""An open stream sends a chunk this often."""
MODEL, KEY = "claude-sonnet-4-5", "sk-made-up-for-the-benchmark"

_LINE = 'def greet(name):\n    return f"Hello, {name}"  # a line of a file that the agent has read\n'
_ASKED = {"model": MODEL, "max_tokens": 1_024, "stream": True}
_HEADERS = {"Content-Type": "application/json", "anthropic-version": "2023-06-01"}


def _body(size: int) -> bytes:
    prompt = _LINE * (size // len(json.dumps(_LINE)))
    return json.dumps(_ASKED | {"messages": [{"role": "user", "content": prompt}]}).encode()


class _Caller:
    """Asks for a stream, and checks that all of it came."""

    def __init__(self, server: Server, path: str, headers: dict[str, str]) -> None:
        self._http, self._url, self._headers = server.http, server.url + path, _HEADERS | headers
        self._body, self.calls = _body(PROMPT_BYTES), 0

    async def __call__(self) -> None:
        async with self._http.post(self._url, data=self._body, headers=self._headers) as response:
            answer = await response.read()
        assert answer.count(b"text_delta") == CHUNKS and b"message_stop" in answer, answer[:500]
        self.calls += 1


async def _towline(stack: AsyncExitStack, provider: Server) -> tuple[Server, Server]:
    config = f'[gateway.anthropic]\nurl = "{provider.url}"\nkey_env = "PROVIDER_KEY"\n'
    admin = await stack.enter_async_context(servers.towline(config, {"PROVIDER_KEY": KEY}))
    await admin.call("budgets.set", limit_usd="1000000")
    [agent] = await admin.agents(1)
    return admin, agent


async def beside_peers() -> list[Row]:
    """Only Towline checks a budget and books each response. The peers run with no database."""
    async with AsyncExitStack() as stack:
        provider = await stack.enter_async_context(servers.mock_provider())
        admin, agent = await _towline(stack, provider)
        litellm = await stack.enter_async_context(servers.litellm(provider.url, KEY))
        portkey = await stack.enter_async_context(servers.portkey())
        route = {"x-portkey-provider": "anthropic", "x-portkey-custom-host": f"{provider.url}/v1"}
        callers = {
            "direct": _Caller(provider, "/v1/messages", {}),
            "Towline": _Caller(agent, "/gateway/anthropic/v1/messages", dict(agent.headers)),
            "LiteLLM": _Caller(litellm, "/anthropic/v1/messages", {"Authorization": f"Bearer {KEY}"}),
            "Portkey": _Caller(portkey, "/v1/messages", route | {"x-api-key": KEY}),
        }
        alone = await in_turn({name: [one] for name, one in callers.items()}, ROUND_SECONDS, ROUNDS)
        crowds: dict[str, list[Step]] = {name: [callers[name]] * CLIENTS for name in list(callers)[1:]}
        together = await in_turn(crowds, ROUND_SECONDS, ROUNDS)
        booked, calls = await admin.call("spend.report"), callers["Towline"].calls
    assert (booked["input_tokens"], booked["output_tokens"]) == (calls * INPUT_TOKENS, calls * OUTPUT_TOKENS)
    direct = alone.pop("direct").median.median
    ours, *peers = (Figure(n, "ms", [ms - direct for ms in one.median.values]) for n, one in alone.items())
    our_rate, *rates = (one.rate for one in together.values())
    return [
        Row("Delay that the gateway adds to a stream", ours, min(peers, key=lambda one: one.median), 0.25),
        Row(
            f"Streams through the gateway, {CLIENTS} clients", our_rate, max(rates, key=lambda r: r.median), 3
        ),
    ]


async def leases_beside_streams() -> list[Row]:
    raise_file_limit()
    idle, busy = Figure("with none", "ms"), Figure("Towline", "ms")
    async with AsyncExitStack() as stack:
        provider = await stack.enter_async_context(servers.mock_provider())
        _, agent = await _towline(stack, provider)

        async def lease() -> None:
            await agent.call("leases.acquire", resource="bench")
            await agent.call("leases.release", resource="bench")

        async def time_leases(figure: Figure) -> None:
            await load([lease], ROUND_SECONDS / 2)
            for _ in range(ROUNDS):
                figure.values.append(p99((await load([lease], 2 * PACE_SECONDS))[1]))

        await time_leases(idle)
        streaming = replace(agent, headers={**agent.headers, **_HEADERS, "x-paced": "1"})
        url, body = f"{agent.url}/gateway/anthropic/v1/messages", _body(1_000)
        for _ in range(OPEN_STREAMS):
            opened = await stack.enter_async_context(
                agent.http.post(url, data=body, headers=streaming.headers)
            )
            assert opened.status == 200
        await time_leases(busy)
    return [Row(f"A lease cycle beside {OPEN_STREAMS:,} open streams, p99", busy, idle, 3)]


def _serve_as_provider(port: int) -> None:
    first, *rest = map(as_sse, messages("RESPONSE", MODEL, ["word "] * CHUNKS, {})[0])

    async def answer(request: web.Request) -> web.StreamResponse:
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(first.replace(b"RESPONSE", secrets.token_hex(12).encode()))
        for piece in rest:
            if "x-paced" in request.headers:
                await asyncio.sleep(PACE_SECONDS)
            await response.write(piece)
        return response

    async def alive(request: web.Request) -> web.Response:
        return web.Response()

    app = web.Application()
    app.add_routes([web.post("/v1/messages", answer), web.get("/", alive)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, handler_cancellation=True)


if __name__ == "__main__":
    _serve_as_provider(int(sys.argv[1]))
