"""Signing in, and calling operations as the person that a cookie stands for."""

from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json

from towline.adapters.dashboard import questions
from towline.adapters.dashboard.assets import HEADERS, PAGE_HEADER, STATIC, asset_routes
from towline.adapters.dashboard.names import WhichNames, find_names
from towline.adapters.dashboard.typed import Typed, read_typed
from towline.adapters.http.responses import json_bytes
from towline.core.app import registry
from towline.core.base.caller import PEOPLE, Caller
from towline.core.base.clock import SECOND, to_datetime
from towline.core.base.errors import Conflict, Forbidden, Invalid, Unauthenticated, describe
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.identity import sessions
from towline.core.identity.authenticate import digest_of
from towline.core.ledger.config import LedgerConfig
from towline.core.query.language.export import csv_lines
from towline.core.query.language.spec import ListSources
from towline.core.query.service.people import AskSlack

COOKIE = "towline_session"
PATH = "/dashboard/"
OUTLASTS_A_SESSION = ("tokens.", "dashboard.")
"""A session may not make a secret that would outlive it."""
SHOWN_HEADER = "Towline-Shown-As"
"""Whose name the tab shows. A browser's tabs share one cookie, which a sign-in in any of them replaces."""


class SignIn(BaseModel):
    code: str = Field(max_length=200)


class Rows(BaseModel):
    rows: list[list[str | bool | int | float | None]]


class Dashboard:
    def __init__(self, dispatcher: Dispatcher, admin_token: str, ask_slack: AskSlack, *, https: bool) -> None:
        self._dispatcher = dispatcher
        self._store = dispatcher.store
        self._admin_digest = digest_of(admin_token)
        self._ask_slack = ask_slack
        self._https = https

    def routes(self) -> list[web.RouteDef]:
        async def to_the_page(request: web.Request) -> web.Response:
            return web.Response(status=302, headers={"Location": PATH})

        calls = {
            "sign-in": self._sign_in,
            "sign-out": self._sign_out,
            "session": self._session,
            "names": self._names,
            "read": self._read,
            "csv": self._csv,
            "ask": self._ask,
            "sources": self._sources,
            "call/{operation}": self._call,
        }
        return [
            web.get("/", to_the_page),
            web.get(PATH.rstrip("/"), to_the_page),
            *asset_routes(PATH, STATIC),
            *(web.post(PATH + path, _from_our_page(handler)) for path, handler in calls.items()),
        ]

    async def _caller(self, request: web.Request) -> Caller:
        secret = request.cookies.get(COOKIE, "")
        caller = await self._store.read(lambda tx: sessions.caller_of_session(tx, secret, self._admin_digest))
        caller = (caller.slack_user and await self._ask_slack(caller.slack_user)) or caller
        if caller.role not in PEOPLE:
            raise Unauthenticated("You are no longer a full member of the workspace.")
        if request.headers.get(SHOWN_HEADER, caller.id) != caller.id:
            raise Conflict(
                f"This browser is now signed in as {caller.name}. This tab did nothing in their name.",
                code="someone_else",
            )
        return caller

    async def _sign_in(self, request: web.Request) -> web.Response:
        code = SignIn.model_validate_json(await request.read()).code
        # A read first, so that a stranger's guesses never reach the writer.
        await self._store.read(partial(sessions.find_link, code=code))
        secret = await self._store.write(lambda tx: sessions.sign_in(tx, code, self._admin_digest))
        response = json_bytes(b"{}")
        response.set_cookie(
            COOKIE,
            secret,
            path=PATH,
            max_age=sessions.SESSION_LIFE // SECOND,
            httponly=True,
            samesite="Strict",
            secure=self._https,
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        if secret := request.cookies.get(COOKIE):
            await self._store.write(lambda tx: sessions.sign_out(tx, secret))
        response = json_bytes(b"{}")
        response.del_cookie(COOKIE, path=PATH)
        return response

    async def _session(self, request: web.Request) -> web.Response:
        """Being signed out is an ordinary answer here, which a browser does not log as an error."""
        try:
            caller = await self._caller(request)
        except Unauthenticated as error:
            return json_bytes(to_json({"signed_out": error.message}))
        zone, now = await self._store.read(lambda tx: (tx.config[LedgerConfig].spend.time_zone.key, tx.now))
        who = {"id": caller.id, "name": caller.name, "role": caller.role, "user": caller.slack_user}
        return json_bytes(to_json(who | {"budget_zone": zone, "now": to_datetime(now)}))

    async def _names(self, request: web.Request) -> web.Response:
        caller = await self._caller(request)
        asked = WhichNames.model_validate_json(await request.read())
        return json_bytes(to_json(await find_names(self._store, self._ask_slack, caller, asked)))

    async def _read(self, request: web.Request) -> web.Response:
        await self._caller(request)
        return json_bytes(to_json({"value": read_typed(Typed.model_validate_json(await request.read()))}))

    async def _csv(self, request: web.Request) -> web.Response:
        """Some of a download's rows, written as every other CSV of Towline's is."""
        await self._caller(request)
        return json_bytes(to_json({"lines": csv_lines(Rows.model_validate_json(await request.read()).rows)}))

    async def _ask(self, request: web.Request) -> web.Response:
        caller = await self._caller(request)
        question = questions.Question.model_validate_json(await request.read())
        return json_bytes(
            to_json(await questions.answer(self._dispatcher, self._ask_slack, caller, question))
        )

    async def _sources(self, request: web.Request) -> web.Response:
        caller = await self._caller(request)
        asked = ListSources.model_validate_json(await request.read())
        return json_bytes(to_json(await questions.sources(self._dispatcher, caller, asked)))

    async def _call(self, request: web.Request) -> web.Response:
        caller = await self._caller(request)
        operation = registry.find(request.match_info["operation"])
        if operation.name.startswith(OUTLASTS_A_SESSION):
            raise Forbidden(f"{operation.name} is not available from the dashboard. Use Slack or a terminal.")
        key = request.headers.get("Idempotency-Key")
        return json_bytes(await self._dispatcher.call_json(operation, caller, await request.read(), key))


def _from_our_page(handler: Handler) -> Handler:
    async def checked(request: web.Request) -> web.StreamResponse:
        if PAGE_HEADER not in request.headers:
            raise Forbidden("Only the dashboard's own page may call this.", code="forbidden_origin")
        try:
            response = await handler(request)
        except ValidationError as error:
            raise Invalid(describe(error)) from None
        response.headers.update(HEADERS)
        return response

    return checked
