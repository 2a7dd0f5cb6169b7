"""Commands, clicks, shortcuts and submissions, and the app's answers by acknowledgement or `response_url`."""

import secrets
import time
from typing import Any

from aiohttp import web

from towline.adapters.sandbox.blocks import nodes
from towline.adapters.sandbox.messages import content_of
from towline.adapters.sandbox.state import Interaction, State
from towline.adapters.sandbox.workspace import APP_ID, BOT, DOMAIN, TEAM_ID, Channel, Json, SlackError

MAX_RESPONSES = 5
RESPONSE_URL_SECONDS = 30 * 60


class Interactions:
    def __init__(self, state: State) -> None:
        self._state = state
        self._workspace = state.workspace

    async def command(self, user: str, channel: Channel, command: str, text: str) -> Interaction:
        interaction, person = self._begin(user, channel), self._workspace.person(user)
        payload = {
            "token": "deprecated",
            "team_id": TEAM_ID,
            "team_domain": DOMAIN,
            "channel_id": channel.id,
            "channel_name": channel.name,
            "user_id": user,
            "user_name": person.handle,
            "command": command,
            "text": text,
            "api_app_id": APP_ID,
            "is_enterprise_install": "false",
            "response_url": self._response_url(interaction),
            "trigger_id": interaction.id,
        }
        interaction.ack = await self._state.delivery.send("slash_commands", payload)
        if interaction.ack:
            self._try("ack", self._answer, interaction, interaction.ack)
        return interaction

    async def click(self, user: str, shown: Json, block_id: str, action: Json) -> Interaction:
        """`shown` is a view, or a message with its `channel`."""
        action = action | {"block_id": block_id, "action_ts": self._workspace.new_ts()}
        if shown["type"] != "message":
            container = {"type": "view", "view_id": shown["id"]}
            return await self._send(
                self._begin(user), "block_actions", actions=[action], container=container, view=shown
            )
        channel, ephemeral = self._workspace.channels[shown["channel"]], "recipient" in shown
        container = {"type": "message", "message_ts": shown["ts"], "channel_id": channel.id}
        container["is_ephemeral"] = ephemeral
        if "thread_ts" in shown:
            container["thread_ts"] = shown["thread_ts"]
        fields = {"actions": [action], "container": container, "state": {"values": {}}}
        # Slack keeps no copy of an ephemeral message to send back.
        message = {} if ephemeral else {"message": shown}
        return await self._send(self._begin(user, channel, shown), "block_actions", **fields, **message)

    async def shortcut(self, user: str, message: Json, callback_id: str) -> Interaction:
        self._state.app.feature("shortcuts", "callback_id", callback_id)
        interaction = self._begin(user, self._workspace.channels[message["channel"]])
        fields = {"message": message, "message_ts": message["ts"], "action_ts": self._workspace.new_ts()}
        return await self._send(interaction, "message_action", callback_id=callback_id, **fields)

    async def submit(self, user: str, view: Json, values: Json) -> Interaction:
        filled = view | {"state": {"values": _filled(view, values)}}
        interaction = await self._send(self._begin(user), "view_submission", view=filled, response_urls=[])
        if interaction.ack is not None:
            self._try("ack", self._after_submission, interaction, interaction.ack)
        return interaction

    async def respond(self, request: web.Request) -> web.Response:
        """Serve a `response_url`."""
        interaction = self._state.interactions.get(request.match_info["id"])
        if interaction is None or interaction.channel is None:
            raise web.HTTPNotFound(text="invalid_url")
        code = self._try("response_url", self._spend_response, interaction, await request.json())
        if code is None:
            return web.Response(text="ok")
        return web.Response(text=code, status=404 if code.endswith("_url") else 400)

    def _begin(self, user: str, channel: Channel | None = None, source: Json | None = None) -> Interaction:
        interaction = Interaction(secrets.token_hex(16), user, channel, source)
        self._state.interactions[interaction.id] = interaction
        return interaction

    def _response_url(self, interaction: Interaction) -> str:
        return f"{self._state.url}/respond/{interaction.id}"

    async def _send(self, interaction: Interaction, kind: str, **fields: Any) -> Interaction:
        person = self._workspace.person(interaction.user)
        payload = {
            "type": kind,
            "token": "deprecated",
            "api_app_id": APP_ID,
            "team": {"id": TEAM_ID, "domain": DOMAIN},
            "user": {"id": person.id, "username": person.handle, "name": person.handle}
            | {"team_id": person.team_id},
            "is_enterprise_install": False,
            "trigger_id": interaction.id,
            **fields,
        }
        if channel := interaction.channel:
            payload["channel"] = {"id": channel.id, "name": channel.name}
            payload["response_url"] = self._response_url(interaction)
        interaction.ack = await self._state.delivery.send("interactive", payload)
        return interaction

    def _try(self, method: str, apply: Any, interaction: Interaction, body: Json) -> str | None:
        try:
            apply(interaction, body)
        except SlackError as error:
            self._state.refusals.append({"method": method, **error.body})
            return str(error.body["error"])
        return None

    def _spend_response(self, interaction: Interaction, body: Json) -> None:
        if time.monotonic() - interaction.started > RESPONSE_URL_SECONDS:
            raise SlackError("expired_url")
        if interaction.responses >= MAX_RESPONSES:
            raise SlackError("used_url")
        interaction.responses += 1
        self._answer(interaction, body)

    def _answer(self, interaction: Interaction, body: Json) -> None:
        channel, source, messages = interaction.channel, interaction.source, self._state.messages
        assert channel is not None
        # After a click, Slack replaces the clicked message unless told not to.
        if source and (body.get("delete_original") or body.get("replace_original", True)):
            content = None if body.get("delete_original") else {"blocks": None} | content_of(body)
            answer = self._replace(channel, source, content)
        elif body.get("response_type") == "in_channel":
            if not (body.get("text") or body.get("blocks")):
                return
            answer = messages.post(channel, BOT, content_of(body), body.get("thread_ts"))
        else:
            answer = messages.post_ephemeral(
                channel, interaction.user, content_of(body), body.get("thread_ts")
            )
        if answer:
            interaction.answers.append(answer | {"channel": channel.id})

    def _replace(self, channel: Channel, source: Json, content: Json | None) -> Json | None:
        if "recipient" not in source:
            if content is None:
                self._state.messages.delete(channel, source["ts"])
                return None
            return self._state.messages.edit(channel, source["ts"], content)
        ephemerals = self._workspace.ephemerals
        for index, message in enumerate(ephemerals):
            if message["ts"] == source["ts"]:
                if content is None:
                    del ephemerals[index]
                    return None
                ephemerals[index] = {key: value for key, value in (message | content).items() if value}
                return ephemerals[index]
        raise SlackError("message_not_found")

    def _after_submission(self, interaction: Interaction, ack: Json) -> None:
        stack = self._workspace.modals.setdefault(interaction.user, [])
        match ack.get("response_action"):
            case "errors":
                inputs = {
                    block["block_id"] for view in stack for block in view["blocks"] if "element" in block
                }
                if stack and not set(ack["errors"]) <= inputs:
                    raise SlackError("invalid_arguments", "errors must be keyed by an input's block_id")
            case "update":
                view_id = stack[-1]["id"] if stack else None
                interaction.view = self._state.new_view(ack["view"], "modal", view_id)
                stack[-1:] = [interaction.view]
            case "push":
                interaction.view = self._state.new_view(ack["view"], "modal")
                stack.append(interaction.view)
            case "clear":
                stack.clear()
            case _:
                del stack[-1:]


