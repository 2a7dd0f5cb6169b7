"""What listSources answers: only what the caller may use, in pages that fit a model's limit."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel

from towline.core.base.errors import TowlineError
from towline.core.query.execution import facts
from towline.core.query.execution.truncation import size
from towline.core.query.functions import catalogue
from towline.core.query.language.answers import (
    Capabilities,
    Decline,
    FunctionListing,
    SourceField,
    SourceListing,
    SourceMetric,
    TypeOperations,
    in_words,
)
from towline.core.query.language.limits import MAX_SHOWN_BYTES, MAX_SHOWN_ROWS
from towline.core.query.language.spec import ListSources
from towline.core.query.planning.computations import visible_functions
from towline.core.query.planning.contract import OPERATIONS, contract_hash
from towline.core.query.planning.explain import clip
from towline.core.query.planning.filters import row_restrictions
from towline.core.query.planning.metrics import named_metrics
from towline.core.query.planning.names import ask, matches, similar
from towline.core.query.planning.plan import TIMES
from towline.core.query.planning.policy import denied
from towline.core.query.planning.scope import Fields, Scope

Item = TypeVar("Item", bound=BaseModel)

MAX_SOURCE_BYTES = 12_000
"""The most that one source's fields take in a listing of all sources."""
SPARE_BYTES = 100
MAX_DESCRIBED_FIELDS = 30
"""How many fields of a listing get their range or values, each of which takes a query."""
MAX_LISTED_VALUES = 6
MAX_VALUE_CHARS = 60


def _fit(items: Iterable[Item], room: int) -> list[Item]:
    fitting = []
    for item in items:
        if (room := room - size(item) - len(", ")) < SPARE_BYTES:
            break
        fitting.append(item)
    return fitting


def _page(
    answer: Capabilities, page: list[Item], items: Iterable[Item], offset: int, total: int
) -> Capabilities:
    page += _fit(items, MAX_SHOWN_BYTES - size(answer))
    # An item too large for any page is passed over, so that paging always ends.
    end = offset + max(len(page), 1)
    answer.next_offset = end if end < total else None
    return answer


def capabilities(scope: Scope, asked: ListSources) -> Capabilities:
    answer = Capabilities(contract_hash=contract_hash())
    if asked.capabilitySearch or asked.module:
        return _functions(scope, asked, answer)
    answer.operations = {kind: TypeOperations(**allowed) for kind, allowed in OPERATIONS.items()}
    if asked.source:
        listing = _source(scope, scope.source(asked.source), asked.offset)
        fields, listing.fields, answer.sources = listing.fields, [], [listing]
        _page(answer, listing.fields, fields[asked.offset :], asked.offset, len(fields))
        listing.more_fields = max(0, len(fields) - asked.offset - len(listing.fields))
        return answer
    answer.modules = dict(Counter(entry.module for entry in visible_functions(scope.grant).values()))
    names = sorted(scope.sources(), key=lambda name: name in scope.built_in)
    listings = (_shortened(_source(scope, name)) for name in names[asked.offset :])
    return _page(answer, answer.sources, listings, asked.offset, len(names))


def _shortened(listing: SourceListing) -> SourceListing:
    fields = _fit(listing.fields, MAX_SOURCE_BYTES)
    return listing.model_copy(update={"fields": fields, "more_fields": len(listing.fields) - len(fields)})


def _describe(scope: Scope, listing: SourceListing, offset: int) -> None:
    source, zone = listing.name, scope.config.query.time_zone
    restrictions, table = row_restrictions(scope, [source]), scope.table(source)
    listing.rows = facts.row_count(scope, source, restrictions)
    unsure = {field.name for field in table.fields if field.problem}
    unsure |= {doubt.column for doubt in table.doubts if doubt.column and doubt.kind == "value"}
    for field in listing.fields[offset : offset + MAX_DESCRIBED_FIELDS]:
        if field.name in unsure:
            continue
        if field.type in TIMES and (days := facts.days(scope, source, field.name, restrictions, zone)):
            field.range = [days[0].isoformat(), days[-1].isoformat()]
        elif known := Counter(facts.known_values(scope, source, field.name, restrictions)):
            common = (value for value, _ in known.most_common(MAX_LISTED_VALUES))
            field.values, field.distinct = (
                [value for value in common if len(value) <= MAX_VALUE_CHARS],
                len(known),
            )


def _source(scope: Scope, name: str, offset: int | None = None) -> SourceListing:
    """`offset` is given if this source is asked for alone."""
    own = scope.built_in.get(name)
    described = own or scope.config.sources.get(name)
    description = clip(described.description) if described else ""
    listing = SourceListing(name=name, description=description, fields=[], metrics=[], joins={})
    fields, synonyms = Fields(scope, name), scope.synonyms(name)
    try:
        # A built-in source's fields are known without reading the whole ledger.
        types = own.columns if own else {field.name: field.type for field in scope.table(name).fields}
        listing.fields = [
            SourceField(
                name=field, type=kind, synonyms=[other for other in synonyms if synonyms[other] == field]
            )
            for field, kind in types.items()
            if scope.grant.allows_field(name, field)
        ]
        # Counts and values would take a scan of every table in a database.
        if offset is not None or not (own or scope.transactions.runs_in_place(name)):
            _describe(scope, listing, offset or 0)
    except Decline as declined:
        listing.error = clip(in_words(declined.outcome))
        # A table that is too large to describe in time can still be asked about.
        if not (listing.fields and scope.transactions.runs_in_place(name)):
            return listing
    except TowlineError as error:
        return listing.model_copy(update={"error": error.message})
    metrics = (SourceMetric(name=key, description=m.description) for key, m in named_metrics(fields).items())
    listing.metrics = _fit(metrics, MAX_SOURCE_BYTES)
    listing.joins = {key: join.to for key, join in fields.visible_joins(name).items()}
    return listing


def _functions(scope: Scope, asked: ListSources, answer: Capabilities) -> Capabilities:
    entries = list(visible_functions(scope.grant).values())
    if asked.module:
        modules = dict.fromkeys(entry.module for entry in entries)
        if len(found := matches(asked.module, modules)) != 1:
            if matches(asked.module, catalogue.modules()):
                raise denied("function")
            why = f'There is no module "{asked.module}".'
            raise ask(
                "function", asked.module, why, "Which module do you mean?", similar(asked.module, modules)
            )
        entries = [entry for entry in entries if entry.module == found[0]]
    if asked.capabilitySearch:
        entries = catalogue.search(asked.capabilitySearch, entries)
    listings = (
        FunctionListing(module=e.module, function=e.name, signature=e.signature, description=e.description)
        for e in entries[asked.offset :]
    )
    page = islice(listings, MAX_SHOWN_ROWS if asked.capabilitySearch else None)
    return _page(answer, answer.functions, page, asked.offset, len(entries))
