"""Calls a function of the catalogue."""

import math
import threading
import warnings
from collections.abc import Mapping
from dataclasses import is_dataclass
from decimal import Context, Decimal, localcontext
from typing import Any

from towline.core.query.functions.arguments import check
from towline.core.query.functions.libraries import np
from towline.core.query.functions.model import BadArgument, Function, Parameter, Undefined

# With these, a library says that the number it returns is not an answer.
_FAILURES = {
    "ConvergenceWarning": "the fit does not converge",
    "IterationLimitWarning": "the fit does not converge",
    "PerfectSeparationWarning": "the predictors separate the outcomes perfectly",
    "RankWarning": "there are too few different points",
    "LinAlgWarning": "the matrix is singular",
}
_ARITHMETIC = Context(prec=34)
# Python's warning filters belong to the whole process.
_warnings_lock = threading.Lock()


def _for_library(parameter: Parameter, value: Any) -> Any:
    if parameter.exact:
        return Decimal(str(value))
    if parameter.kind == "number":
        return np.float64(value)
    if parameter.kind == "columns":
        return [np.array(column) for column in value]
    return np.array(value) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    """JSON values, with null for each part that is undefined."""
    if is_dataclass(value):
        return {key: _plain(item) for key, item in vars(value).items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) + 0.0 if math.isfinite(value) else None
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value


def _is_undefined(result: Any) -> bool:
    if isinstance(result, dict):
        # A test whose statistic is infinite has no meaningful p-value, and the reverse.
        vital = [result[key] for key in ("statistic", "p_value") if key in result and "statistic" in result]
        return None in vital or all(map(_is_undefined, result.values()))
    if isinstance(result, list):
        return bool(result) and all(map(_is_undefined, result))
    return result is None


def _evaluate(function: Function, checked: Mapping[str, Any]) -> Any:
    arguments = [_for_library(parameter, checked[parameter.name]) for parameter in function.parameters]
    if all(parameter.exact for parameter in function.parameters):
        with localcontext(_ARITHMETIC):
            return function.compute(*arguments)
    with _warnings_lock, warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        result = function.compute(*arguments)
    for warning in caught:
        if reason := _FAILURES.get(warning.category.__name__):
            raise Undefined(reason)
    return result


def call(function: Function, arguments: Mapping[str, Any]) -> Any:
    """The result as plain JSON values. Raises `BadArgument`, `TooLarge` or `Undefined`."""
    checked = check(function, (), arguments)
    undefined = f"{function.qualified} is undefined for these arguments"
    try:
        result = _plain(_evaluate(function, checked))
    except Undefined as error:
        raise Undefined(f"{undefined}: {error.message}.") from None
    except (ArithmeticError, np.linalg.LinAlgError, RuntimeError):
        raise Undefined(f"{undefined}.") from None
    except (ValueError, TypeError, LookupError, AssertionError) as error:
        reason = " ".join(str(error).split())[:200]
        raise BadArgument(f"{function.qualified} cannot use these arguments: {reason}") from None
    if _is_undefined(result):
        raise Undefined(f"{undefined}.")
    return result
