from typing import Any

import click

from towline.cli.acting import (
    Duration,
    as_this_user,
    insist,
    limit_option,
    local_time,
    note,
    note_left_out,
    offset_option,
)
from towline.cli.books.terms import Dollars
from towline.cli.options import json_option
from towline.cli.output import plain, print_json, print_table
from towline.cli.remote import call
from towline.core.base.units import dollars

STATES = ("waiting", "ready", "taken", "needs_input", "halted", "stopped", "done", "failed", "cancelled")

task_id_argument = click.argument("task_id", type=int)
reason_option = click.option("--reason", help="Why. It appears in the task's thread.")


@click.group()
def command() -> None:
    """Create, take, finish and steer tasks."""


def _act(operation: str, **request: Any) -> dict[str, Any]:
    return as_this_user().call(operation, **request)


def _change(operation: str, **request: Any) -> None:
    task = _act(operation, **request)["task"]
    click.echo(plain(f"Task {task['task_id']}: {task['state']}. {task['why'] or ''}".strip()))


def _print_task(task: dict[str, Any]) -> None:
    click.echo(plain(f"Task {task['task_id']}: {task['title']}"))
    facts = {
        "State": task["state"],
        "Why": task["why"],
        "From": f"{task['creator_label']}, {local_time(task['created_at'])}",
        "For": task["assignee"],
        "Taken by": task["taken_by_label"],
        "Follows": task["follows"] != task["task_id"] and task["follows"],
        "Estimate": dollars(task["estimate_usd"]),
        "Cost": dollars(task["cost_usd"]),
        "Limit": task["max_usd"] and dollars(task["max_usd"]),
        "Priority": task["priority"],
        "Project": task["project"],
        "Thread": task["thread"],
        "After": ", ".join(map(str, task["after"])),
        "Details": task["details"],
        "Result": task["result"],
    }
    for name, value in facts.items():
        if value:
            click.echo(f"{name}: {plain(value)}")


@command.command()
@click.argument("title", nargs=-1, required=True)
@click.option("--details", help="Whatever else its taker needs to know.")
@click.option("--estimate", "estimate_usd", type=Dollars(), help="What it should cost.")
@click.option("--max", "max_usd", type=Dollars(), help="At this cost it is halted, and you are asked.")
@click.option("--priority", type=int, help="Higher ones are taken first. [default: 0]")
@click.option("--after", type=int, multiple=True, metavar="TASK_ID", help="A task that must be done first.")
@click.option("--after-idle", metavar="AGENT", help="An agent that must report idle first.")
@click.option("--assignee", metavar="AGENT", help="Only this identity or name may take it.")
@click.option("--thread", help="A thread's id, Slack ts or permalink, where its progress appears.")
@click.option("--key", help="Tasks with one key are the same work.")
@click.option("--project", help="Only this project's workers take it, and its budgets apply.")
@json_option
def create(title: tuple[str, ...], as_json: bool, **request: Any) -> None:
    """Add a task, and print its id. If the same work is already open, print that one's."""
    answer = call("tasks.create", title=" ".join(title), **request)
    if as_json:
        return print_json(answer)
    note(f"{answer['message']} {answer.get('held') or ''}".strip())
    return click.echo(answer["task_id"])


@command.command("list")
@click.option("--state", "states", type=click.Choice(STATES), multiple=True, help="[default: the open ones]")
@click.option("--all", "everything", is_flag=True, help="Ended tasks too, newest first.")
@click.option("--agent", help="Only tasks assigned to, or taken by, this identity or name.")
@limit_option
@offset_option
@json_option
def list_tasks(states: tuple[str, ...], everything: bool, as_json: bool, **filters: Any) -> None:
    """List tasks."""
    chosen = STATES if everything else sorted(set(states)) or None
    answer = call("tasks.list", states=chosen, newest_first=everything, **filters)
    if as_json:
        return print_json(answer)
    rows = (
        [
            task["task_id"],
            task["state"],
            task["taken_by_label"] or task["assignee"],
            dollars(task["cost_usd"]),
            dollars(task["estimate_usd"]),
            task["title"],
            task["why"],
        ]
        for task in answer["tasks"]
    )
    print_table(("Id", "State", "Agent", "Cost", "Estimate", "Title", "Why"), rows, "No tasks.")
    return note_left_out(len(answer["tasks"]), answer["total"])


@command.command()
@task_id_argument
@json_option
def show(task_id: int, as_json: bool) -> None:
    """Show one task, with its details and its result."""
    (print_json if as_json else _print_task)(call("tasks.get", task_id=task_id))


@command.command()
@click.argument("task_id", type=int, required=False)
@click.option("--wait", "wait_seconds", type=Duration(), help="How long to wait for one.")
@click.option("--ttl", "ttl_seconds", type=Duration(), help="When it returns to the queue. [default: 15m]")
@json_option
def take(as_json: bool, **request: Any) -> None:
    """Claim TASK_ID, or the next task. Exits with 75 if there is none, or the budget does not admit it."""
    answer = _act("tasks.take", **request)
    insist(answer, "taken", as_json)
    if not as_json:
        _print_task(answer["task"])


@command.command()
@task_id_argument
@click.option("--result", help="What came of it. It appears in the task's thread.")
@click.option("--labour", type=float, help="Units of work done. [default: 1]")
def done(task_id: int, **request: Any) -> None:
    """Finish a task that you took. If you have unread messages, print them instead and exit with 75."""
    answer = _act("tasks.done", task_id=task_id, **request)
    if items := answer.get("items"):
        for item in items:
            click.echo(plain(f"{item['speaker']}: {item['text']}"))
        _act("inbox.ack", ids=[item["id"] for item in items])
        answer["message"] = (
            f"Task {task_id} is not done yet: these came in first. Read them, then run this again."
        )
    insist(answer, "done")
    click.echo(f"Task {task_id}: done.")


@command.command()
@task_id_argument
@reason_option
def fail(**request: Any) -> None:
    """Give up a task that you took, because it cannot be done."""
    _change("tasks.fail", **request)


@command.command("hand-back")
@task_id_argument
@reason_option
def hand_back(**request: Any) -> None:
    """Return a taken task to the queue."""
    _change("tasks.hand_back", **request)


@command.command()
@task_id_argument
@reason_option
def cancel(**request: Any) -> None:
    """Withdraw an open task."""
    _change("tasks.cancel", **request)


@command.command()
@task_id_argument
@click.option("--max", "max_usd", type=Dollars(), help="A new limit on its whole cost.")
def retry(**request: Any) -> None:
    """Put a failed or cancelled task back in the queue, or let one go on that is stopped or at its limit."""
    _change("tasks.retry", **request)


@command.command()
@task_id_argument
@click.argument("agent", required=False)
def assign(task_id: int, agent: str | None) -> None:
    """Keep a task for AGENT, an identity or a name. Without one, open it to all."""
    task = _act("tasks.assign", task_id=task_id, assignee=agent)["task"]
    click.echo(f"Task {task_id} is for {task['assignee'] or 'any agent'}.")


@command.command()
@task_id_argument
@click.argument("earlier", type=int, nargs=-1)
@click.option(
    "--skip-idle", is_flag=True, help="Stop waiting for an agent to report idle. Alone, do only that."
)
def after(task_id: int, earlier: tuple[int, ...], skip_idle: bool) -> None:
    """Hold a task until the EARLIER ones are done, in place of those it came after before."""
    keep = skip_idle and not earlier
    _change("tasks.set_after", task_id=task_id, after=None if keep else earlier, skip_idle=skip_idle)