def controls(shown: Json) -> list[tuple[str, Json]]:
    """Each thing that can be clicked in a message or view, as its block's id and the action it sends."""
    found = []
    for block in shown.get("blocks", []):
        for node in nodes([block.get("accessory"), block.get("elements")]):
            action = {key: node[key] for key in ("type", "action_id", "confirm") if key in node}
            if node.get("type") == "button":
                found.append((block["block_id"], node))
            for option in node.get("options", []):
                found.append((block["block_id"], action | {"selected_option": option}))
    return found


def _filled(view: Json, values: Json) -> Json:
    """A view's state with `values`, keyed by block id, action id or label, typed over its initial ones."""
    state, unused = {}, set(values)
    for block in view["blocks"]:
        if block["type"] != "input":
            continue
        element = block["element"]
        action_id = element.get("action_id", "auto")
        key = next((k for k in (block["block_id"], action_id, block["label"]["text"]) if k in values), None)
        unused.discard(key or "")
        given = _entered(element, values[key] if key else None)
        if not block.get("optional") and not any(given.values()):
            raise SlackError("required_field", f"{block['label']['text']} is required")
        state[block["block_id"]] = {action_id: {"type": element["type"], **given}}
    if unused:
        raise SlackError("unknown_field", f"the modal has no input {', '.join(sorted(unused))}")
    return state


def _entered(element: Json, value: Any) -> Json:
    if "options" not in element:
        return {"value": (element.get("initial_value") if value is None else str(value)) or None}
    wanted = value if isinstance(value, list) else [value]
    chosen = [
        option for option in element["options"] if {option["value"], option["text"]["text"]} & {*wanted}
    ]
    if element["type"] in ("checkboxes", "multi_static_select"):
        return {"selected_options": element.get("initial_options", []) if value is None else chosen}
    return {"selected_option": element.get("initial_option") if value is None else next(iter(chosen), None)}
