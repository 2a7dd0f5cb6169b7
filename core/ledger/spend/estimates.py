"""Tells the channel, once, of each thing that made a price an estimate."""

from collections.abc import Iterable

from towline.core.conversation.outbox.notices import announce
from towline.core.ledger.spend.tariffs import UNREAD, PriceBook, Terms
from towline.core.ledger.tables import announced
from towline.core.store.sql import upsert
from towline.core.store.transaction import Tx

MAX_NAMED = 5

_ANNOUNCE_ONCE = upsert(announced)


def announce_estimates(tx: Tx, guessed: Iterable[tuple[str | None, str | None, Terms]]) -> None:
    """`guessed` holds the provider, model and terms of each kind of usage that was estimated."""
    models: set[str] = set()
    doubts: set[str] = set()
    for provider, model, terms in guessed:
        if not provider or not model:
            continue
        schedule = tx.services[PriceBook].schedule(provider, model, terms)
        if schedule.guessed:
            models.add(model)
            continue
        # With nothing unpriced, the usage is older than the first price of its tier.
        for name, value in schedule.unpriced or terms:
            doubts.add(f"{value} ({model})" if name == UNREAD else f"the {name} {value} ({model})")

    if new := unannounced(tx, "model", models):
        text = (
            f"There is no known price for {_some_of(new)}, so its usage is booked at an estimate. "
            "An operator can run `towline spend refresh-prices` or add it to [prices] in the config, "
            "and then reprice it."
        )
        announce(tx, "spend.estimated", text, data={"model": new[0]})
    if new := unannounced(tx, "usage", doubts):
        text = (
            f"Towline has no sure price for part of some usage: {_some_of(new)}. "
            "Those entries are marked as estimated, and may differ from the bill."
        )
        announce(tx, "spend.estimated", text)


def unannounced(tx: Tx, kind: str, names: set[str]) -> list[str]:
    """Those that no earlier call was given."""
    return [name for name in sorted(names) if tx.run(_ANNOUNCE_ONCE, key=f"{kind}:{name}")]


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more
