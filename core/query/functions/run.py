"""Calls a function of the catalogue."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from towline.core.query.functions.arguments import check
from towline.core.query.functions.model import Function, Undefined


def call(function: Function, arguments: Mapping[str, Any]) -> Any:
    """The result as plain JSON values. Raises `BadArgument`, `TooLarge` or `Undefined`."""
    result = float(resolve_name(function.formula)(*check(function, (), arguments).values()))
    if result != result:
        raise Undefined(f"{function.qualified} is undefined for these arguments.")
    return result
