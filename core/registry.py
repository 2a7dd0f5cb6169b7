"""How operations and periodic tasks are declared.

HTTP routes, OpenAPI, MCP tools, the SDKs and the reference are all derived from these declarations.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import (
    Any,
    Generic,
    Literal,
    TypedDict,
    TypeVar,
    Unpack,
    get_type_hints,
)

from pydantic import BaseModel, TypeAdapter, ValidationError

from towline.core.base.caller import Caller, Role
from towline.core.base.config import Config
from towline.core.base.errors import NotFound, did_you_mean, nearest
from towline.core.base.services import Services
from towline.core.store.store import Store
from towline.core.store.transaction import Tx

In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out")
T = TypeVar("T")

Kind = Literal["read", "write", "job"]


@dataclass(frozen=True, slots=True)
class Job:
    """What an operation receives if it runs outside any transaction."""

    caller: Caller
    store: Store

    @property
    def config(self) -> Config:
        return self.store.config

    @property
    def services(self) -> Services:
        return self.store.services

    async def read(self, work: Callable[[Tx], T], *, slow: bool = False) -> T:
        return await self.store.read(work, self.caller, slow=slow)

    async def write(self, work: Callable[[Tx], T]) -> T:
        return await self.store.write(work, self.caller)


@dataclass(frozen=True)
class Operation(Generic[In, Out]):
    name: str
    kind: Kind
    function: Callable[[Any, In], Any]
    roles: frozenset[Role]
    needs_identity: bool = False
    """A token must also name one of its identities. People need none."""
    tool: str | None = None
    """Its name as an MCP tool, if models should have it."""
    doc: str | None = None
    """Its description, where that is not the function's docstring."""
    slow: bool = False
    """A read that may take more than a few milliseconds, and so runs off the event loop."""
    remember: bool = True
    """Keep a write's answer under its idempotency key. Off where it holds a secret or a message's text."""
    recheck: Callable[[Tx, Any], bool] | None = None
    """Whether a kept answer is still true. If not, the operation runs again."""
    abandon: Callable[[Tx, str], None] | None = None
    """Cleans up after a waiter, by its ticket, that left without a last run."""
    on_invalid: Callable[[ValidationError], Any] | None = None
    """Answers a malformed input with an output instead of a failure."""
    look_first: Callable[[Any], Callable[[Tx, Any], Any] | None] | None = None
    """For a write, picks by the input a read to try first. If that gives an output, nothing is written."""
    when_unwritable: Callable[[Tx, Any], Any] | None = None
    """A read for when the write fails or is late. If it gives an output, that is the answer."""
    first_read: Callable[[Tx, Any], object] | None = None
    """Makes only the read that a write begins with. Writes that commit together share a trip for these."""

    @cached_property
    def input(self) -> type[In]:
        model: type[In] = get_type_hints(self.function)["args"]
        return model

    @cached_property
    def output(self) -> TypeAdapter[Out]:
        return TypeAdapter(get_type_hints(self.function)["return"])

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.doc or self.function.__doc__ or "")

    def __call__(self, tx: Tx, args: In) -> Out:
        """Run a read or write inside another operation, which answers for the caller's rights."""
        result: Out = self.function(tx, args)
        return result


class Options(TypedDict, total=False):
    needs_identity: bool
    tool: str
    doc: str
    slow: bool
    remember: bool
    recheck: Callable[[Tx, Any], bool]
    abandon: Callable[[Tx, str], None]
    on_invalid: Callable[[ValidationError], Any]
    look_first: Callable[[Any], Callable[[Tx, Any], Any] | None]
    when_unwritable: Callable[[Tx, Any], Any]
    first_read: Callable[[Tx, Any], object]


@dataclass(frozen=True)
class PeriodicTask:
    """A write that the scheduler repeats. It announces and tidies; no answer may depend on its timing.

    One that deletes by age measures from `tx.trusted_now`, so that no wrong clock deletes anything early.
    """

    function: Callable[[Tx], None]
    every_seconds: float

    def __call__(self, tx: Tx) -> None:
        self.function(tx)


def _declare(name: str, kind: Kind, roles: frozenset[Role], options: Options) -> Callable[[Any], Any]:
    return lambda function: Operation(name, kind, function, roles, **options)


def read(
    name: str, roles: frozenset[Role], **options: Unpack[Options]
) -> Callable[[Callable[[Tx, In], Out]], Operation[In, Out]]:
    """Declare `function(tx, args)` as an operation that runs on a snapshot."""
    return _declare(name, "read", roles, options)


def write(
    name: str, roles: frozenset[Role], **options: Unpack[Options]
) -> Callable[[Callable[[Tx, In], Out]], Operation[In, Out]]:
    """Declare `function(tx, args)` as an operation that runs on the writer."""
    return _declare(name, "write", roles, options)


def job(
    name: str, roles: frozenset[Role], **options: Unpack[Options]
) -> Callable[[Callable[[Job, In], Awaitable[Out]]], Operation[In, Out]]:
    """Declare `async function(job, args)` as an operation that runs with no transaction open."""
    return _declare(name, "job", roles, options)


def periodic(every_seconds: float) -> Callable[[Callable[[Tx], None]], PeriodicTask]:
    """Declare `function(tx)` as a write that the scheduler repeats."""
    return lambda function: PeriodicTask(function, every_seconds)


class Registry:
    """The operations and periodic tasks that some modules declare."""

    def __init__(self, modules: Iterable[ModuleType]) -> None:
        operations: dict[str, Operation[Any, Any]] = {}
        self.periodic_tasks: list[PeriodicTask] = []
        for module in modules:
            for value in vars(module).values():
                # A module's names include what it imports, which another module has declared.
                if isinstance(value, Operation) and value.function.__module__ == module.__name__:
                    assert value.name not in operations, f"{value.name} is declared twice"
                    operations[value.name] = value
                elif isinstance(value, PeriodicTask) and value.function.__module__ == module.__name__:
                    self.periodic_tasks.append(value)
        self.operations = dict(sorted(operations.items()))

    def find(self, name: str) -> Operation[Any, Any]:
        if name in self.operations:
            return self.operations[name]
        matches = nearest(name, self.operations)
        raise NotFound(
            f"There is no operation {name[:80]!r}.{did_you_mean(matches)}",
            code="unknown_operation",
            nearest_matches=matches,
        )
