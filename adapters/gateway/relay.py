"""`/gateway/<provider>/...`: checks a request, passes it on, and passes the answer back as it comes."""

import asyncio
import re
import resource
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web

from towline.adapters.gateway.accounts import Accounts
from towline.adapters.gateway.bodies import Body, Memory
from towline.adapters.gateway.exchange import Exchange
from towline.adapters.gateway.formats import FORMATS, OPENAI, starts_no_work
from towline.adapters.gateway.upstreams import Credentials, Upstream, credentials_of
from towline.adapters.http.connections import note_token
from towline.adapters.http.responses import failure
from towline.core.base.caller import Caller
from towline.core.base.errors import Invalid, NotFound, TowlineError, Unauthenticated, Unavailable
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.gateway.config import BUILT_IN, GatewayConfig
from towline.core.gateway.settling import Sender, Settlement
from towline.core.gateway.unmetered import announce_unmetered
from towline.core.identity.authenticate import confirm
from towline.core.identity.presence import Presence
from towline.core.ledger.scopes import NO_TOKEN, Party
from towline.core.ledger.spend.catalog import load_bundled
from towline.core.store.backlog import Quota, quota_key

MAX_OPEN = 4_096
CONNECT_SECONDS = 30
BACKLOG_FOLDER = "gateway-backlog"

_SESSION_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


@asynccontextmanager
async def running(dispatcher: Dispatcher, data_dir: Path) -> AsyncIterator["Gateway"]:
    providers = dispatcher.store.config[GatewayConfig].gateway
    upstreams = {name: Upstream(name, provider) for name, provider in providers.items()}
    await load_bundled()
    http = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
    )
    async with http, aclosing(Accounts(dispatcher.store, data_dir / BACKLOG_FOLDER)) as accounts:
        upkeep = asyncio.create_task(accounts.keep_up())
        try:
            yield Gateway(dispatcher, upstreams, http, accounts)
        finally:
            upkeep.cancel()
            await asyncio.wait([upkeep])


class Gateway:
    def __init__(
        self,
        dispatcher: Dispatcher,
        upstreams: dict[str, Upstream],
        http: aiohttp.ClientSession,
        accounts: Accounts,
    ) -> None:
        self._dispatcher, self._upstreams, self._http, self._accounts = dispatcher, upstreams, http, accounts
        self._memory, self._presence = Memory(), Presence(dispatcher.store)
        # Each request takes two files, and the rest of the server keeps half of them all.
        self._open = Quota(min(MAX_OPEN, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4))

    async def handle(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["provider"]
        if (upstream := self._upstreams.get(name)) is None:
            spoken = FORMATS[BUILT_IN[name][0]] if name in BUILT_IN else OPENAI
            return spoken.error(404, "The server's config has no [gateway] section for that provider.")
        try:
            credentials = credentials_of(request)
            caller = await self._dispatcher.authenticate(
                credentials.token, request.headers.get("Towline-Agent")
            )
            note_token(request)
            if request.method == "GET" and not request.match_info["path"]:
                await self._dispatcher.store.read(confirm, caller)
                return web.json_response({"format": upstream.format_name, "has_key": bool(upstream.key)})
            if "Upgrade" in request.headers and request.method == "GET":
                # At this status Codex gives up its WebSocket at once.
                return upstream.format.error(426, "The gateway has no WebSockets. Use POST.")
            if not self._open.has_room(key := quota_key(caller)):
                raise Unavailable(f"The gateway's limit is {self._open.limit} open requests. Try again.")
            self._open.take(key)
            try:
                with self._memory.body() as body:
                    return await self._serve(request, upstream, credentials, caller, body)
            finally:
                self._open.give_back(key)
        except Unauthenticated as error:
            hint = "If you send a key of your own, the Towline token goes in the header Towline-Token."
            return upstream.format.error(401, f"{error.message} {hint}")
        except TowlineError as error:
            return upstream.format.error(failure(error).status, error.message)

    async def _serve(
        self, request: web.Request, upstream: Upstream, credentials: Credentials, caller: Caller, body: Body
    ) -> web.StreamResponse:
        spoken, path = upstream.format, upstream.path_of(request)
        meter, is_free = spoken.meter_for(request.method, path), spoken.is_free(request.method, path)
        # At the cap, a client must still be able to fetch the batch that it has paid for, or to cancel it.
        is_free |= credentials.has_own_key and starts_no_work(request.method, path)
        if not (meter or is_free or credentials.has_own_key):
            raise NotFound("The gateway serves only the routes that it meters, and those that are free.")
        await body.receive(request, spoken.max_body_bytes)
        exchange = Exchange(self._http, request, upstream, credentials, path, body)
        settlement = self._blank_settlement(request, upstream, credentials, caller)
        if is_free:
            await self._dispatcher.store.read(confirm, caller)
            return await exchange.run()
        if meter is None:
            verdict = await self._accounts.check(caller, settlement)
            if verdict.refusal:
                return spoken.refusal(verdict.refusal, verdict.resumes_at)
            try:
                return await exchange.run()
            finally:
                if exchange.may_cost:
                    tell = partial(announce_unmetered, provider=upstream.name, path=path)
                    self._dispatcher.store.write_soon(tell, caller)

        asked, bounds = exchange.prepare(meter, settlement)
        if asked.background and not credentials.has_own_key:
            raise Invalid("A response in the background cannot be metered. Leave out `background`.")
        try:
            verdict = await self._accounts.admit(caller, settlement, bounds)
            if verdict.refusal:
                return spoken.refusal(verdict.refusal, verdict.resumes_at)
            if identity := verdict.identity:
                settlement.sender.party = settlement.sender.party._replace(identity=identity)
                self._presence.note(replace(caller, id=identity, identity=identity))
            return await exchange.run()
        finally:
            # This comes before the answer's end reaches the client, and so before any hook's report of it.
            self._accounts.settle(exchange.settled(settlement))

    def _blank_settlement(
        self, request: web.Request, upstream: Upstream, credentials: Credentials, caller: Caller
    ) -> Settlement:
        headers, name = request.headers, secrets.token_hex(16)
        session = headers.get("x-claude-code-session-id") or headers.get("session-id") or ""
        token_id = NO_TOKEN if caller.token_id is None else caller.token_id
        # The server's key costs real money, whatever plan the token's owner has.
        notional = caller.flat_rate and (credentials.has_own_key or not upstream.key)
        sender = Sender(
            party=Party(token_id, caller.name, caller.identity, caller.owner, notional=notional),
            session=session if _SESSION_ID.fullmatch(session) else None,
            is_claude_code="x-claude-code-session-id" in headers,
            is_gemini_cli=headers.get("User-Agent", "").startswith("GeminiCLI"),
        )
        return Settlement(
            reservation=name,
            sender=sender,
            provider=upstream.seller,
            model="unknown",
            at=self._dispatcher.store.estimate_now(),
            ids=[f"gateway:{name}"],
            estimate=None,
        )
