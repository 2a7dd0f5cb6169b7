"""Checks arguments against a signature. Nothing here imports a numerical library."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from towline.core.base.errors import TooLarge, did_you_mean, nearest
from towline.core.query.functions.model import BadArgument, Function, Parameter

MAX_COLUMNS = 50
MAX_MATRIX_SIDE = 300
MAX_LABEL_CHARS = 100

_NUMBER_TYPES = frozenset({int, float, Decimal})
# Exact decimals travel as strings, so an answer's figure can be passed back as it came.
_DECIMAL = re.compile(r"-?[0-9]{1,40}(?:\.[0-9]{1,40})?")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def check(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any], bound: Collection[str] = ()
) -> dict[str, Any]:
    """Arguments by name, as plain JSON values, with defaults filled in.

    Parameters named in `bound` are left out, and `args` fills the others in order.
    """
    unbound = {parameter.name: parameter for parameter in function.parameters if parameter.name not in bound}
    if len(args) > len(unbound):
        raise BadArgument(f"Too many arguments for {function.signature}.")
    given = dict(zip(unbound, args, strict=False))
    for name, value in kwargs.items():
        if name in given or name in bound:
            raise BadArgument(f"`{name}` is given twice in {function.signature}.")
        if name not in unbound:
            hint = did_you_mean(nearest(name, unbound))
            raise BadArgument(f"There is no `{name[:60]}` in {function.signature}.{hint}")
        given[name] = value
    checked = {}
    for name, parameter in unbound.items():
        if name not in given and parameter.required:
            raise BadArgument(f"`{name}` is missing from {function.signature}.")
        checked[name] = _value(parameter, given.get(name, parameter.default))
    if function.paired:
        _check_pairing(unbound, checked)
    return checked


def _check_pairing(parameters: Mapping[str, Parameter], checked: Mapping[str, Any]) -> None:
    lengths = {
        (name, len(items))
        for name, parameter in parameters.items()
        if parameter.bindable
        for items in (checked[name] if parameter.kind == "columns" else [checked[name]])
    }
    if len({length for _, length in lengths}) > 1:
        told = ", ".join(f"`{name}` has {length:,}" for name, length in sorted(lengths))
        raise BadArgument(f"The lists must be equally long, but {told}.")


def _value(parameter: Parameter, value: Any) -> Any:
    match parameter.kind:
        case "number":
            return _numbers(parameter, [value])[0]
        case "integer":
            [number] = _numbers(parameter, [value])
            if number.is_integer():
                return int(number)
        case "boolean" if isinstance(value, bool):
            return value
        case "choice" if value in parameter.choices:
            return value
        case "date" if isinstance(value, str) and _DAY.fullmatch(value):
            return value
        case "labels" if value in ((), []) and not parameter.required:
            return []
        case "numbers":
            return _numbers(parameter, _items(parameter, value))
        case "labels":
            labels = [str(label) for label in _items(parameter, value) if label is not None]
            if len(labels) == len(value) and max(map(len, labels)) <= MAX_LABEL_CHARS:
                return labels
            raise BadArgument(f"`{parameter.name}` takes labels of up to {MAX_LABEL_CHARS} characters.")
        case "columns" | "matrix":
            return _lists(parameter, _items(parameter, value))
    raise _wrong(parameter)


def _wrong(parameter: Parameter) -> BadArgument:
    return BadArgument(f"`{parameter.name}` has the wrong type or is out of range. Expected {parameter}.")


def _check_count(parameter: Parameter, count: int, limit: int, what: str = "values") -> None:
    if count > limit:
        raise TooLarge(f"`{parameter.name}` has more than the limit of {limit:,} {what}.")


def _items(parameter: Parameter, value: Any) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise _wrong(parameter)
    if not value:
        raise BadArgument(f"`{parameter.name}` has no values.")
    _check_count(parameter, len(value), parameter.max_items)
    return value


def _lists(parameter: Parameter, value: Sequence[Any]) -> list[list[float]]:
    if parameter.kind == "columns" and not isinstance(value[0], list | tuple):
        value = [value]
    lists = [_items(parameter, inner) for inner in value]
    _check_count(parameter, sum(map(len, lists)), parameter.max_items)
    if parameter.kind == "columns":
        _check_count(parameter, len(lists), MAX_COLUMNS, "lists, one for each variable or group")
    else:
        _check_count(parameter, max(len(lists), len(lists[0])), MAX_MATRIX_SIDE, "rows or columns")
        if len(set(map(len, lists))) > 1:
            raise BadArgument(f"The rows of `{parameter.name}` must be equally long.")
    return [_numbers(parameter, inner) for inner in lists]


def _numbers(parameter: Parameter, items: Sequence[Any]) -> list[float]:
    if not _NUMBER_TYPES.issuperset(map(type, items)) and not all(
        type(item) in _NUMBER_TYPES or (isinstance(item, str) and _DECIMAL.fullmatch(item)) for item in items
    ):
        raise _wrong(parameter)
    try:
        numbers = list(map(float, items))
    except OverflowError:
        raise _wrong(parameter) from None
    if (
        not all(map(math.isfinite, numbers))
        or (parameter.minimum is not None and min(numbers) < parameter.minimum)
        or (parameter.maximum is not None and max(numbers) > parameter.maximum)
    ):
        raise _wrong(parameter)
    return numbers
