"""Writes journal entries as CSV or Beancount, one at a time."""

import csv
import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, TextIO

from towline.cli.output import plain
from towline.core.base.models import MAX_LIST_ITEMS
from towline.core.ledger.books.entries import LedgerEntry
from towline.core.query.language.export import inert
from towline.sdk.client import Client

Json = dict[str, Any]

ACCOUNTS = {
    "spend": "Expenses:Spend",
    "payable": "Liabilities:Payable",
    "promised": "Equity:Promised",
    "waiting": "Liabilities:Promises:Waiting",
    "held": "Liabilities:Promises:Held",
    "done": "Assets:Labour",
    "capacity": "Income:Labour",
}
NOTIONAL_ACCOUNTS = ACCOUNTS | {"spend": "Expenses:Notional", "payable": "Equity:FlatRate"}
"""Nobody is owed notional dollars, so they stay out of the real expenses."""

_METADATA = (
    "identity",
    "owner",
    "project",
    "task_id",
    "provider",
    "model",
    "response",
    "input_tokens",
    "output_tokens",
)


def entries(client: Client, books: Iterable[str], selection: Json) -> Iterator[Json]:
    for book in books:
        page: Json = {"cursor": None}
        while True:
            page = client.call(
                "ledger.entries", book=book, cursor=page["cursor"], limit=MAX_LIST_ITEMS, **selection
            )
            yield from page["entries"]
            if not page["cursor"]:
                break


def write_csv(rows: Iterable[Json], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(LedgerEntry.model_fields)
    for row in rows:
        cells = (row[name] for name in LedgerEntry.model_fields)
        writer.writerow(inert(json.dumps(cell) if isinstance(cell, dict) else cell) for cell in cells)


def write_beancount(rows: Iterable[Json], file: TextIO) -> None:
    file.write('option "operating_currency" "USD"\n\n')
    file.writelines(
        f"1970-01-01 open {name}\n" for name in sorted({*ACCOUNTS.values(), *NOTIONAL_ACCOUNTS.values()})
    )
    for row in rows:
        accounts = NOTIONAL_ACCOUNTS if row["notional"] else ACCOUNTS
        amount, unit = Decimal(row["amount"]), "LABOUR" if row["book"] == "labour" else "USD"
        tags = " #estimated" if row["estimated"] else ""
        lines = [
            f"\n{row['at'][:10]} * {_quoted(row['agent'] or '')} {_quoted(row['kind'])}{tags}",
            *(
                f"  {name}: {_quoted(row[name])}"
                for name in ("entry_id", "at", *_METADATA)
                if row[name] is not None
            ),
            f"  {accounts[row['debit']]}  {amount:f} {unit}",
            f"  {accounts[row['credit']]}  {-amount:f} {unit}\n",
        ]
        file.write("\n".join(lines))


def _quoted(value: object) -> str:
    return str(value) if isinstance(value, int) else json.dumps(plain(value), ensure_ascii=False)
