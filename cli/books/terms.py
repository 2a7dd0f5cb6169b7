"""Reading and showing dollars, periods and filters."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import click

from towline.cli.acting import Duration
from towline.cli.output import plain
from towline.core.base.units import Misread, read_dollars

F = TypeVar("F", bound=Callable[..., Any])


class Dollars(click.ParamType[str]):
    name = "dollars"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            found = read_dollars(value.strip())
        except Misread as error:
            self.fail(str(error), param, ctx)
        if found is None or found[1]:
            self.fail(f"{value!r} is not an amount such as 200, 0.50 or 1,000.", param, ctx)
        return f"{found[0]:f}"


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


def say(text: object, *, err: bool = False) -> None:
    click.echo(plain(text), err=err)
