"""Fetches a newer price list, and has every replica use it."""

import asyncio
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import structlog
from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import bindparam, select

from towline.core.base.caller import OPERATORS, TEAM
from towline.core.base.clock import DAY, HOUR, to_datetime, to_micros
from towline.core.base.errors import Invalid
from towline.core.base.models import Input, Output
from towline.core.ledger.config import LedgerConfig
from towline.core.ledger.spend.catalog import Catalog, bundled, load_bundled
from towline.core.ledger.spend.tables import price_list
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.registry import Job, job
from towline.core.store.sql import Query, upsert
from towline.core.store.store import Store
from towline.core.store.transaction import Tx

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo
    from genai_prices.units import UnitRegistry

MAX_BYTES = 32 * 1024 * 1024
FETCH_SECONDS = 25
CHECK_SECONDS = 30
RETRY_AFTER = HOUR

_CHECKED_ON = re.compile(r"(?:verified|checked)\D{0,20}(\d{4}-\d\d-\d\d)", re.IGNORECASE)

log = structlog.get_logger()


class _StoredList(NamedTuple):
    fetched_at: int
    document: str


_STORE = upsert(price_list, lambda new: {"fetched_at": new.fetched_at, "document": new.document})
_OTHER = Query(
    select(price_list.c.fetched_at, price_list.c.document).where(
        price_list.c.fetched_at != bindparam("than")
    ),
    _StoredList,
)


class AboutPrices(Input):
    pass


class PriceListStatus(Output):
    fetched: bool
    """False for the list that was installed with the server."""
    as_of: datetime
    """When it was fetched. For the installed list, the last day on which its makers checked a price."""
    age_days: int
    models: int
    refresh_hours: int | None
    message: str


@job("spend.prices", TEAM)
async def prices(job: Job, args: AboutPrices) -> PriceListStatus:
    """Say which price list is in use, and how old it is."""
    await load_stored(job.store)
    await load_bundled()
    return await job.read(_status)


@job("spend.refresh_prices", OPERATORS)
async def refresh_prices(job: Job, args: AboutPrices) -> PriceListStatus:
    """Fetch the latest price list, and price new usage by it. What is booked stays as it is."""
    await _refresh(job.store)
    return await job.read(_status)


async def keep_fresh(store: Store) -> None:
    """Take up the lists that other replicas fetch, and fetch one whenever the config's schedule says so."""
    hours, book, tried_at = (
        store.config[LedgerConfig].spend.refresh_prices_hours,
        store.services[PriceBook],
        0,
    )
    while True:
        try:
            await load_stored(store)
            now = await store.read(lambda tx: tx.now)
            # A time in the future was set by a wrong clock, and holds nothing up.
            is_fresh = hours is None or 0 <= now - (book.fetched_at or 0) < hours * HOUR
            if not is_fresh and not 0 <= now - tried_at < RETRY_AFTER:
                tried_at = now
                await _refresh(store)
        except Exception as error:
            log.warning("prices_not_refreshed", error=str(error))
        await asyncio.sleep(CHECK_SECONDS)


async def load_stored(store: Store) -> None:
    """Use the stored list, unless an upgrade has since installed a newer one."""
    book = store.services[PriceBook]
    stored = await store.read(lambda tx: tx.first(_OTHER, than=book.fetched_at or 0))
    if stored is None:
        return
    await load_bundled()
    if stored.fetched_at >= _bundled_as_of():
        try:
            book.use(await asyncio.to_thread(_parse, stored.document), stored.fetched_at)
        except Invalid as error:
            log.warning("stored_prices_unreadable", error=error.message)


async def _refresh(store: Store) -> None:
    await load_bundled()
    document = await _fetch(store.config[LedgerConfig].spend.prices_url)
    catalog = await asyncio.to_thread(_parse, document)

    def keep(tx: Tx) -> int:
        tx.run(_STORE, id=1, fetched_at=tx.now, document=document)
        tx.emit("spend.prices_refreshed", "prices", models=_count_models(catalog))
        return tx.now

    store.services[PriceBook].use(catalog, await store.write(keep))


