from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click

from towline.cli.options import json_option
from towline.cli.output import plain, print_json, print_table
from towline.cli.remote import call
from towline.core.base.units import dollars

BUDGET_STATES = {"none": "ok", "warn": "near the limit", "cap": "at the cap"}
OVERRIDDEN = {"pause": "paused", "bypass": "bypassed"}


@click.command()
@click.option("--limit", type=int, default=10, show_default=True, help="The most rows in each list.")
@json_option
def command(limit: int, as_json: bool) -> None:
    """Show who is stuck, on what, and what it costs."""
    from towline.core.base.clock import to_micros
    from towline.core.base.units import spell_duration

    overview = call("overview.get", limit=limit)
    if as_json:
        return print_json(overview)

    def apart(moment: str) -> str:
        now, then = (to_micros(datetime.fromisoformat(text)) for text in (overview["at"], moment))
        return spell_duration(abs(now - then))

    def agents(title: str, listed: list[dict[str, Any]], total: int) -> None:
        rows = [
            (a["identity"], a["status"], apart(a["since"]), dollars(a["spent_usd"]), a["reason"])
            for a in listed
        ]
        _section((title, "State", "For", "Spent", "Reason"), rows, total)

    click.secho(overview["headline"], bold=True)
    if overview["is_empty"]:
        click.echo(
            "Connect one with `towline connect claude`, or make a token with `towline token create NAME`."
        )
    approvals = [
        (a["approval_id"], a["identity"], a["kind"], apart(a["asked_at"])) for a in overview["approvals"]
    ]
    _section(("Needs you", "Agent", "Kind", "For"), approvals, overview["total_approvals"])
    if approvals:
        click.echo("`towline approval list` shows them in full.")
    budgets = [
        (
            f"owner {budget['owner_name']}" if budget["owner_name"] else budget["scope"],
            BUDGET_STATES[budget["state"]],
            dollars(budget["spent_usd"]),
            dollars(budget["limit_usd"]) if budget["limit_usd"] else "none",
            f"{dollars(budget['burn_usd_per_hour'])} an hour",
            f"in {apart(budget['work_resumes_at'])}"
            if budget["work_resumes_at"]
            else OVERRIDDEN.get(budget["overridden_by"]),
        )
        for budget in (overview["budget"], *overview["other_budgets"])
    ]
    _section(
        ("Budget", "State", "Spent", "Limit", "Burning", "Resumes"),
        budgets,
        overview["total_other_budgets"] + 1,
    )
    overrides = [(o["kind"], o["target"], o["operator"], o["reason"]) for o in overview["overrides"]]
    _section(("In force", "For", "By", "Reason"), overrides, overview["total_overrides"])
    counts = overview["agent_counts"]
    agents("Blocked", overview["blocked"], counts["blocked"])
    queues = [
        (queue["resource"], ", ".join(lease["label"] for lease in queue["holders"]), queue["total_waiters"])
        for queue in overview["contended"]
    ]
    _section(("Contended", "Held by", "Waiting"), queues, overview["total_contended"])
    tasks = [
        (task["task_id"], task["state"], task["taken_by_label"], task["title"], task["why"])
        for task in overview["tasks"]
    ]
    failed = sum(task["state"] == "failed" for task in overview["tasks"])
    _section(
        ("Task", "State", "Taken by", "Title", "Why"), tasks, failed + sum(overview["task_counts"].values())
    )
    agents("Agent", overview["others"], counts["working"] + counts["idle"])
    return None


def _section(headings: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> None:
    if rows:
        click.echo()
        print_table(headings, [[" ".join(plain(cell).split()) for cell in row] for row in rows])
    if total > len(rows):
        click.echo(f"... and {total - len(rows):,} more")
