from typing import Any

import click

from towline.cli.acting import local_time
from towline.cli.books.terms import Dollars, Seconds, say
from towline.cli.options import json_option
from towline.cli.output import print_json, print_table
from towline.cli.remote import call
from towline.core.base.units import dollars

_OVERRIDDEN = {"pause": "paused", "bypass": "bypassed"}

scope_option = click.option(
    "--scope", help="agent:NAME, owner:SLACK_USER_ID, project:NAME or model:TEXT. [default: fleet]"
)
window_option = click.option(
    "--window", "window_seconds", type=Seconds(), help="A rolling window. [default: the only budget's, or 5h]"
)
period_option = click.option(
    "--period",
    type=click.Choice(("day", "week", "month")),
    help="A period of the calendar, instead of a window.",
)
agent_option = click.option("--agent", help="Only this name or identity. [default: the fleet]")
task_option = click.option("--task", "task_id", type=int, help="Only this task.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show, set and bypass budgets."""
    if context.invoked_subcommand:
        return
    answer = call("budgets.list")
    if as_json:
        print_json(answer)
        return
    _show(answer["budgets"])
    for one in answer["overrides"]:
        until = f" until {local_time(one['until'])}" if one["until"] else ""
        why = f": {one['reason']}" if one["reason"] else "."
        say(f"{one['kind'].title()} for {one['target']} by {one['operator']}{until}{why}")


@command.command("set")
@click.argument("limit_usd", type=Dollars())
@scope_option
@window_option
@period_option
@json_option
def set_budget(as_json: bool, **arguments: Any) -> None:
    """Limit spend at once. A scope can have one budget for each window and period."""
    answer = call("budgets.set", **arguments)
    if as_json:
        return print_json(answer)
    _show([answer])
    return say(answer["note"], err=True) if answer["note"] else None


@command.command()
@scope_option
@window_option
@period_option
def remove(**arguments: Any) -> None:
    """Remove a budget."""
    say(call("budgets.remove", **arguments)["message"])


@command.command()
@click.argument("duration_seconds", metavar="DURATION", type=Seconds())
@click.argument("reason", nargs=-1, required=True)
@agent_option
@task_option
def bypass(reason: tuple[str, ...], **arguments: Any) -> None:
    """Let work past every budget for DURATION, such as 30m. Its spend is still booked."""
    say(call("budgets.bypass", reason=" ".join(reason), **arguments)["message"])


@command.command("end-bypass")
@agent_option
@task_option
def end_bypass(**arguments: Any) -> None:
    """End a bypass early."""
    say(call("budgets.end_bypass", **arguments)["message"])


def _show(budgets: list[dict[str, Any]]) -> None:
    from towline.core.base.clock import SECOND
    from towline.core.base.units import spell_duration

    rows = (
        (
            f"{budget['scope']} ({budget['owner_name']})" if budget["owner_name"] else budget["scope"],
            budget["state"],
            dollars(budget["spent_usd"]),
            dollars(budget["held_usd"]),
            "not set" if budget["limit_usd"] is None else dollars(budget["limit_usd"]),
            f"calendar {budget['period']}"
            if budget.get("period")
            else spell_duration(budget["window_seconds"] * SECOND),
            f"{dollars(budget['burn_usd_per_hour'])}/h",
            _OVERRIDDEN.get(budget.get("overridden_by", ""))
            or (budget["work_resumes_at"] and local_time(budget["work_resumes_at"])),
        )
        for budget in budgets
    )
    print_table(("Scope", "State", "Spent", "Held", "Limit", "Window", "Burn", "Resumes"), rows)
