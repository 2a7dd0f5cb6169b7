"""Reading and showing dollars, periods and filters."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

import click

from towline.cli.acting import Duration
from towline.cli.output import plain

F = TypeVar("F", bound=Callable[..., Any])

_DOLLARS = re.compile(r"\$?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?")


class Dollars(click.ParamType[str]):
    name = "dollars"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not _DOLLARS.fullmatch(value):
            self.fail(f"{value!r} is not an amount such as 200, 0.50 or 1,000.", param, ctx)
        return value.removeprefix("$").replace(",", "")


class Seconds(Duration):
    """Whole ones."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return round(super().convert(value, param, ctx))


class Moment(click.ParamType[str]):
    name = "time"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return datetime.fromisoformat(value).astimezone().isoformat()
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a time such as 2026-03-01 or 2026-03-01T09:00Z.", param, ctx)


def selection_options(function: F) -> F:
    """Options named as the inputs of `spend.report` and `ledger.entries`."""
    options = [
        click.option("--last", "period_seconds", type=Seconds(), help="This far back, such as 5h or 7d."),
        click.option("--since", type=Moment(), help="From this date or time, local unless it has a zone."),
        click.option("--until", type=Moment(), help="Up to but not including this date or time."),
        *(
            click.option(f"--{name}", help=f"Only this {name}.")
            for name in ("agent", "identity", "owner", "project", "model")
        ),
        click.option("--task", "task_id", type=int, help="Only this task."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def usd(amount: str | Decimal) -> str:
    exact = Decimal(amount)
    places = 4 if abs(exact) < 1 and exact != round(exact, 2) else 2
    return f"{'-' if exact < 0 else ''}${abs(exact):,.{places}f}"


def say(text: object, *, err: bool = False) -> None:
    click.echo(plain(text), err=err)
