"""The ways in for usage."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from towline.core.caller import TEAM, Role
from towline.core.config import Config
from towline.core.errors import Forbidden, Invalid, NotFound
from towline.core.jobs import Job
from towline.core.ledger import promises
from towline.core.ledger.scopes import Party, calling_party
from towline.core.ledger.spend.booking import book, estimated_models
from towline.core.ledger.spend.formats import price_list
from towline.core.ledger.spend.pricing import Claim, SpendRecord, price
from towline.core.models import MAX_LIST_ITEMS, Input, Name, Output, Usd, to_usd
from towline.core.registry import job, write
from towline.core.store.transaction import Tx

REPORTERS = TEAM - {Role.MEMBER}
MAX_CLAIMS = 2 * MAX_LIST_ITEMS


class SpendRecorded(Output):
    status: Literal["booked", "topped_up", "duplicate"]
    usd: Usd
    """The response's whole cost, as now booked."""
    added_usd: Usd
    """What this report added."""
    estimated: bool
    """The price is a fallback."""
    task_id: int | None
    """The task that it counts toward. It never counts toward a task that another token holds."""


class SpendBatch(Input):
    records: list[SpendRecord] = Field(max_length=MAX_LIST_ITEMS)
    project: Name | None = None
    """For a caller that has no project of its own."""
    agent: Name | None = None
    """Operators only: the name to book it under."""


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
    refused: list[RefusedRecord]
    """The rest were booked all the same."""


@write("spend.record", REPORTERS)
def record(tx: Tx, args: SpendRecord) -> SpendRecorded:
    """Book what one response cost. Reporting it again adds nothing, unless the new report is larger."""
    if args.task_id is not None and not promises.find(tx, str(args.task_id)):
        raise NotFound(f"There is no task {args.task_id}. Send the usage again without task_id.")
    responses, postings = book(tx, price(tx.config, args, tx.now), calling_party(tx))
    task = responses[0].first.party.task
    return SpendRecorded(
        status="duplicate" if not postings else "booked" if postings[0].kind == "spend" else "topped_up",
        usd=to_usd(sum(response.amount for response in responses)),
        added_usd=to_usd(sum(posting.amount for posting in postings)),
        estimated=any(share.estimated for response in responses for share in response.shares.values()),
        task_id=int(task) if task else None,
    )


@job("spend.record_batch", REPORTERS)
async def record_batch(job: Job, args: SpendBatch) -> SpendBatchRecorded:
    """Book many responses in one commit. A record that cannot be priced is named, and stops no other."""
    if args.agent and not job.caller.is_operator:
        raise Forbidden("Only operators may book spend under another name.")
    await asyncio.to_thread(price_list)
    priced = _price_all(job.config, args.records, await job.read(lambda tx: tx.now))

    def write(tx: Tx) -> SpendBatchRecorded:
        payer = calling_party(tx)
        payer = payer._replace(agent=args.agent or payer.agent, project=payer.project or args.project)
        return _book_all(tx, *priced, payer)

    return await job.write(write)


def record_many(tx: Tx, records: Sequence[SpendRecord]) -> SpendBatchRecorded:
    """`spend.record_batch`, for use inside another write."""
    return _book_all(tx, *_price_all(tx.config, records, tx.now), calling_party(tx))


def _price_all(
    config: Config, records: Sequence[SpendRecord], now: int
) -> tuple[list[Claim], list[RefusedRecord]]:
    claims: list[Claim] = []
    refused = []
    for index, one in enumerate(records):
        try:
            if len(claims) >= MAX_CLAIMS:
                raise Invalid(
                    f"A batch holds at most {MAX_CLAIMS} responses and iterations. Send it in another."
                )
            claims += price(config, one, now)
        except Invalid as error:
            refused.append(RefusedRecord(index=index, id=one.id, message=error.message))
    return claims, refused


def _book_all(tx: Tx, claims: list[Claim], refused: list[RefusedRecord], payer: Party) -> SpendBatchRecorded:
    responses, postings = book(tx, claims, payer)
    booked = sum(posting.kind == "spend" for posting in postings)
    topped_up = len({posting.corrects for posting in postings if posting.kind == "top_up"})
    return SpendBatchRecorded(
        booked=booked,
        topped_up=topped_up,
        duplicates=len(claims) - booked - topped_up,
        added_usd=to_usd(sum(posting.amount for posting in postings)),
        added_tokens=sum(posting.input_tokens + posting.output_tokens for posting in postings),
        estimated_models=estimated_models(responses),
        refused=refused,
    )
