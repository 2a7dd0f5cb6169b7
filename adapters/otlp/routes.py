"""`POST /otlp/v1/logs` and `POST /otlp/v1/traces`."""

import asyncio
import re
from importlib import import_module

from aiohttp import web
from pydantic import ValidationError

from towline.adapters.http import body
from towline.adapters.http.responses import caller_of, failure
from towline.core.base.errors import Invalid, describe
from towline.core.base.models import MAX_LIST_ITEMS
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.identity.authenticate import confirm
from towline.core.ledger.spend.calls import SpendRecord
from towline.core.ledger.spend.record import SpendBatch, record_batch

JSON, PROTOBUF = "application/json", "application/x-protobuf"
SESSION_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
MAX_JSON_VALUES = 400_000
"""OTLP's JSON spends four values on one attribute."""


def routes(dispatcher: Dispatcher) -> list[web.RouteDef]:
    # A parsed export can be many times its size, so only one is in memory at a time.
    parsing = asyncio.Lock()

    async def export(request: web.Request) -> web.Response:
        caller = await caller_of(dispatcher, request)
        await dispatcher.store.read(confirm, caller)
        if request.content_type not in (JSON, PROTOBUF):
            return failure(Invalid(f"Send OTLP as {PROTOBUF} or {JSON}."), 415)
        signal, as_json = request.match_info["signal"], request.content_type == JSON
        # Protobuf is slow to load, and most servers never need it.
        signals = await asyncio.to_thread(import_module, "towline.adapters.otlp.signals")
        records, sessions, problems = [], [], []
        async with parsing:
            sent = await request.read()
            sent = body.inflate(sent) if body.is_compressed(request) else sent
            if as_json:
                body.limit_values(sent, JSON, MAX_JSON_VALUES)
            usage = await asyncio.to_thread(signals.read, signal, sent, as_json=as_json)
        for found in usage:
            session = found.pop("session", None)
            try:
                records.append(SpendRecord.model_validate(found))
                sessions.append(
                    session if isinstance(session, str) and SESSION_ID.fullmatch(session) else None
                )
            except ValidationError as error:
                problems.append(describe(error))
        for start in range(0, len(records), MAX_LIST_ITEMS):
            part = slice(start, start + MAX_LIST_ITEMS)
            batch = SpendBatch(records=records[part], whole_sessions=list(set(filter(None, sessions[part]))))
            booked = await dispatcher.call(record_batch, caller, batch)
            problems += (f"{refused.id}: {refused.message}" for refused in booked.refused)
        return web.Response(
            body=signals.answer(signal, problems, as_json=as_json), content_type=request.content_type
        )

    return [web.post("/otlp/v1/{signal:logs|traces}", export)]
