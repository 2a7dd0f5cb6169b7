"""Tells apart responses that share an id.

Relays give every response the same id, and programs count from `call-0`. A report whose id belongs to another
response is renamed after what sets it apart, as in `call-0~5f1c09a2b7e3d844`. The same report always gets the
same name, so it is still booked once.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import select

from towline.core.base.clock import HOUR
from towline.core.ledger.rows import ResponseKeyRow
from towline.core.ledger.scopes import Party, digest
from towline.core.ledger.spend.charges import Charge, from_journal
from towline.core.ledger.spend.tariffs import PriceBook
from towline.core.ledger.spend.whole_sessions import UNLISTED
from towline.core.ledger.tables import entries, parties, response_keys
from towline.core.store.sql import Query, by_ids, one_of
from towline.core.store.transaction import Tx

FAR_APART = 2 * HOUR

_FROM_CONTENT = ("codex:", UNLISTED)
"""The transcript reader builds these from a session's id and running totals. A fork repeats them later."""
_REPLY = "claude-reply:"
"""The reader names a reply so if its id may be a relay's. Two with different such names are two responses."""
_RANDOM = re.compile(r"(msg|req|resp|chatcmpl|gen)[-_][\w-]{16}")
_UUID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}", re.IGNORECASE)
_PROVIDERS_PREFIXES = ("msg_", "req_", "resp_", "chatcmpl-")
_COUNTER = re.compile(r"([A-Za-z]*\d{0,8}[-_:/.# ]){0,8}[A-Z]?[a-z]*\d{1,6}")

Batch = list[tuple[Party, Charge]]


class _FirstEntry(NamedTuple):
    id: int
    at: int
    party_id: int
    response: str
    claim: str


class _Correction(NamedTuple):
    corrects: int
    claim: str


class _Reporter(NamedTuple):
    id: int
    token_id: int
    model: str | None


FIND = by_ids(response_keys, ResponseKeyRow, *response_keys.c)
_FIRST_ENTRIES = by_ids(entries, _FirstEntry, *(entries.c[name] for name in _FirstEntry._fields))
_REPORTERS = by_ids(parties, _Reporter, *(parties.c[name] for name in _Reporter._fields))
_CORRECTIONS = Query(
    select(entries.c.corrects, entries.c.claim)
    .where(one_of(entries.c.corrects, "ids"), entries.c.corrects.is_not(None))
    .order_by(entries.c.id),
    _Correction,
)


@dataclass(slots=True)
class _Known:
    """What is known of the response that has an id."""

    name: str
    token_id: int
    model: str | None
    at: int
    text: str
    """Its usage, as the journal keeps it."""


def booked_keys(tx: Tx, keys: list[int]) -> dict[int, int]:
    """The first entry that each leads to. Sorted keys visit each page of the index once."""
    return dict(tx.all(FIND, ids=sorted(keys))) if keys else {}


