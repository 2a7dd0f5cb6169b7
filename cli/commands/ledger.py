import sys
from pathlib import Path
from typing import Any

import click

from towline.cli.acting import local_time
from towline.cli.books.terms import Dollars, Seconds, say, selection_options
from towline.cli.options import json_option
from towline.cli.output import print_json, print_table
from towline.cli.remote import call, connect
from towline.core.base.units import dollars

BOOKS = ("money", "promises", "labour")

by_option = click.option(
    "--by",
    type=click.Choice(("agent", "project", "task", "identity", "owner")),
    default="agent",
    show_default=True,
)
over_option = click.option("--over", type=Dollars(), metavar="AMOUNT", help="Only totals above this.")
limit_option = click.option("--limit", type=int, help="The most rows.")


@click.group()
def command() -> None:
    """Read, check and export the books of money, promises and labour."""


@command.command()
@json_option
def check(as_json: bool) -> None:
    """Prove that the books balance and that the gate's totals equal the journal's."""
    client = connect()
    client.endpoint.timeout_seconds = 3_600
    answer = client.call("ledger.check")
    if as_json:
        print_json(answer)
    else:
        rows = (
            (row["book"], row["account"], _amount(row["book"], row["balance"])) for row in answer["accounts"]
        )
        print_table(("Book", "Account", "Balance"), rows)
        fine = f"All {answer['entries']:,} entries balance, and the gate's totals equal the journal's."
        say("\n".join(answer["problems"]) or fine)
    if answer["problems"]:
        raise click.exceptions.Exit(1)


@command.command()
@click.option("--book", type=click.Choice(BOOKS), default="money", show_default=True)
@selection_options
@limit_option
@click.option("--cursor", help="Go on from an earlier page.")
@json_option
def entries(as_json: bool, **arguments: Any) -> None:
    """List a book's entries, latest first."""
    page = call("ledger.entries", **arguments)
    if as_json:
        return print_json(page)
    rows = (
        (
            row["entry_id"],
            local_time(row["at"]),
            row["kind"],
            _amount(row["book"], row["amount"]),
            row["identity"] or row["agent"],
            row["task_id"],
            row["model"],
            ", ".join(mark for mark in ("estimated", "notional") if row[mark]),
        )
        for row in page["entries"]
    )
    print_table(("Id", "Time", "Kind", "Amount", "Agent", "Task", "Model", "Note"), rows, "No entries.")
    return say(f"There are more: add --cursor {page['cursor']}", err=True) if page["cursor"] else None


@command.command()
@by_option
@over_option
@limit_option
@json_option
def promises(as_json: bool, **arguments: Any) -> None:
    """Total what open tasks are still expected to cost."""
    _show_totals(call("ledger.totals", book="promises", **arguments), as_json)


@command.command()
@by_option
@over_option
@click.option("--last", "period_seconds", type=Seconds(), help="This far back, such as 7d.")
@limit_option
@json_option
def labour(as_json: bool, **arguments: Any) -> None:
    """Total the units of work done."""
    _show_totals(call("ledger.totals", book="labour", **arguments), as_json)


@command.command()
@click.option("--format", "form", type=click.Choice(("csv", "beancount")), default="csv", show_default=True)
@click.option("--book", "books", type=click.Choice(BOOKS), multiple=True, help="[default: all three]")
@selection_options
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]"
)
def export(form: str, books: tuple[str, ...], output: Path | None, **selection: Any) -> None:
    """Write the journal as CSV or Beancount."""
    from towline.cli.books import export

    rows = export.entries(connect(), dict.fromkeys(books or BOOKS), selection)
    write = export.write_csv if form == "csv" else export.write_beancount
    if output is None:
        return write(rows, sys.stdout)
    # An export that fails leaves the earlier file as it was. Excel needs the mark to read UTF-8.
    partial = output.with_name(f".{output.name}.partial")
    try:
        with partial.open("w", encoding="utf-8-sig" if form == "csv" else "utf-8", newline="") as file:
            write(rows, file)
        partial.replace(output)
    except OSError as error:
        raise click.ClickException(f"Cannot write {output}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)
    return None


def _amount(book: str, amount: str) -> str:
    return amount.removesuffix(".00") if book == "labour" else dollars(amount)


def _show_totals(answer: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(answer)
    book = answer["book"]
    rows = ((row["name"] or "(none)", _amount(book, row["amount"]), row["tasks"]) for row in answer["rows"])
    print_table((answer["by"].title(), book.title(), "Tasks"), rows)
    more = " More rows match: raise --limit." if answer["truncated"] else ""
    return say(f"The whole book: {_amount(book, answer['total'])}.{more}")
