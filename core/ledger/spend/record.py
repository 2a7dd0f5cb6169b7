"""The ways in for usage."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from pydantic import Field

from towline.core.base.caller import TEAM, Role
from towline.core.base.errors import Forbidden, Invalid, NotFound
from towline.core.base.models import MAX_LIST_ITEMS, Input, Name, Output, Usd
from towline.core.base.units import to_usd
from towline.core.ledger import promises
from towline.core.ledger.books.journal import amount_of
from towline.core.ledger.scopes import Party, calling_party
from towline.core.ledger.spend import calls, responses
from towline.core.ledger.spend.booking import Booking, book, expect_booking
from towline.core.ledger.spend.calls import MAX_RESPONSES, Call, SpendRecord, UsageSeries
from towline.core.ledger.spend.catalog import load_bundled
from towline.core.ledger.spend.charges import Charge
from towline.core.ledger.spend.plans import note_plan
from towline.core.ledger.spend.pricing import Pricing
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.ledger.spend.twins import with_twins
from towline.core.ledger.spend.whole_sessions import note_whole_sessions, without_covered_sums
from towline.core.registry import Job, job, write
from towline.core.store.transaction import Tx

REPORTERS = TEAM - {Role.MEMBER}
MAX_CHARGES = 2 * MAX_LIST_ITEMS
MAX_SERIES_CHARGES = 2 * MAX_RESPONSES
COMMIT_AFTER_SECONDS = 0.06
CHARGES_AT_ONCE = 500
"""A series is booked in parts of this size, so that it never keeps other writes waiting for long."""


class SpendRecorded(Output):
    status: Literal["booked", "topped_up", "duplicate"]
    usd: Usd
    """The response's whole cost, as now booked."""
    added_usd: Usd
    """What this report added."""
    estimated: bool
    """The price is an estimate."""
    task_id: int | None
    """The task that it counts toward. It never counts toward a task that another token holds."""


class _Batch(Input):
    project: Name | None = None
    """For a caller that has no project of its own."""
    agent: Name | None = None
    """Operators only: the name to book it under."""


class SpendBatch(_Batch):
    records: list[SpendRecord] = Field(max_length=MAX_LIST_ITEMS)
    whole_sessions: list[Name] = Field(default_factory=list, max_length=MAX_LIST_ITEMS)
    """Claude Code sessions of which you report every call. Their transcripts' totals then add nothing."""


class SeriesBatch(_Batch):
    series: list[UsageSeries] = Field(max_length=MAX_RESPONSES)
    """They hold at most 10,000 responses in all. An `index` in the answer counts through them in order."""


class RefusedRecord(Output):
    index: int
    id: str
    message: str


class SpendBatchRecorded(Output):
    booked: int
    """How many responses were new."""
    topped_up: int
    duplicates: int
    added_usd: Usd
    added_tokens: int
    estimated_models: list[str]
    """Those with an estimated price among the responses that were booked or topped up."""
    refused: list[RefusedRecord]
    """The rest were booked all the same."""


@write("spend.record", REPORTERS)
def record(tx: Tx, args: SpendRecord) -> SpendRecorded:
    """Book what one response cost. Reporting it again adds nothing, unless the new report is larger."""
    if args.task_id is not None and not promises.find(tx, str(args.task_id)):
        raise NotFound(f"There is no task {args.task_id}. Send the usage again without task_id.")
    priced = Pricing(tx.services[PriceBook], calls.of_records([args], tx.now), tx.now, MAX_CHARGES).run()
    if priced.problems:
        raise Invalid(priced.problems[0].message)
    expect_booking(tx, priced.charges)
    booking = book(tx, priced.charges, calling_party(tx))
    note_plan(tx, [args])
    known = [*booking.known, *responses.load(tx, booking.copied).values()]
    task = (known[0].first if known else booking.entered[0]).party.task
    return SpendRecorded(
        status="topped_up" if booking.corrections else "booked" if booking.entered else "duplicate",
        usd=to_usd(amount_of(booking.entered) + sum(response.amount for response in known)),
        added_usd=to_usd(amount_of(booking.postings)),
        estimated=bool(booking.estimated_models)
        or any(s.estimated for r in known for s in r.shares.values()),
        task_id=int(task) if task else None,
    )


