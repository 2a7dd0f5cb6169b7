"""Checks arguments against a signature. Nothing here imports a numerical library."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from towline.core.query.functions.model import BadArgument, Function


def check(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any], bound: Collection[str] = ()
) -> dict[str, Any]:
    """Arguments by name, as plain JSON values, with defaults filled in.

    Parameters named in `bound` are left out, and `args` fills the others in order.
    """
    names = [parameter.name for parameter in function.parameters if parameter.name not in bound]
    given = dict(zip(names, args, strict=False)) | dict(kwargs)
    if len(args) > len(names) or set(given) != set(names):
        raise BadArgument(f"Expected {function.signature}.")
    return given