async def _fetch(url: str | None) -> str:
    import httpx
    from genai_prices.update_prices import DEFAULT_UPDATE_URL

    body = bytearray()
    try:
        async with (
            asyncio.timeout(FETCH_SECONDS),
            await asyncio.to_thread(httpx.AsyncClient, follow_redirects=True) as client,
            client.stream("GET", url or DEFAULT_UPDATE_URL) as response,
        ):
            if not response.is_success:
                raise _not_refreshed(f"its server answered HTTP {response.status_code}")
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > MAX_BYTES:
                    raise _not_refreshed(f"it is over the limit of {MAX_BYTES // 2**20} MiB")
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise _not_refreshed(str(error) or type(error).__name__) from None
    return body.decode("utf-8-sig", errors="replace")


def _parse(document: str) -> Catalog:
    """The library reads only a list that it has fetched itself, so this builds its types from the JSON."""
    from genai_prices.types import ModelPrice, Provider, TieredPrices
    from genai_prices.units import UnitRegistry

    read_rates = TypeAdapter(dict[str, Decimal | TieredPrices | None]).validate_python
    read_providers = TypeAdapter(list[Provider], config=ConfigDict(arbitrary_types_allowed=True))

    def with_prices(fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(fields.get("prices"), dict):
            fields["prices"] = ModelPrice(**read_rates(fields["prices"]))
        # Usage is always read with the installed list's extractors.
        fields.pop("extractors", None)
        return fields

    try:
        raw, units = json.loads(document, object_hook=with_prices), bundled().units
        if isinstance(raw, dict):
            raw, units = raw["providers"], UnitRegistry(raw["units"])
        # One at a time, so that other threads get their turns.
        providers = [read_providers.validate_python([provider])[0] for provider in raw]
        rates = [rate for provider in providers for model in provider.models for rate in _rates(model, units)]
        if not rates or min(rates) < 0:
            raise _not_refreshed("it has no prices, or a negative one")
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise _not_refreshed("it is not in the format of genai-prices") from None
    # A team's own list need not repeat the providers that it has nothing to say about.
    listed = {provider.id for provider in providers}
    return Catalog(providers + [one for one in bundled().providers if one.id not in listed], units)


def _rates(model: "ModelInfo", units: "UnitRegistry") -> Iterator[Decimal]:
    """Raises `LookupError` if a rate is for a unit that the list does not define."""
    dated: list[Any] = list(model.prices) if isinstance(model.prices, list) else [model]
    for priced in (*dated, *(model.price_variants or ())):
        for key, rate in vars(priced.prices).items():
            if rate is not None:
                units.unit_for_price_key(key)
                yield getattr(rate, "base", rate)
                yield from (tier.price for tier in getattr(rate, "tiers", ()))


def _not_refreshed(why: str) -> Invalid:
    return Invalid(
        f"The price list could not be refreshed ({why}), so the earlier prices stay in use. "
        "Check prices_url under [spend] in the config, and that the server can reach it."
    )


def _count_models(catalog: Catalog) -> int:
    return sum(len(provider.models) for provider in catalog.providers)


@cache
def _bundled_as_of() -> int:
    """The installed list has no date of its own, but its notes say when prices were checked."""
    notes = [one.price_comments or "" for seller in bundled().providers for one in seller.models]
    notes += [seller.price_comments or "" for seller in bundled().providers]
    day = max(_CHECKED_ON.findall("\n".join(notes)), default="1970-01-01")
    return to_micros(datetime.fromisoformat(day).replace(tzinfo=UTC))


def _status(tx: Tx) -> PriceListStatus:
    book = tx.services[PriceBook]
    as_of = book.fetched_at or _bundled_as_of()
    days, models = max(0, tx.now - as_of) // DAY, _count_models(book.catalog)
    when = f"{days} days ago" if days > 1 else "yesterday" if days else "today"
    if book.fetched_at:
        origin = f"was fetched {when}"
    else:
        origin = f"came with genai-prices {version('genai-prices')}, and was last checked {when}"
    return PriceListStatus(
        fetched=book.fetched_at is not None,
        as_of=to_datetime(as_of),
        age_days=days,
        models=models,
        refresh_hours=tx.config[LedgerConfig].spend.refresh_prices_hours,
        message=f"The price list has {models:,} models. It {origin}.",
    )
