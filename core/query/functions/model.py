"""A function of the catalogue, and how a call can fail."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from towline.core.base.errors import Invalid, TowlineError

Kind = Literal["number", "integer", "boolean", "choice", "date", "numbers", "labels", "columns", "matrix"]
"""`numbers` and `labels` are lists. `columns` is a list of `numbers`, one for each variable or group.
`matrix` is a list of rows."""


class BadArgument(Invalid):
    code = "invalid_argument"


class Undefined(TowlineError):
    """The function has no value for these arguments."""

    code = "undefined_result"


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    kind: Kind
    required: bool = True
    default: Any = None
    minimum: float | None = None
    maximum: float | None = None
    """Bounds of a number, or of each number in a list."""
    max_items: int = 0
    """The most values that a list may hold, counting those of inner lists."""
    choices: tuple[str, ...] = ()
    exact: bool = False
    """The function takes it as a `Decimal`."""

    @property
    def bindable(self) -> bool:
        """Whether a source's field can fill it. Each binding to `columns` adds one inner list."""
        return self.kind in ("numbers", "labels", "columns")

    def __str__(self) -> str:
        kind = "|".join(self.choices) or self.kind
        if self.minimum is not None or self.maximum is not None:
            low, high = ("" if bound is None else f"{bound:.12g}" for bound in (self.minimum, self.maximum))
            kind += f" {low}..{high}"
        default = str(self.default).lower() if isinstance(self.default, bool) else self.default
        default = [] if default == () else default
        return f"{self.name}: {kind}" + ("" if self.required else f" = {default}")


@dataclass(frozen=True, slots=True)
class Function:
    module: str
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    returns: str
    paired: bool
    """Whether its lists are read row by row, and so must be equally long and lose missing rows together."""
    compute: Callable[..., object]
    """Takes the arguments in the order of `parameters`."""
    phrases: tuple[str, ...] = ()
    """What else people call it, for searches."""

    @property
    def qualified(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def signature(self) -> str:
        return f"{self.qualified}({', '.join(map(str, self.parameters))}) -> {self.returns}"
