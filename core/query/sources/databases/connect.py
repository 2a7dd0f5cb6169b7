"""From a source's URL to its database. Each driver is imported on first use."""

import re
from typing import TYPE_CHECKING

from towline.core.query.sources.model import SourceError

if TYPE_CHECKING:
    from towline.core.query.sources.databases.database import Database

UNKNOWN_SCHEME = (
    "Its URL must start with postgresql://, mariadb://, mysql://, trino://, s3://, sqlite:/// or duckdb:///."
)

_ENGINES = {
    "postgres": "postgresql",
    "postgresql": "postgresql",
    "mysql": "mariadb",
    "mariadb": "mariadb",
    "trino": "trino",
}


def engine_of(url: str) -> str | None:
    """`postgresql`, `mariadb` or `trino`. A driver in the scheme, as in `mysql+pymysql://`, is ignored."""
    scheme = re.match(r"(\w+)(\+\w+)?://", url)
    return _ENGINES.get(scheme[1].lower()) if scheme else None


def connect(url: str, timeout_seconds: float = 30) -> "Database":
    """Use it in a `with` block. Every failure is a `SourceError` that holds no part of the URL."""
    engine = engine_of(url)
    url = f"{engine}://{url.partition('://')[2]}"
    try:
        match engine:
            case "postgresql":
                from towline.core.query.sources.databases.postgres import Postgres

                return Postgres(url, timeout_seconds)
            case "mariadb":
                from towline.core.query.sources.databases.mariadb import MariaDb

                return MariaDb(url, timeout_seconds)
            case "trino":
                from towline.core.query.sources.databases.trino import Trino

                return Trino(url, timeout_seconds)
    except ModuleNotFoundError:
        raise SourceError(f"Its driver is missing. Install Towline with the extra `{engine}`.") from None
    raise SourceError(UNKNOWN_SCHEME)
