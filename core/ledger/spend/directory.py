"""Finds the response that a report is of, by any of its ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import insert

from towline.core.ledger.scopes import Party, digest
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.claims import Claim, Claims
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import entries, response_keys
from towline.core.store.sql import Sql, by_ids, upsert
from towline.core.store.transaction import Tx

_FIND = by_ids(response_keys, *response_keys.c)
_CLAIMS = by_ids(entries, entries.c.id, entries.c.claim)
_ADD = Sql(insert(response_keys))
_POINT = upsert(response_keys, lambda new: {"entry_id": new.entry_id})

Batch = list[tuple[Party, Claims]]


class Repeat(NamedTuple):
    """A claim with an id that is booked, or that an earlier claim of its batch has."""

    keys: tuple[int, ...]
    claim: Claim
    party: Party


class Directory:
    """Sorts a batch by what its ids name, whoever reported them."""

    def __init__(self, tx: Tx, token_id: int, batch: Batch) -> None:
        self._tx, self._token_id = tx, token_id
        self._new_keys = _all_keys(batch)
        self._entry_of: dict[int, int] = dict(tx.all(_FIND, ids=self._new_keys))
        self._repeats: list[Repeat] = []
        self._successors: dict[Response, Response] = {}
        self.new = batch
        """The claims that are the first of their responses."""
        self.copied: list[int] = []
        """The first entries that some claims say again word for word, which can add nothing."""
        self.merged: list[Response] = []
        """Booked responses that turned out to be another one, and are to be taken out of the books."""
        if self._entry_of or len(set(self._new_keys)) < len(self._new_keys):
            self._sort_out(batch)

    def _sort_out(self, batch: Batch) -> None:
        """The earliest claim of a response comes first, so that a replay does not give it its time."""
        entry_of, seen = self._entry_of, set(self._entry_of)
        shared = seen | {key for key, count in Counter(self._new_keys).items() if count > 1}
        first_claims = dict(self._tx.all(_CLAIMS, ids=sorted(set(entry_of.values()))))
        new_rows: list[list[int]] = [[] for _ in batch]
        doubtful = []
        for group, (_, claims) in enumerate(batch):
            for row, keys in enumerate(zip(*claims.keys, strict=True)):
                if shared.isdisjoint(keys):
                    new_rows[group].append(row)
                    continue
                entry, *others = set(map(entry_of.get, keys))
                if entry and not others and first_claims[entry] == claims.texts[row]:
                    self.copied.append(entry)
                else:
                    doubtful.append((claims.calls.at[row], claims.calls.places[row], group, row, keys))
        for _, _, group, row, keys in sorted(doubtful):
            party, claims = batch[group]
            if seen.isdisjoint(keys):
                new_rows[group].append(row)
            else:
                self._repeats.append(Repeat(keys, claims[row], party))
            seen.update(keys)
        self.new = [
            (party, claims.pick(rows)) for (party, claims), rows in zip(batch, new_rows, strict=True) if rows
        ]
        self._new_keys = list(dict.fromkeys(_all_keys(self.new)))

    def name_new(self, entry_ids: Iterable[Sequence[int]]) -> None:
        """Store the ids of the new responses, given their first entries."""
        entry_of, keys = self._entry_of, self._new_keys
        for (_, claims), ids in zip(self.new, entry_ids, strict=True):
            for column in claims.keys:
                entry_of.update(zip(column, ids, strict=True))
        if keys:
            self._tx.insert(_ADD, list(zip(keys, map(entry_of.__getitem__, keys), strict=True)))

    def take_repeats(self) -> list[Response]:
        """Merge the repeats into their responses, and return those. Call it after `name_new`."""
        entry_of = self._entry_of
        known = {key: entry_of[key] for one in self._repeats for key in one.keys if key in entry_of}
        stored = self._load(set(known.values()))
        named = {key: stored[entry] for key, entry in known.items()}
        for keys, claim, party in self._repeats:
            response = self._merge([self._current(named[key]) for key in keys if key in named], claim)
            for key in keys:
                named.setdefault(key, response)
            response.take(self._tx, claim, party)
        named |= {digest(response.name): response for response in self._successors}
        named = {key: self._current(response) for key, response in named.items()}
        if moved := [(key, r.entry_id) for key, r in named.items() if known.get(key) != r.entry_id]:
            self._tx.insert(_POINT, moved)
        return list(dict.fromkeys(named[one.keys[0]] for one in self._repeats))

    def _load(self, entry_ids: set[int]) -> dict[int, Response]:
        """A merge cannot find all the ids of the copy that it gives up, so the copy's name leads on."""
        stored: dict[int, Response] = {}
        led_to: dict[Response, int] = {}
        while entry_ids:
            stored |= (found := responses.load(self._tx, list(entry_ids)))
            gone = {digest(response.name): response for response in found.values() if response.voided}
            leads = self._tx.all(_FIND, ids=list(gone)) if gone else []
            led_to |= {gone[key]: entry for key, entry in leads if entry != gone[key].entry_id}
            entry_ids = {entry for _, entry in leads if entry not in stored}
        self._successors = {response: stored[entry] for response, entry in led_to.items()}
        return stored

    def _current(self, response: Response) -> Response:
        passed = []
        while response in self._successors:
            passed.append(response)
            response = self._successors[response]
        self._successors.update(dict.fromkeys(passed, response))
        return response

    def _merge(self, found: list[Response], claim: Claim) -> Response:
        """A report may be the first to link two ids that were booked apart.

        Only a copy that is plainly the same is given up, and only by its own token or an operator. So linking
        ids erases no spend.
        """
        found = list(dict.fromkeys(found))
        if len(found) == 1:
            return found[0]
        live = [response for response in found if not response.voided]
        kept = max(live or found, key=lambda response: (not self._may_retire(response), response.amount))
        for response in live:
            same = response.mark == kept.mark and response.amount <= max(kept.amount, claim.amount)
            if same and response is not kept and self._may_retire(response):
                response.voided, self._successors[response] = True, kept
                self.merged.append(response)
        return kept

    def _may_retire(self, response: Response) -> bool:
        return self._tx.caller.is_operator or set(response.shares) == {self._token_id}


def _all_keys(batch: Batch) -> list[int]:
    """In the index's order, so that each of its pages is visited once."""
    return sorted(chain.from_iterable(keys for _, claims in batch for keys in claims.keys))
