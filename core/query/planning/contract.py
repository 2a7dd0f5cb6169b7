"""The contract: everything that can be asked, pinned by one hash."""

from functools import cache
from typing import get_args

from towline.core.base.errors import CannotStart
from towline.core.query.functions import catalogue
from towline.core.query.language import limits, spec
from towline.core.query.planning.hashes import digest
from towline.core.query.planning.plan import TIMES
from towline.core.query.sources.model import NUMBERS, FieldType

VERSION = "1"

_FOR_ANY_TYPE = ("count", "count_distinct", "min", "max")
_NOT_FOR_BOOLEANS = ("gt", "gte", "lt", "lte", "between")


def _operations(kind: str) -> dict[str, list[str]]:
    return {
        "aggregations": [
            name for name in get_args(spec.AggregationName) if kind in NUMBERS or name in _FOR_ANY_TYPE
        ],
        "filters": [
            op
            for op in get_args(spec.Comparison)
            if (op != "contains" or kind == "text") and (kind != "boolean" or op not in _NOT_FOR_BOOLEANS)
        ],
        "grains": [
            grain for grain in get_args(spec.Grain) if kind in TIMES and (grain, kind) != ("hour", "date")
        ],
    }


OPERATIONS = {kind: _operations(kind) for kind in get_args(FieldType)}


@cache
def contract_hash() -> str:
    return digest(
        {
            "version": VERSION,
            "operations": OPERATIONS,
            "transforms": get_args(spec.Transform),
            "limits": {name: value for name, value in vars(limits).items() if name.isupper()},
            "functions": catalogue.source_hash(),
        }
    )


def require(pinned: str | None) -> None:
    if pinned is not None and pinned != contract_hash():
        raise CannotStart(
            f"The config pins the query contract {pinned}, but this version has {contract_hash()}. "
            "Install the version that was pinned, or review this one and update query.contract_hash."
        )
