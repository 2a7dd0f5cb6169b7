"""Finds the response that a report is of, by any of its ids."""

from sqlalchemy import select

from towline.core.ledger.spend import responses
from towline.core.ledger.spend.pricing import Claim
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import response_keys
from towline.core.store.sql import Sql, one_of, upsert
from towline.core.store.transaction import Tx

_c = response_keys.c
_FIND = Sql(select(response_keys).where(one_of(_c.key, "keys")))
_SAVE = upsert(response_keys, lambda new: {"entry_id": new.entry_id})


class Directory:
    """The responses that some ids name, for one token. Its own ids are believed; others' need evidence."""

    def __init__(self, tx: Tx, token_id: int, keys: list[str]) -> None:
        self._tx, self._token_id = tx, token_id
        self._own: dict[str, Response] = {}
        self._others: dict[str, list[Response]] = {}
        self._unsaved: list[str] = []
        self.merged: list[Response] = []
        """Booked responses that turned out to be another one, and are to be taken out of the books."""
        rows = sorted(tx.all(_FIND, keys=keys), key=lambda row: row.entry_id)
        stored = responses.load(tx, list({row.entry_id for row in rows}))
        for row in rows:
            if row.token_id == token_id:
                self._own[row.key] = stored[row.entry_id]
            else:
                self._others.setdefault(row.key, []).append(stored[row.entry_id])

    def named(self, key: str) -> Response:
        return self._own[key]

    def response_to(self, claim: Claim) -> Response:
        found, new_keys = [], []
        for key in claim.keys:
            if own := self._own.get(key):
                found.append(own)
                continue
            new_keys.append(key)
            if others := self._others.get(key):
                trusted = self._tx.caller.is_operator
                found += (other for other in others if other.is_same(claim, trusted=trusted))
        if not found:
            response = Response(claim.keys[0], claim.at, {})
        else:
            response = self._merge(list(dict.fromkeys(found)), claim)
        for key in new_keys:
            self._own[key] = response
        self._unsaved += new_keys
        return response

    def save(self) -> None:
        if self._unsaved:
            token_id, own = self._token_id, self._own
            rows = [
                {"key": key, "token_id": token_id, "entry_id": own[key].entry_id}
                for key in sorted(self._unsaved)
            ]
            self._tx.run_many(_SAVE, rows)

    def _merge(self, found: list[Response], claim: Claim) -> Response:
        """A report may be the first to link two ids that were booked apart.

        A token gives up only a copy that is its alone and plainly the same, so linking ids erases no spend.
        """
        if len(found) == 1:
            return found[0]
        live = [response for response in found if not response.voided] or found
        kept = max(live, key=lambda response: (set(response.shares) != {self._token_id}, response.amount))
        for response in live:
            spare = response is not kept and not response.voided and set(response.shares) == {self._token_id}
            same = kept.has_prompt(claim) and response.has_prompt(claim)
            if spare and same and response.amount <= max(kept.amount, claim.amount):
                self._retire(response, kept)
        return kept

    def _retire(self, response: Response, kept: Response) -> None:
        response.voided = True
        if response.entry_id is not None:
            self.merged.append(response)
        for key, named in self._own.items():
            if named is response:
                self._own[key] = kept
                self._unsaved.append(key)
