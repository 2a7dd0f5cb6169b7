"""`POST /v1/<operation>`, the OpenAPI document and the health checks."""

import asyncio
from functools import cache

from aiohttp import web
from pydantic_core import to_json

from towline.adapters.http.openapi import document
from towline.adapters.http.responses import caller_of, json_bytes
from towline.core.app import registry
from towline.core.base.models import Ok
from towline.core.dispatch.dispatcher import Dispatcher


def routes(dispatcher: Dispatcher) -> list[web.RouteDef]:
    ok = to_json(Ok())
    openapi_json = cache(lambda: to_json(document()))
    probe: asyncio.Future[int] | None = None

    async def call(request: web.Request) -> web.Response:
        caller = await caller_of(dispatcher, request)
        operation = registry.find(request.match_info["operation"])
        key = request.headers.get("Idempotency-Key")
        return json_bytes(await dispatcher.call_json(operation, caller, await request.read(), key))

    async def openapi(request: web.Request) -> web.Response:
        return json_bytes(openapi_json())

    async def alive(request: web.Request) -> web.Response:
        return json_bytes(ok)

    async def ready(request: web.Request) -> web.Response:
        """This needs no token, so probes that overlap share one write and cannot fill the writer's queue."""
        nonlocal probe
        if probe is None or probe.done():
            probe = dispatcher.store.write(lambda tx: tx.serial())
        await asyncio.shield(probe)
        return json_bytes(ok)

    return [
        web.post("/v1/{operation}", call),
        web.get("/openapi.json", openapi),
        web.get("/healthz", alive),
        web.get("/readyz", ready),
    ]
