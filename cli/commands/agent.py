import json
import math
from typing import Any

import click

from towline.cli.acting import (
    as_this_user,
    call_until,
    limit_option,
    local_time,
    note_left_out,
    offset_option,
)
from towline.cli.options import json_option
from towline.cli.output import plain, print_json, print_table
from towline.cli.remote import call, connect
from towline.core.base.units import dollars

STATES = ("working", "blocked", "idle")
WAIT_SECONDS = 60


@click.group()
def command() -> None:
    """See what agents are doing, or report a state."""


@command.command("list")
@click.argument("agent", required=False)
@click.option("--state", type=click.Choice(STATES))
@click.option("--quiet/--active", default=None, help="Only agents that have gone quiet, or only the others.")
@limit_option
@offset_option
@json_option
def list_agents(as_json: bool, **filters: Any) -> None:
    """List agents, blocked ones first, or only AGENT, a name or an identity."""
    answer = call("agents.list", **filters)
    if as_json:
        return print_json(answer)
    rows = (
        [
            agent["identity"],
            agent["status"] + (f" ({agent['stop']})" if agent["stop"] else ""),
            local_time(agent["since"]),
            local_time(agent["last_seen_at"]),
            " on ".join(filter(None, (agent["project"], agent["branch"]))),
            agent["task_id"],
            agent["step"] and f"{agent['step']} ({local_time(agent['step_at'])})",
            agent["turn_usd"] and dollars(agent["turn_usd"]),
            agent["reason"],
        ]
        for agent in answer["agents"]
    )
    headings = (
        "Agent",
        "State",
        "Since",
        "Last call",
        "Repository",
        "Task",
        "Last step",
        "This turn",
        "Reason",
    )
    print_table(headings, rows, "No agents.")
    return note_left_out(len(answer["agents"]), answer["total"])


@command.command()
@click.argument("state", type=click.Choice(STATES))
@click.argument("reason", nargs=-1)
def state(state: str, reason: tuple[str, ...]) -> None:
    """Report a state, as TOWLINE_AGENT or else as this user on this host."""
    client = as_this_user()
    client.call("agents.set_state", state=state, reason=" ".join(reason))
    click.echo(f"{client.endpoint.identity} is {state}.")


@command.command()
@click.option("--cursor", type=int, help="Start after this event's id; 0 is the oldest kept. [default: now]")
@click.option("--count", type=click.IntRange(min=1), help="Stop after this many changes.")
@json_option
def follow(cursor: int | None, count: int | None, as_json: bool) -> None:
    """Print each change of state as it happens, missing none across a restart. JSON is one event a line."""
    client = connect()
    cursor = client.call("events.list")["cursor"] if cursor is None else cursor
    while count != 0:
        request = {"cursor": cursor, "kinds": ["agent.state"], "wait_seconds": WAIT_SECONDS}
        answer = call_until(math.inf, client, "events.list", **request)
        cursor, events = answer["cursor"], answer["events"][:count]
        for event in events:
            reason = f": {event['data']['reason']}" if event["data"]["reason"] else ""
            line = f"{local_time(event['at'])}  {event['subject']} is {event['data']['state']}{reason}"
            click.echo(json.dumps(event) if as_json else plain(" ".join(line.splitlines())))
        count = count and count - len(events)
