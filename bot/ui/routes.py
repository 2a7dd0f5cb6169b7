"""Which function answers each subcommand, button and form."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

from towline.bot.ui.typed import Typed, Unclear
from towline.bot.ui.visit import Reply, Visit
from towline.core.errors import Invalid

T = TypeVar("T")

Group = Literal["Agents", "Leases", "Tasks", "Spend", "Data", "You"]
Handler = Callable[..., Awaitable[Reply | None]]
CommandHandler = Callable[[Visit, Typed], Awaitable[Reply | None]]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Command:
    name: str
    group: Group
    usages: dict[str, str]
    """Each way to write it, with what that does. The first is in the general help."""
    run: CommandHandler


COMMANDS: dict[str, Command] = {}
CLICKS: dict[str, Handler] = {}
FORMS: dict[str, Handler] = {}


def command(
    group: Group, usages: dict[str, str], *aliases: str
) -> Callable[[CommandHandler], CommandHandler]:
    def enter(run: CommandHandler) -> CommandHandler:
        name = next(iter(usages)).split()[0]
        COMMANDS.update(dict.fromkeys((name, *aliases), Command(name, group, usages, run)))
        return run

    return enter


def click(action: str) -> Callable[[H], H]:
    """The function gets the visit, then the button's keywords."""
    return partial(_enter, CLICKS, action)


def form(name: str) -> Callable[[H], H]:
    """The function gets the visit, the `Fields`, then the keywords that the dialog carried."""
    return partial(_enter, FORMS, name)


def _enter(routes: dict[str, Handler], name: str, handler: H) -> H:
    assert name not in routes, f"{name} is declared twice"
    routes[name] = handler
    return handler


class BadField(Invalid):
    """Shown under the field named by `details["field"]`, with the dialog left open."""


class Fields(dict[str, str]):
    """What was entered in a dialog, by field. One left empty is the empty string."""

    def read(self, name: str, reader: Callable[[Typed], T]) -> T | None:
        typed = Typed(self.get(name, ""))
        if not typed.left:
            return None
        try:
            value = reader(typed)
            typed.end()
        except Unclear as error:
            raise BadField(error.message, field=name) from None
        return value

    def need(self, name: str, reader: Callable[[Typed], T]) -> T:
        value = self.read(name, reader)
        if value is None:
            raise BadField("Fill this in.", field=name)
        return value
