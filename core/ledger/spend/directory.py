"""Finds the response that a report is of, by any of its ids."""

from sqlalchemy import select

from towline.core.ledger.spend import responses
from towline.core.ledger.spend.pricing import Claim
from towline.core.ledger.spend.responses import Response
from towline.core.ledger.tables import response_keys
from towline.core.store.sql import Sql, one_of, upsert
from towline.core.store.transaction import Tx

_FIND = Sql(select(response_keys).where(one_of(response_keys.c.id, "keys")))
_SAVE = upsert(response_keys, lambda new: {"entry_id": new.entry_id})


class Directory:
    """The responses that some ids name, whoever reported them."""

    def __init__(self, tx: Tx, token_id: int, keys: list[int]) -> None:
        self._tx, self._token_id = tx, token_id
        rows = tx.all(_FIND, keys=sorted(keys))
        stored = responses.load(tx, list({row.entry_id for row in rows}))
        self.named = {key: stored[entry_id] for key, entry_id in rows}
        self._unsaved: set[int] = set()
        self.merged: list[Response] = []
        """Booked responses that turned out to be another one, and are to be taken out of the books."""

    def response_to(self, claim: Claim) -> Response:
        named = self.named
        found = [named[key] for key in claim.keys if key in named]
        response = self._merge(found, claim) if found else Response(claim.name, claim.at, {})
        for key in claim.keys:
            if key not in named:
                named[key] = response
                self._unsaved.add(key)
        return response

    def save(self) -> None:
        if self._unsaved:
            self._tx.insert(_SAVE, [(key, self.named[key].entry_id) for key in sorted(self._unsaved)])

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
                self._retire(response, kept)
        return kept

    def _may_retire(self, response: Response) -> bool:
        return self._tx.caller.is_operator or set(response.shares) == {self._token_id}

    def _retire(self, response: Response, kept: Response) -> None:
        response.voided = True
        if response.entry_id is not None:
            self.merged.append(response)
        for key, named in self.named.items():
            if named is response:
                self.named[key] = kept
                self._unsaved.add(key)