class Namesakes:
    """Looks up a batch's ids, and renames the reports that are not of the responses that have them."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self._known: dict[int, _Known] = {}
        self.entry_of: dict[int, int] = {}
        """The first entry that each booked key leads to."""
        self.first_entries: dict[int, _FirstEntry] = {}
        self._reporters: dict[int, _Reporter] = {}
        self.copied: list[int] = []
        """The first entries that reports said again word for word, as most do in a second import."""

    def separate(self, batch: Batch) -> Batch:
        """The batch without its copies, and in which reports share a key only if they are of one response."""
        keys = [key for _, charge in batch for key in charge.keys]
        self._look_up(keys)
        if not self.entry_of and len(set(keys)) == len(keys):
            return batch
        batch = self._without_copies(batch)
        self._recall([key for _, charge in batch for key in charge.keys])
        # A report whose ids nothing else has is settled already.
        shared = {key for key, uses in Counter(keys).items() if uses > 1} | self.entry_of.keys()
        unsettled = [place for place, (_, charge) in enumerate(batch) if not shared.isdisjoint(charge.keys)]
        while unsettled:
            choices = {
                place: self._other_names(*batch[place], taken)
                for place in unsettled
                if (taken := self._claim(*batch[place]))
            }
            offered = [names for of_charge in choices.values() for names in of_charge.values()]
            keys = [digest(name) for names in offered for name in names]
            self._look_up(keys)
            self._recall(keys)
            unsettled = []
            for place, of_charge in choices.items():
                party, charge = batch[place]
                names = filter(None, (of_charge.get(one, [one]) for one in charge.call.ids))
                call = replace(charge.call, ids=tuple(self._choose(party, charge, each) for each in names))
                batch[place] = party, Charge(call, charge.counts, charge.terms, charge.amount, charge.tariff)
                if self._claim(*batch[place]):
                    unsettled.append(place)
        return batch

    def _look_up(self, keys: list[int]) -> None:
        tx = self._tx
        found = booked_keys(tx, keys)
        if not found:
            return
        firsts = tx.all(_FIRST_ENTRIES, ids=sorted(set(found.values())))
        reporters = tx.all(_REPORTERS, ids=list({row.party_id for row in firsts}))
        self.entry_of |= found
        self.first_entries |= {row.id: row for row in firsts}
        self._reporters |= {row.id: row for row in reporters}

    def only_entry(self, charge: Charge) -> _FirstEntry | None:
        """The first entry that all of the charge's ids lead to, if there is such a one."""
        entry = self.entry_of.get(charge.keys[0])
        for key in charge.keys[1:]:
            if self.entry_of.get(key) != entry:
                return None
        return None if entry is None else self.first_entries.get(entry)

    def _without_copies(self, batch: Batch) -> Batch:
        others = []
        for party, charge in batch:
            first = self.only_entry(charge)
            if first and first.claim == charge.text and first.at == charge.call.at:
                _, token_id, model = self._reporters[first.party_id]
                if model == party.model and (token_id == party.token_id or _RANDOM.match(charge.call.ids[0])):
                    self.copied.append(first.id)
                    continue
            others.append((party, charge))
        return others

    def _recall(self, keys: list[int]) -> None:
        """Learn how the responses that have these keys now stand."""
        entry_of = {key: self.entry_of[key] for key in keys if key in self.entry_of}
        if not entry_of:
            return
        entry_ids = sorted(set(entry_of.values()))
        latest_texts = dict(self._tx.all(_CORRECTIONS, ids=entry_ids))
        known = {}
        for entry in entry_ids:
            _, at, party_id, name, text = self.first_entries[entry]
            _, token_id, model = self._reporters[party_id]
            known[entry] = _Known(name, token_id, model, at, latest_texts.get(entry, text))
        self._known |= {key: known[entry] for key, entry in entry_of.items()}

    def _claim(self, party: Party, charge: Charge) -> list[str]:
        """The charge's ids that other responses have. If there are none, it takes the free ones."""
        holders = [self._known.get(key) for key in charge.keys]
        taken, own = [], None
        for name, holder in zip(charge.call.ids, holders, strict=True):
            if holder is None:
                continue
            if self._is_same(holder, party, charge, name) or self._is_proven(holder, party, charge, holders):
                own = holder
            else:
                taken.append(name)
        if not taken:
            if own is None:
                own = _Known(charge.call.ids[0], party.token_id, party.model, charge.call.at, charge.text)
            elif own.text != charge.text and not _prompt(own.text):
                own.text = charge.text
            for key in charge.keys:
                self._known.setdefault(key, own)
        return taken

    def _is_same(self, known: _Known, party: Party, charge: Charge, name: str) -> bool:
        call, same_token = charge.call, known.token_id == party.token_id
        if not same_token and _is_made_up(name, call.usage is not None and _has_counts(known.text)):
            return False
        if known.name != call.ids[0] and known.name.startswith(_REPLY) and call.ids[0].startswith(_REPLY):
            return False
        if abs(known.at - call.at) > FAR_APART:
            is_sent_again = same_token and not call.dated and _RANDOM.match(name)
            if not is_sent_again:
                return False
        if known.model != party.model and self._are_two_models(known.model, party.model):
            return False
        if known.text == charge.text:
            return True
        # A report that gives no prompt says nothing against either.
        before, now = _prompt(known.text), charge.counts.get("input_tokens")
        return not before or not now or before == now

    def _is_proven(self, known: _Known, party: Party, charge: Charge, holders: list[_Known | None]) -> bool:
        """Some ids leave no doubt, although a provider's own tools make a prompt grow during its response."""
        shared = {name for name, holder in zip(charge.call.ids, holders, strict=True) if holder is known}
        if any(name.startswith(_FROM_CONTENT) for name in shared):
            return True
        is_its_own = known.token_id == party.token_id or self._tx.caller.is_operator
        return is_its_own and sum(bool(_RANDOM.match(name)) for name in shared) > 1

    def _are_two_models(self, one: str | None, other: str | None) -> bool:
        """A name that is not listed may be a deployment of a listed model."""
        if one is None or other is None:
            return False
        listed = list(map(self._tx.services[PriceBook].catalog.listed_name, (one, other)))
        if all(listed):
            return listed[0] != listed[1]
        return not any(listed) and not (one in other or other in one)

    def _other_names(self, party: Party, charge: Charge, taken: list[str]) -> dict[str, list[str]]:
        """For each id, the charge's name in its own span of time, and in the spans on either side."""
        model = party.model and (self._tx.services[PriceBook].catalog.listed_name(party.model) or party.model)
        span = charge.call.at // FAR_APART
        names: dict[str, list[str]] = {}
        for name in taken:
            if "~" in name and name != charge.call.ids[0] and charge.call.ids[0].startswith(_REPLY):
                # Its twin has even the other name, and its own is enough.
                names[name] = []
                continue
            token_id = party.token_id if _is_made_up(name, charge.call.usage is not None) else None
            marks = [[token_id, model, charge.counts.get("input_tokens"), span + n] for n in (0, -1, 1)]
            names[name] = [f"{name}~{digest(mark) % 2**64:016x}" for mark in marks]
        return names

    def _choose(self, party: Party, charge: Charge, names: list[str]) -> str:
        for name in names:
            if (known := self._known.get(digest(name))) and self._is_same(known, party, charge, name):
                return name
        return names[0]


@lru_cache(maxsize=64)
def _prompt(text: str) -> int:
    return from_journal(text)[1].get("input_tokens", 0)


def _has_counts(text: str) -> bool:
    return bool(from_journal(text)[1])


def _is_made_up(name: str, with_usage: bool) -> bool:
    """A provider's id is long and random. Or else it comes with usage, and is not a program's counter."""
    name = name.partition("~")[0]
    if _RANDOM.match(name) or _UUID.match(name):
        return False
    if not with_usage:
        return True
    return not name.startswith(_PROVIDERS_PREFIXES) and bool(_COUNTER.fullmatch(name))
