"""The workspace as a page, where a visitor reads, replies, types commands and clicks as one of its people."""

import mimetypes
from pathlib import Path
from typing import Literal

from aiohttp import web
from pydantic import Base64Bytes, BaseModel, ValidationError

from towline.adapters.dashboard.assets import HEADERS, PAGE_HEADER, STATIC, asset_routes
from towline.adapters.http.guard import is_loopback
from towline.adapters.sandbox.people import People
from towline.adapters.sandbox.state import Interaction
from towline.adapters.sandbox.workspace import BOT, TEAM_CHANNEL, Json, SlackError
from towline.core.base.errors import Forbidden, describe

MAX_MESSAGES_SHOWN = 500


class Gesture(BaseModel):
    kind: Literal["look", "type", "click", "shortcut", "submit", "close", "open_home", "dashboard"]
    user: str
    channel: str = TEAM_CHANNEL
    time_zone: str = "UTC"
    text: str = ""
    thread_ts: str | None = None
    file_name: str = ""
    file: Base64Bytes = b""
    target: str = ""
    """A message's `ts` or a view's id."""
    block_id: str = ""
    action: Json = {}
    values: Json = {}


class Page:
    def __init__(self, people: People) -> None:
        self._people = people
        self._workspace = people.workspace

    def routes(self) -> list[web.RouteDef]:
        return [
            *asset_routes("/", STATIC, Path(__file__).parent / "static"),
            web.post("/gesture", self._gesture),
            web.get("/files/{file}", self._file),
        ]

    async def _gesture(self, request: web.Request) -> web.Response:
        _refuse_other_hosts(request)
        if PAGE_HEADER not in request.headers:
            raise web.HTTPForbidden(text="Only the sandbox's own page may do this.")
        try:
            gesture = Gesture.model_validate_json(await request.read())
            self._workspace.person(gesture.user).tz = gesture.time_zone
            answer = await self._perform(gesture)
        except ValidationError as error:
            raise web.HTTPBadRequest(text=describe(error)) from None
        except SlackError as error:
            answer = {"problem": error.reason}
        except Forbidden as error:
            answer = {"problem": error.message}
        if isinstance(answer, Interaction):
            late = {"problem": "Towline did not answer in time. Try again."}
            answer = late if answer.ack is None else {"errors": answer.ack.get("errors")}
        return web.json_response(answer, headers=HEADERS)

    async def _perform(self, gesture: Gesture) -> Json | Interaction:
        people, user = self._people, gesture.user
        match gesture.kind:
            case "look":
                return self._seen_by(user, gesture.channel)
            case "type" if gesture.file_name:
                files = [people.upload(gesture.file_name, gesture.file, user)]
                await people.say(
                    gesture.text, user, gesture.channel, thread_ts=gesture.thread_ts, files=files
                )
            case "type" if gesture.text.startswith("/"):
                if gesture.thread_ts:
                    return {"problem": "Slack has no slash commands in threads. Begin with @Towline instead."}
                return await people.command(gesture.text, user, gesture.channel)
            case "type":
                await people.say(gesture.text, user, gesture.channel, thread_ts=gesture.thread_ts)
            case "click":
                return await people.interactions.click(
                    user, self._target(gesture), gesture.block_id, gesture.action
                )
            case "shortcut":
                return await people.shortcut(self._target(gesture), gesture.text, user)
            case "submit":
                return await people.submit(gesture.values, user)
            case "close":
                people.close_modal(user)
            case "open_home":
                await people.open_home(user)
            case "dashboard" if people.dashboard_link:
                return {"url": await people.dashboard_link(user)}
        return {}

    def _messages(self, user: str, channel: str) -> list[Json]:
        private = [message for message in self._people.ephemerals(user) if message["channel"] == channel]
        return sorted(self._people.messages(channel) + private, key=lambda message: message["ts"])

    def _target(self, gesture: Gesture) -> Json:
        views = (self._people.home(gesture.user), self._people.modal(gesture.user))
        for shown in (*views, *self._messages(gesture.user, gesture.channel)):
            if shown and gesture.target in (shown.get("id"), shown.get("ts")):
                return shown
        raise SlackError("not_found", "That is no longer there.")

    def _seen_by(self, user: str, channel: str) -> Json:
        people, manifest = self._people, self._people.state.app.manifest
        channels = [
            c for c in self._workspace.channels.values() if {user, BOT} <= c.members and c.kind != "im"
        ]
        direct = people.direct(user)
        return {
            "user": user,
            "channel": channel,
            "arrivals": {
                each: [
                    {"ts": message["ts"], "user": message.get("user")}
                    for message in self._messages(user, each)[-MAX_MESSAGES_SHOWN:]
                ]
                for each in (direct, *(channel.id for channel in channels))
            },
            "people": [person.info() for person in self._workspace.people.values()],
            "channels": [{"id": channel.id, "name": channel.name} for channel in channels],
            "direct": direct,
            "messages": self._messages(user, channel)[-MAX_MESSAGES_SHOWN:],
            "home": people.home(user),
            "modal": people.modal(user),
            "shortcuts": manifest["features"].get("shortcuts", []) if manifest else [],
            "has_dashboard": people.dashboard_link is not None,
        }

    async def _file(self, request: web.Request) -> web.Response:
        _refuse_other_hosts(request)
        file_id = request.match_info["file"]
        if file_id not in self._workspace.contents:
            raise web.HTTPNotFound
        is_picture = mimetypes.guess_type(self._workspace.files[file_id]["name"])[0] == "image/png"
        content_type = "image/png" if is_picture else "application/octet-stream"
        return web.Response(body=self._people.file(file_id), content_type=content_type, headers=HEADERS)


def _refuse_other_hosts(request: web.Request) -> None:
    """A site could point a name of its own at loopback."""
    if not is_loopback(request.url.host or ""):
        raise web.HTTPForbidden(text="The sandbox answers only at 127.0.0.1 and localhost.")
