"""Signing in, and calling operations as the person that a cookie stands for."""

from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json

from towline.adapters.dashboard.assets import HEADERS, PAGE_HEADER, STATIC, asset_routes
from towline.adapters.http.responses import json_bytes
from towline.core.app import registry
from towline.core.base.caller import PEOPLE, Caller
from towline.core.base.clock import SECOND
from towline.core.base.errors import Forbidden, Invalid, TowlineError, Unauthenticated, describe
from towline.core.dispatch.dispatcher import Dispatcher
from towline.core.identity import sessions
from towline.core.identity.authenticate import digest_of
from towline.core.query.language import text
from towline.core.query.language.requests import clarified
from towline.core.query.service.operations import run_query

COOKIE = "towline_session"
PATH = "/dashboard/"
OUTLASTS_A_SESSION = ("tokens.", "dashboard.")
"""A session may not make a secret that would outlive it."""

AskSlack = Callable[[str], Awaitable[Caller | None]]
"""Who a Slack user is now, or None on a server that has no Slack to ask."""


class SignIn(BaseModel):
    code: str = Field(max_length=200)


class WhichPerson(BaseModel):
    user: str = Field(pattern=r"^[UW][A-Z0-9_]{1,30}$")


class Clarification(BaseModel):
    about: str
    unclear: str | None
    candidate: str


class Question(BaseModel):
    text: str
    chosen: list[Clarification] = Field(default=[], max_length=20)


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
            "person": self._person,
            "ask": self._ask,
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
        return json_bytes(to_json({"name": caller.name, "role": caller.role, "user": caller.slack_user}))

    async def _person(self, request: web.Request) -> web.Response:
        await self._caller(request)
        user = WhichPerson.model_validate_json(await request.read()).user
        person = await self._ask_slack(user)
        return json_bytes(to_json({"name": person.name if person else user}))

    async def _ask(self, request: web.Request) -> web.Response:
        """The query box. A question that cannot be read is an ordinary answer."""
        caller = await self._caller(request)
        question = Question.model_validate_json(await request.read())
        try:
            query = text.parse(question.text)
        except TowlineError as error:
            return json_bytes(to_json(error.body()))
        for choice in question.chosen:
            query = clarified(query, choice.about, choice.unclear, choice.candidate)
        return json_bytes(await self._dispatcher.call_json(run_query, caller, to_json(query)))

    async def _call(self, request: web.Request) -> web.Response:
        caller = await self._caller(request)
        operation = registry.find(request.match_info["operation"])
        if operation.name.startswith(OUTLASTS_A_SESSION):
            raise Forbidden(f"{operation.name} is not available from the dashboard. Use Slack or a terminal.")
        return json_bytes(await self._dispatcher.call_json(operation, caller, await request.read()))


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
