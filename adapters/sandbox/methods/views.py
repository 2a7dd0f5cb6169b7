"""App Home and modals."""

import time

from towline.adapters.sandbox.blocks import checked_blocks
from towline.adapters.sandbox.faults import TIER_4
from towline.adapters.sandbox.methods.base import Arguments, method
from towline.adapters.sandbox.state import Interaction, State
from towline.adapters.sandbox.workspace import (
    Json,
    SlackError,
)

MAX_STACKED_VIEWS = 3


@method("views.publish", TIER_4)
def publish_view(state: State, args: Arguments) -> Json:
    manifest = state.app.manifest
    if manifest and not manifest["features"].get("app_home", {}).get("home_tab_enabled"):
        raise SlackError("not_enabled")
    user = state.workspace.person(args["user_id"]).id
    earlier = state.workspace.homes.get(user, {})
    _check_hash(earlier, args)
    view = state.workspace.homes[user] = state.new_view(args["view"], "home", earlier.get("id"))
    return {"view": view}


@method("views.open", TIER_4)
def open_view(state: State, args: Arguments) -> Json:
    trigger = _trigger(state, args)
    trigger.view = state.new_view(args["view"], "modal")
    state.workspace.modals[trigger.user] = [trigger.view]
    return {"view": trigger.view}


@method("views.push", TIER_4)
def push_view(state: State, args: Arguments) -> Json:
    trigger = _trigger(state, args)
    stack = state.workspace.modals.get(trigger.user, [])
    if not 0 < len(stack) < MAX_STACKED_VIEWS:
        raise SlackError("push_limit_reached" if stack else "not_found")
    trigger.view = state.new_view(args["view"], "modal")
    stack.append(trigger.view)
    return {"view": trigger.view}


@method("views.update", TIER_4)
def update_view(state: State, args: Arguments) -> Json:
    modals = [view for stack in state.workspace.modals.values() for view in stack]
    for view in (*modals, *state.workspace.homes.values()):
        if view["id"] == args["view_id"]:
            _check_hash(view, args)
            updated = state.new_view(args["view"], view["type"], view["id"])
            view.clear()
            view.update(updated)
            return {"view": view}
    raise SlackError("not_found")


def _trigger(state: State, args: Arguments) -> Interaction:
    interaction = state.interactions.get(args["trigger_id"])
    if interaction is None:
        raise SlackError("invalid_trigger_id")
    if interaction.view is not None:
        raise SlackError("exchanged_trigger_id")
    if time.monotonic() - interaction.started > state.delivery.ack_seconds:
        raise SlackError("expired_trigger_id")
    return interaction


def _check_hash(view: Json, args: Arguments) -> None:
    if args.get("hash") and args["hash"] != view.get("hash"):
        raise SlackError("hash_conflict")


@method("blocks.validate", TIER_4)
def validate_blocks(state: State, args: Arguments) -> Json:
    checked_blocks(args["blocks"])
    return {}
