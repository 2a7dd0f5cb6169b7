"""The parts of a URL, for the drivers that take none."""

from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from towline.core.query.sources.model import SourceError


class Address(NamedTuple):
    host: str
    port: int | None
    user: str
    password: str
    path: list[str]
    options: dict[str, str]


def address_of(url: str, known_options: Collection[str]) -> Address:
    invalid = SourceError(
        "Its URL is not valid. It needs a user and a host, and signs such as / and # in a password are "
        "written %2F and %23."
    )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise invalid from None
    if not parts.hostname or not parts.username or parts.fragment:
        raise invalid
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if not options.keys() <= set(known_options):
        raise SourceError(f"Its URL has an unknown option. There are: {', '.join(known_options)}.")
    path = [unquote(name) for name in parts.path.split("/") if name]
    return Address(
        parts.hostname, port, unquote(parts.username), unquote(parts.password or ""), path, options
    )