@job("spend.record_batch", REPORTERS)
async def record_batch(job: Job, args: SpendBatch) -> SpendBatchRecorded:
    """Book many responses in one commit. A record that cannot be priced is named, and stops no other."""
    priced = await _price(job, args, partial(calls.of_records, args.records), MAX_CHARGES)

    def write(tx: Tx) -> SpendBatchRecorded:
        note_plan(tx, args.records)
        note_whole_sessions(tx, args.whole_sessions)
        return _summary(priced, [book(tx, _not_seen_otherwise(tx, priced.charges), _payer(tx, args))])

    return await job.write(write)


@job("spend.record_series", REPORTERS)
async def record_series(job: Job, args: SeriesBatch) -> SpendBatchRecorded:
    """Like `spend.record_batch`, in a compact form for large amounts of usage, and in several commits."""
    if sum(len(series.ids) for series in args.series) > MAX_RESPONSES:
        raise Invalid(f"This is over the limit of {MAX_RESPONSES} responses. Send it in parts.")
    priced = await _price(job, args, lambda now: calls.of_series(args.series), MAX_SERIES_CHARGES)
    # The earliest report of a response gives it its time, in whichever part it falls.
    charges = sorted(priced.charges, key=lambda charge: charge.call.at)
    parts = [charges[start : start + CHARGES_AT_ONCE] for start in range(0, len(charges), CHARGES_AT_ONCE)]
    bookings: list[Booking] = []

    def book_for_a_turn(tx: Tx) -> list[Booking]:
        payer, turn_ends, booked = _payer(tx, args), time.monotonic() + COMMIT_AFTER_SECONDS, []
        for part in parts[len(bookings) :]:
            booked.append(book(tx, _not_seen_otherwise(tx, part), payer))
            if time.monotonic() >= turn_ends:
                break
        return booked

    while len(bookings) < len(parts):
        bookings += await job.write(book_for_a_turn)
    return _summary(priced, bookings)


def record_many(tx: Tx, records: Sequence[SpendRecord]) -> list[str]:
    """`spend.record_batch`, for use inside another write. It gives the reason for each record refused."""
    priced = Pricing(tx.services[PriceBook], calls.of_records(records, tx.now), tx.now, MAX_CHARGES).run()
    expect_booking(tx, priced.charges)
    note_plan(tx, records)
    book(tx, _not_seen_otherwise(tx, priced.charges), calling_party(tx))
    return [problem.message for problem in priced.problems]


async def _price(job: Job, args: _Batch, gather: Callable[[int], list[Call]], most: int) -> Pricing:
    if args.agent and not job.caller.is_operator:
        raise Forbidden("Only operators may book spend under another name.")
    await load_bundled()
    now = await job.read(lambda tx: tx.now)
    return await Pricing(job.services[PriceBook], gather(now), now, most).run_in_turns()


def _not_seen_otherwise(tx: Tx, charges: list[Charge]) -> list[Charge]:
    """Some rows of transcripts share no id with the gateway's or telemetry's reports of the same calls."""
    return with_twins(tx, without_covered_sums(tx, charges))


def _payer(tx: Tx, args: _Batch) -> Party:
    payer = calling_party(tx)
    return payer._replace(agent=args.agent or payer.agent, project=payer.project or args.project)


def _summary(priced: Pricing, bookings: list[Booking]) -> SpendBatchRecorded:
    postings = [posting for booking in bookings for posting in booking.postings]
    booked = sum(len(booking.entered) for booking in bookings)
    topped_up = len({posting.corrects for posting in postings if posting.kind == "top_up"})
    return SpendBatchRecorded(
        booked=booked,
        topped_up=topped_up,
        duplicates=len(priced.charges) - booked - topped_up,
        added_usd=to_usd(amount_of(postings)),
        added_tokens=sum(posting.input_tokens + posting.output_tokens for posting in postings),
        estimated_models=sorted({model for booking in bookings for model in booking.estimated_models}),
        refused=[RefusedRecord(index=at, id=name, message=why) for at, name, why in sorted(priced.problems)],
    )
