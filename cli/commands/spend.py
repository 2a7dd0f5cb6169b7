import gc
import os
from pathlib import Path
from typing import Any

import click

from towline.cli.acting import local_time
from towline.cli.books.terms import say, selection_options
from towline.cli.options import json_option
from towline.cli.output import print_json, print_table
from towline.cli.remote import address, call, connect
from towline.core.base.units import dollars, spell_window

GROUPS = ("agent", "model", "task", "project", "day", "identity", "owner")


@click.group(invoke_without_command=True)
@click.option("--by", type=click.Choice(GROUPS), default="agent", show_default=True)
@selection_options
@click.option("--all", "all_time", is_flag=True, help="All of time. [default: 24 hours, or 30 days by day]")
@click.option("--time-zone", help="Where days begin, such as Europe/Paris. [default: the server's config]")
@click.option("--limit", type=int, help="The most rows. [default: 50]")
@json_option
@click.pass_context
def command(context: click.Context, /, all_time: bool, as_json: bool, **arguments: Any) -> None:
    """Show where the money went, or import transcripts."""
    if context.invoked_subcommand:
        return None
    report = call("spend.report", **arguments | ({"since": "1970-01-01T00:00:00Z"} if all_time else {}))
    if as_json:
        return print_json(report)
    if not report["responses"]:
        return say(f"Nothing was spent since {local_time(report['since'])}. --all shows all of time.")
    rows = [_cells(row["name"], row["usd"], row) for row in report["rows"]]
    if report["other_usd"] != "0.00":
        rows.append(["(others)" if report["truncated"] else "(none)", dollars(report["other_usd"])])
    rows.append(_cells("Total", report["total_usd"], report))
    start = "" if all_time else f" from {local_time(report['since'])}"
    say(f"Spend{start} up to {local_time(report['until'])}")
    print_table((report["by"].title(), "Spent", "Notional", "Tokens in", "Tokens out", "Responses"), rows)
    if windows := call("spend.plans")["windows"]:
        _print_plans(windows)
    return None


def _cells(key: str, spent: str, row: dict[str, Any]) -> list[str]:
    notional = "" if row["notional_usd"] == "0.00" else dollars(row["notional_usd"])
    return [
        key,
        dollars(spent),
        notional,
        *(f"{row[name]:,}" for name in ("input_tokens", "output_tokens", "responses")),
    ]


@command.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--project", help="The project to book it under.")
@click.option("--agent", help="The agent name to book it under (operators only). [default: the token's]")
@json_option
def import_transcripts(
    paths: tuple[Path, ...], project: str | None, agent: str | None, as_json: bool
) -> None:
    """Book the usage in Claude Code, Codex and Gemini CLI transcripts, given as files or folders.

    Only token counts, models, ids and times are sent. Importing again adds nothing.
    """
    # An import makes no cycles, and the collector would scan each batch several times.
    gc.disable()
    from towline.cli.books import importing
    from towline.sdk.hook.link import Link
    from towline.sdk.transcripts import bulk

    files, others = bulk.find(paths)
    passed_over = [f"{path}: passed over: {why}" for path, why in others]
    if not files:
        for line in passed_over:
            say(line, err=True)
        raise click.ClickException(
            "There are no .jsonl files there. Try ~/.claude/projects or ~/.codex/sessions."
        )
    # Or the interpreter would scan every module once more as it exits.
    gc.freeze()
    url, token = address()
    link = Link(url, token or "", os.environ.get("TOWLINE_AGENT") or None)
    summary = importing.run(files, link, {"project": project, "agent": agent})
    summary.passed_over += passed_over
    if as_json:
        print_json(summary.as_json())
    else:
        say("\n".join(summary.in_words()))
        for problem in summary.problems + summary.passed_over:
            say(problem, err=True)
    read_nothing = summary.bad_lines and not (
        summary.booked + summary.topped_up + summary.duplicates + summary.unchanged_files
    )
    if summary.unreadable_files or read_nothing:
        raise click.exceptions.Exit(1)


@command.command()
@json_option
def plans(as_json: bool) -> None:
    """Show how much of each subscription's own windows is used."""
    answer = call("spend.plans")
    if as_json:
        return print_json(answer)
    if not answer["windows"]:
        return say(
            "No agent has reported a subscription's windows. Codex does, when it runs on a ChatGPT plan."
        )
    return _print_plans(answer["windows"])


def _print_plans(windows: list[dict[str, Any]]) -> None:
    rows = [
        [
            window["agent"],
            spell_window(window["window_seconds"]),
            f"{window['used_percent']:.0f}%",
            local_time(window["resets_at"]) if window["resets_at"] else "",
            local_time(window["seen_at"]),
        ]
        for window in windows
    ]
    print_table(("Agent", "Plan's window", "Used", "Resets", "As of"), rows)


@command.command()
@json_option
def prices(as_json: bool) -> None:
    """Show which price list the server uses, and its age."""
    answer = call("spend.prices")
    return print_json(answer) if as_json else say(answer["message"])


@command.command("refresh-prices")
def refresh_prices() -> None:
    """Have the server fetch the latest price list and use it, with no restart."""
    client = connect()
    client.endpoint.timeout_seconds = 120
    say(client.call("spend.refresh_prices")["message"])


@command.command()
@click.argument("model")
@click.option("--all", "everything", is_flag=True, help="Also what was booked at a known price.")
def reprice(model: str, everything: bool) -> None:
    """Price MODEL's estimated usage again, once the price list or the config has its price."""
    client = connect()
    client.endpoint.timeout_seconds = 3_600
    say(client.call("spend.reprice", model=model, only_estimated=not everything)["message"])


@command.command()
@click.argument("entry_id", type=int)
@click.argument("reason", nargs=-1, required=True)
def void(entry_id: int, reason: tuple[str, ...]) -> None:
    """Take a wrongly reported response out of the totals. `towline ledger entries` shows the ids."""
    say(call("spend.void", entry_id=entry_id, reason=" ".join(reason))["message"])
