"""The one list of operations. HTTP, OpenAPI, MCP, the SDKs and the reference are derived from it."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, Unpack, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError

from towline.core import areas
from towline.core.caller import Role
from towline.core.errors import NotFound, did_you_mean, nearest
from towline.core.store.transaction import Tx

if TYPE_CHECKING:
    from towline.core.jobs import Job

In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out")
Kind = Literal["read", "write", "job"]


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

    @cached_property
    def input(self) -> type[In]:
        model: type[In] = get_type_hints(self.function)["args"]
        return model

    @cached_property
    def output(self) -> TypeAdapter[Out]:
        return TypeAdapter(get_type_hints(self.function)["return"])

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    def __call__(self, tx: Tx, args: In) -> Out:
        """Run a read or write inside another operation, which answers for the caller's rights."""
        result: Out = self.function(tx, args)
        return result


class Options(TypedDict, total=False):
    needs_identity: bool
    tool: str
    slow: bool
    remember: bool
    recheck: Callable[[Tx, Any], bool]
    abandon: Callable[[Tx, str], None]
    on_invalid: Callable[[ValidationError], Any]


@dataclass(frozen=True)
class Chore:
    """A write that the scheduler repeats. It announces and tidies; no answer may depend on its timing."""

    function: Callable[[Tx], None]
    every_seconds: float


_operations: dict[str, Operation[Any, Any]] = {}
_chores: list[Chore] = []


def _enter(name: str, kind: Kind, roles: frozenset[Role], options: Options) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Operation[Any, Any]:
        assert name not in _operations, f"{name} is declared twice"
        _operations[name] = Operation(name, kind, function, roles, **options)
        return _operations[name]

    return decorate


def read(
    name: str, roles: frozenset[Role], **options: Unpack[Options]
) -> Callable[[Callable[[Tx, In], Out]], Operation[In, Out]]:
    """Declare `function(tx, args)` as an operation that runs on a snapshot."""
    return _enter(name, "read", roles, options)


def write(
    name: str, roles: frozenset[Role], **options: Unpack[Options]
) -> Callable[[Callable[[Tx, In], Out]], Operation[In, Out]]:
    """Declare `function(tx, args)` as an operation that runs on the writer."""
    return _enter(name, "write", roles, options)


def job(
    name: str, roles: frozenset[Role], **options: Unpack[Options]
) -> Callable[[Callable[["Job", In], Awaitable[Out]]], Operation[In, Out]]:
    """Declare `async function(job, args)` as an operation that runs with no transaction open."""
    return _enter(name, "job", roles, options)


def chore(every_seconds: float) -> Callable[[Callable[[Tx], None]], Callable[[Tx], None]]:
    def decorate(function: Callable[[Tx], None]) -> Callable[[Tx], None]:
        _chores.append(Chore(function, every_seconds))
        return function

    return decorate


def operations() -> dict[str, Operation[Any, Any]]:
    areas.load("operations")
    return dict(sorted(_operations.items()))


def chores() -> list[Chore]:
    areas.load("operations")
    return list(_chores)


def find(name: str) -> Operation[Any, Any]:
    if name in _operations or name in operations():
        return _operations[name]
    matches = nearest(name, _operations)
    raise NotFound(
        f"There is no operation {name[:80]!r}.{did_you_mean(matches)}",
        code="unknown_operation",
        nearest_matches=matches,
    )
