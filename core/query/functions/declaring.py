"""Makes a typed Python function an entry of the catalogue.

    @module.function("growth rate")
    def cagr(start_value: Decimal, end_value: Decimal, periods: Decimal) -> Decimal:
        \"\"\"Compound annual growth rate.\"\"\"

The annotations give the signature that callers see and that their arguments are checked against. The
docstring is its description, and the decorator's phrases are what else people call it. A function that takes
`Decimal` is worked in decimals, so that 1234.56 - 1000.10 is 234.46.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from decimal import Decimal
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeAlias,
    TypeVar,
    get_args,
    get_origin,
)

from towline.core.query.functions.model import Function, Kind, Parameter

if TYPE_CHECKING:
    from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., object])


class Range(NamedTuple):
    """The bounds of a number, or of each number in a list."""

    minimum: float
    maximum: float | None = None


class AtMost(NamedTuple):
    """How many values a list may hold, where a costly function takes fewer than usual."""

    items: int


Array: TypeAlias = "NDArray[Any]"
Numbers = Annotated[Array, "numbers"]
Labels = Annotated[Array, "labels"]
Columns = Annotated[list[Array], "columns"]
Matrix = Annotated[Array, "matrix"]
WholeDecimal = Annotated[Decimal, "integer"]

Fraction = Annotated[float, Range(0, 1)]
NotNegative = Annotated[float, Range(0)]
Count = Annotated[int, Range(0, 1_000_000_000)]
PositiveCount = Annotated[int, Range(1, 1_000_000_000)]
TableOfCounts = Annotated[Matrix, AtMost(10_000), Range(0, 1_000_000_000)]
NotNegativeNumbers = Annotated[Numbers, Range(0)]

Day = Annotated[str, "date"]

_KINDS: dict[object, Kind] = {float: "number", Decimal: "number", int: "integer", bool: "boolean"}
_MAX_ITEMS = {"numbers": 1_000_000, "labels": 1_000_000, "columns": 1_000_000, "matrix": 90_000}


@dataclass
class TestResult:
    statistic: float
    p_value: float


@dataclass
class Interval:
    low: "float | Array"
    high: "float | Array"


class Module:
    def __init__(self, name: str, description: str, *, paired: bool = True) -> None:
        """`paired` is the default for its functions: see `Function.paired`."""
        self.name, self.description, self._paired = name, description, paired
        self.functions: list[Function] = []

    def function(self, *phrases: str, paired: bool | None = None) -> Callable[[F], F]:
        def decorate(compute: F) -> F:
            signature = inspect.signature(compute)
            function = Function(
                module=self.name,
                name=compute.__name__,
                description=" ".join((compute.__doc__ or "").split()),
                parameters=tuple(map(_parameter, signature.parameters.values())),
                returns=_returns(signature.return_annotation),
                paired=self._paired if paired is None else paired,
                compute=compute,
                phrases=phrases,
            )
            self.functions.append(function)
            return compute

        return decorate


def _parameter(declared: inspect.Parameter) -> Parameter:
    parameter = _of_type(declared.name, declared.annotation)
    if declared.default is inspect.Parameter.empty:
        return parameter
    return replace(parameter, required=False, default=declared.default)


def _of_type(name: str, annotation: Any) -> Parameter:
    if get_origin(annotation) is Literal:
        return Parameter(name, "choice", choices=get_args(annotation))
    base, *notes = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    kind = notes.pop(0) if notes and isinstance(notes[0], str) else _KINDS[base]
    parameter = Parameter(name, kind, max_items=_MAX_ITEMS.get(kind, 0), exact=base is Decimal)
    for note in notes:
        if isinstance(note, Range):
            parameter = replace(parameter, minimum=note.minimum, maximum=note.maximum)
        else:
            parameter = replace(parameter, max_items=note.items)
    return parameter


def _returns(annotation: Any) -> str:
    if is_dataclass(annotation):
        return "{" + ", ".join(field.name for field in fields(annotation)) + "}"
    return _of_type("result", annotation).kind
