"""Finds the response that a report is of, by any of its ids."""

from towline.core.ledger.books.journal import Posting
from towline.core.ledger.scopes import digest
from towline.core.ledger.spend import responses
from towline.core.ledger.spend.charges import Charge
from towline.core.ledger.spend.namesakes import FIND, Batch, Namesakes
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import response_keys
from towline.core.store.sql import upsert
from towline.core.store.transaction import Tx

_POINT = upsert(response_keys, lambda new: {"entry_id": new.entry_id})


class Matcher:
    """Divides a batch into new responses, exact copies and repeats, whoever reported them before."""

    def __init__(self, tx: Tx, token_id: int, batch: Batch) -> None:
        self._tx, self._token_id = tx, token_id
        self.new: Batch = []
        """The charges that are the first of their responses."""
        self.copied: list[int] = []
        """The first entries that some charges say again word for word, which can add nothing."""
        self.merged: list[Response] = []
        """Booked responses that turned out to be another one, and are to be taken out of the books."""
        self._repeats: Batch = []
        """The other charges with an id that is booked, or that an earlier charge of the batch has."""
        self._successors: dict[Response, Response] = {}

        # The earliest report of a response comes first, so that a replay does not give it its time.
        namesakes = Namesakes(tx)
        batch = namesakes.separate(sorted(batch, key=lambda pair: pair[1].call.at))
        self._entry_of = namesakes.entry_of
        self.copied += namesakes.copied
        seen = set(self._entry_of)
        for party, charge in batch:
            if seen.isdisjoint(charge.keys):
                self.new.append((party, charge))
            elif (first := namesakes.only_entry(charge)) and first.claim == charge.text:
                self.copied.append(first.id)
            else:
                self._repeats.append((party, charge))
            seen.update(charge.keys)

    def name_new(self, first_entries: list[Posting]) -> None:
        """Store the ids of the new responses, given their first entries."""
        named: dict[int, int] = {}
        for (_, charge), posting in zip(self.new, first_entries, strict=True):
            for key in charge.keys:
                named[key] = posting.id
        if named:
            self._tx.insert(response_keys, [(key, named[key]) for key in sorted(named)])
        self._entry_of.update(named)

    def take_repeats(self) -> list[Response]:
        """Merge the repeats into their responses, and return those. Call it after `name_new`."""
        if not self._repeats:
            return []
        keys = [key for _, charge in self._repeats for key in charge.keys]
        stored_entry = {key: self._entry_of[key] for key in keys if key in self._entry_of}
        loaded = self._load(set(stored_entry.values()))
        response_of = {key: loaded[entry] for key, entry in stored_entry.items()}
        for party, charge in self._repeats:
            candidates = [self._current(response_of[key]) for key in charge.keys if key in response_of]
            response = self._merge(candidates, charge)
            for key in charge.keys:
                response_of.setdefault(key, response)
            response.take(self._tx, charge, party)
        for given_up in self._successors:
            response_of[digest(given_up.name)] = given_up

        moved = []
        for key, response in response_of.items():
            entry = self._current(response).entry_id
            if stored_entry.get(key) != entry:
                moved.append((key, entry))
        if moved:
            self._tx.run_tuples(_POINT, moved)
        repeated = [self._current(response_of[charge.keys[0]]) for _, charge in self._repeats]
        return list(dict.fromkeys(repeated))

    def _load(self, entry_ids: set[int]) -> dict[int, Response]:
        """A merge cannot find all the ids of the copy that it gives up, so the copy's name leads on."""
        stored: dict[int, Response] = {}
        led_to: dict[Response, int] = {}
        while entry_ids:
            stored |= (found := responses.load(self._tx, list(entry_ids)))
            gone = {digest(response.name): response for response in found.values() if response.voided}
            leads = self._tx.all(FIND, ids=list(gone)) if gone else []
            led_to |= {gone[key]: entry for key, entry in leads if entry != gone[key].entry_id}
            entry_ids = {entry for _, entry in leads if entry not in stored}
        self._successors = {response: stored[entry] for response, entry in led_to.items()}
        return stored

    def _current(self, response: Response) -> Response:
        if response not in self._successors:
            return response
        passed = []
        while response in self._successors:
            passed.append(response)
            response = self._successors[response]
        self._successors.update(dict.fromkeys(passed, response))
        return response

    def _merge(self, found: list[Response], charge: Charge) -> Response:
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
            same = response.mark == kept.mark and response.amount <= max(kept.amount, charge.amount)
            if same and response is not kept and self._may_retire(response):
                response.voided, self._successors[response] = True, kept
                self.merged.append(response)
        return kept

    def _may_retire(self, response: Response) -> bool:
        return self._tx.caller.is_operator or set(response.shares) == {self._token_id}
