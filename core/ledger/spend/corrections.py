"""An operator's corrections. Each is a new entry, at the time of the one it corrects."""

from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field
from sqlalchemy import bindparam, func, select

from towline.core.base.caller import OPERATORS
from towline.core.base.errors import Invalid, NotFound
from towline.core.base.models import Id, Input, Line, Name, Output, Usd
from towline.core.base.units import nanos_as_dollars, to_usd
from towline.core.conversation.outbox.notices import announce
from towline.core.ledger.books.journal import amount_of
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.booking import follow_up
from towline.core.ledger.spend.catalog import load_bundled
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.ledger.tables import entries, parties
from towline.core.registry import Job, job, write
from towline.core.store.sql import Query
from towline.core.store.transaction import Tx

PER_COMMIT = 250


class _PricedEntry(NamedTuple):
    id: int
    first: int


_c = entries.c
_first = func.coalesce(_c.corrects, _c.id).label("first")
_OF_MODEL = Query(
    select(_c.id, _first)
    .join_from(entries, parties, parties.c.id == _c.party_id)
    .where(_c.id > bindparam("after"), _c.id <= bindparam("last"), _c.tariff_id.is_not(None))
    .where(parties.c.model == bindparam("model"))
    .order_by(_c.id)
    .limit(PER_COMMIT),
    _PricedEntry,
)
_FIRST_OF = Query(select(_first).where(_c.id == bindparam("id"), _c.book == "money"), int)


class Reprice(Input):
    model: Name
    """As reports show it."""
    only_estimated: bool = True
    """If false, also correct what was booked at a known price that has since been overridden."""


class VoidSpend(Input):
    entry_id: Id
    """Any entry of the response, from `ledger.entries`."""
    reason: Annotated[Line, Field(pattern=r"\S")]


class Corrected(Output):
    responses: int
    change_usd: Usd
    message: str


@job("spend.reprice", OPERATORS)
async def reprice(job: Job, args: Reprice) -> Corrected:
    """Price a model's estimated usage again, once the config or the price list has its price."""
    await load_bundled()
    after, last = 0, await job.read(lambda tx: tx.counter("ledger_entry"))
    changes: list[int] = []
    while rows := await job.read(partial(_next_entries, model=args.model, after=after, last=last), slow=True):
        changes += await job.write(partial(_reprice, args=args, firsts=list({first for _, first in rows})))
        after = rows[-1].id
    if not after:
        raise NotFound(
            f"No priced usage of {args.model!r} is booked. `towline spend --by model` lists the models."
        )
    if not changes:
        message = (
            f"Nothing to reprice for {args.model}. If its price is still an estimate, "
            "run `towline spend refresh-prices`, or add it to [prices] in the config and restart the server."
        )
        return Corrected(responses=0, change_usd=to_usd(0), message=message)
    did = f"repriced {len(changes):,} of the responses of {args.model}"
    return await job.write(
        lambda tx: _report(tx, "budget.repriced", args.model, did, len(changes), sum(changes))
    )


@write("spend.void", OPERATORS)
def void(tx: Tx, args: VoidSpend) -> Corrected:
    """Take a wrongly reported response out of the totals. Reporting it again does not bring it back."""
    first = tx.first(_FIRST_OF, id=args.entry_id)
    if first is None:
        raise NotFound(f"The money book has no entry {args.entry_id}.")
    response = responses.load(tx, [first])[first]
    if response.voided:
        return Corrected(responses=0, change_usd=to_usd(0), message=f"{response.name} is already void.")
    response.voided = True
    postings = responses.settle(tx, [response], "void")
    follow_up(tx, postings)
    change = amount_of(postings)
    return _report(tx, "budget.voided", response.name, f"voided {response.name} ({args.reason})", 1, change)


def _next_entries(tx: Tx, **which: object) -> list[_PricedEntry]:
    return tx.all(_OF_MODEL, **which)


def _reprice(tx: Tx, args: Reprice, firsts: list[int]) -> list[int]:
    """By how much each response changed."""
    changed, changes = [], []
    for response in responses.load(tx, firsts).values():
        before, repriced = response.amount, False
        for share in response.shares.values():
            wanted = share.estimated or (share.tariff_id is not None and not args.only_estimated)
            if response.voided or not wanted or share.party.model != args.model:
                continue
            schedule = tx.services[PriceBook].schedule(share.party.provider or "", args.model, share.terms)
            if (tariff := schedule.tariff(response.at, share.counts)).id != share.tariff_id:
                try:
                    share.price(tariff.cost(share.counts), tariff)
                except Invalid as error:
                    raise Invalid(f"{response.name}: {error.message} Void it, and reprice again.") from None
                repriced = True
        if repriced:
            changed.append(response)
            changes.append(response.amount - before)
    if changed:
        follow_up(tx, responses.settle(tx, changed, "reprice"))
    return changes


def _report(tx: Tx, event: str, subject: str, did: str, count: int, change: int) -> Corrected:
    way = "adds" if change > 0 else "takes off"
    message = f"{tx.caller.label} {did}, which {way} {nanos_as_dollars(abs(change))}."
    tx.emit(event, subject, responses=count, change_usd=to_usd(change), message=message)
    announce(tx, event, message)
    return Corrected(responses=count, change_usd=to_usd(change), message=message)
