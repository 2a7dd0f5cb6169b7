"""Who the app and the people are, and the way in to Socket Mode."""

import secrets

from towline.adapters.sandbox.faults import GENEROUS, TIER_1, TIER_3, TIER_4
from towline.adapters.sandbox.methods.base import Arguments, method
from towline.adapters.sandbox.state import State
from towline.adapters.sandbox.workspace import (
    BOT,
    BOT_ID,
    DOMAIN,
    TEAM_ID,
    Json,
    SlackError,
)


@method("auth.test", GENEROUS)
def auth_test(state: State, args: Arguments) -> Json:
    team = {"url": f"https://{DOMAIN}.slack.com/", "team": "Sandbox", "team_id": TEAM_ID}
    return team | {"user": "towline", "user_id": BOT, "bot_id": BOT_ID, "is_enterprise_install": False}


@method("apps.connections.open", TIER_1)
def open_connection(state: State, args: Arguments) -> Json:
    state.delivery.tickets.add(ticket := secrets.token_hex(16))
    return {"url": f"ws{state.url.removeprefix('http')}/link?ticket={ticket}"}


@method("users.info", TIER_4, "users:read")
def user_info(state: State, args: Arguments) -> Json:
    return {"user": state.workspace.person(args["user"]).info()}


@method("bots.info", TIER_3, "users:read")
def bot_info(state: State, args: Arguments) -> Json:
    for bot in state.workspace.people.values():
        if bot.bot_id == args["bot"]:
            return {"bot": {"id": bot.bot_id, "name": bot.name, "app_id": bot.app_id, "user_id": bot.id}}
    raise SlackError("bot_not_found")
