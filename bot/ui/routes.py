"""Which function answers each subcommand, button and form."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

from pydantic import ValidationError

from towline.bot.ui.interaction import Interaction, Reply
from towline.bot.ui.parser import Parser, Unclear
from towline.core.base.errors import Invalid, TowlineError

T = TypeVar("T")

Group = Literal["Agents", "Leases", "Tasks", "Spend", "Data", "You"]
Handler = Callable[..., Awaitable[Reply | None]]
CommandHandler = Callable[[Interaction, Parser], Awaitable[Reply | None]]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Command:
    name: str
    group: Group
    usages: dict[str, str]
    """Each way to write it, with what that does. The first is in the general help."""
    run: CommandHandler


class Routes:
    """The subcommands, buttons and forms of one module, or with `Routes(a, b)` those of several."""

    def __init__(self, *included: "Routes") -> None:
        self.commands: dict[str, Command] = {}
        self.clicks: dict[str, Handler] = {}
        self.forms: dict[str, Handler] = {}
        for routes in included:
            _add(self.commands, routes.commands)
            _add(self.clicks, routes.clicks)
            _add(self.forms, routes.forms)

    def command(
        self, group: Group, usages: dict[str, str], *aliases: str
    ) -> Callable[[CommandHandler], CommandHandler]:
        """The first word of the first usage is the subcommand's name."""

        def decorate(run: CommandHandler) -> CommandHandler:
            name = next(iter(usages)).split()[0]
            _add(self.commands, dict.fromkeys((name, *aliases), Command(name, group, usages, run)))
            return run

        return decorate

    def click(self, action: str) -> Callable[[H], H]:
        """The function gets the interaction, then the button's keywords."""
        return partial(_add_handler, self.clicks, action)

    def form(self, name: str) -> Callable[[H], H]:
        """The function gets the interaction, the `Fields`, then the keywords that the dialog carried."""
        return partial(_add_handler, self.forms, name)


def _add(known: dict[str, T], new: Mapping[str, T]) -> None:
    assert known.keys().isdisjoint(new), f"declared twice: {known.keys() & new.keys()}"
    known.update(new)


def _add_handler(known: dict[str, Handler], name: str, handler: H) -> H:
    assert name not in known, f"{name} is declared twice"
    known[name] = handler
    return handler


class BadField(Invalid):
    """Shown under the field named by `details["field"]`, with the dialog left open."""


class Fields(dict[str, str]):
    """What was entered in a dialog, by field. One left empty is the empty string."""

    @property
    def first(self) -> str:
        return next(iter(self), "")

    def at_fault(self, error: TowlineError | ValidationError) -> str:
        """The field to show an error under. `limit_usd` of an operation is `limit` in its dialog."""
        if isinstance(error, ValidationError):
            named = "".join(map(str, error.errors()[0]["loc"][:1]))
        else:
            named = error.details["field"] if isinstance(error, BadField) else ""
        return next((name for name in self if name in (named, named.partition("_")[0])), self.first)

    def read(self, name: str, reader: Callable[[Parser], T]) -> T | None:
        parser = Parser(self.get(name, ""))
        if not parser.left:
            return None
        try:
            value = reader(parser)
            parser.end()
        except Unclear as error:
            raise BadField(error.message, field=name) from None
        return value

    def need(self, name: str, reader: Callable[[Parser], T]) -> T:
        value = self.read(name, reader)
        if value is None:
            raise BadField("Fill this in.", field=name)
        return value
