"""Each statement's declared row type agrees with the columns that it returns."""

import gc
from types import NoneType, UnionType
from typing import Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import pytest
from sqlalchemy import Column, select

import towline.core.query.service.records  # noqa: F401
from tests.ledger.support import spend
from towline.core.identity.rows import TokenRow
from towline.core.identity.tables import agents, tokens
from towline.core.store.sql import Query

NEVER_NULL_HERE = {
    ("Group", "key"): "the statement leaves out spend that has no key",
    ("Unread", "identity"): "the statement asks for the items of some identities",
    ("WantedThread", "ts"): "the statement asks for a `ts`",
    ("_Claim", "claim_ttl"): "a task that has been taken has one",
    ("_Correction", "corrects"): "the statement asks for entries that correct another",
    ("_Entry", "response"): "every entry of the money book has one",
    ("_Entry", "input_tokens"): "the same",
    ("_Entry", "output_tokens"): "the same",
    ("_Entry", "claim"): "the same",
    ("_Correction", "claim"): "the same",
    ("_FirstEntry", "response"): "the same",
    ("_FirstEntry", "claim"): "the same",
}


def types_in(annotation):
    if get_origin(annotation) is Literal:
        return {type(value) for value in get_args(annotation)}
    if get_origin(annotation) in (Union, UnionType):
        return set().union(*map(types_in, get_args(annotation)))
    return {annotation}


def outer_joined(clause):
    """SQLAlchemy's public `get_final_froms` would compile the statement for another dialect."""
    return {table for table, _, _, flags in getattr(clause, "_setup_joins", ()) if flags["isouter"]}


def disagreements(query):
    clause = query.clause("sqlite")
    columns = clause.exported_columns
    is_scalar = not issubclass(query.row, tuple)
    declared = {columns.keys()[0]: query.row | None} if is_scalar else get_type_hints(query.row)
    if list(declared) != columns.keys():
        return [f"{query.row.__name__} has {list(declared)}, and its statement {columns.keys()}"]
    optional_tables = outer_joined(clause)
    found = []
    for name, annotation in declared.items():
        column, allowed = columns[name], types_in(annotation)
        if not column.type._isnull and column.type.python_type not in allowed:
            found.append(f"{query.row.__name__}.{name} is {column.type.python_type.__name__}")
        may_be_null = isinstance(column, Column) and (column.nullable or column.table in optional_tables)
        if may_be_null and NoneType not in allowed and (query.row.__name__, name) not in NEVER_NULL_HERE:
            found.append(f"{query.row.__name__}.{name} may be null")
    return found


@pytest.mark.parametrize("database", ["sqlite"])
def test_every_row_type_agrees_with_its_statement(towline):
    # Some statements are built on first use.
    spend(towline.agent(), 5)
    towline.admin("budgets.set", limit_usd="1")
    for operation in ("spend.report", "ledger.entries", "ledger.totals", "ledger.check", "overview.get"):
        towline.admin(operation)
    queries = [each for each in gc.get_objects() if type(each) is Query]
    assert len(queries) > 150
    assert sorted({problem for query in queries for problem in disagreements(query)}) == []


class Wrong(NamedTuple):
    name: int
    owner: str
    role: str


def test_a_wrong_name_type_or_missing_none_is_noticed():
    joined = select(agents.c.name, agents.c.owner, tokens.c.role).outerjoin(
        tokens, tokens.c.id == agents.c.token_id
    )
    assert disagreements(Query(joined, Wrong)) == [
        "Wrong.name is str",
        "Wrong.owner may be null",
        "Wrong.role may be null",
    ]
    assert len(disagreements(Query(select(agents.c.name), Wrong))) == 1


def test_booleans_are_booleans_on_both_databases(towline):
    towline.token("flat", flat_rate=True)
    towline.token("metered")
    rows = towline.read(lambda tx: tx.all(Query(select(tokens).order_by(tokens.c.id), TokenRow)))
    assert [repr(row.flat_rate) for row in rows] == ["True", "False"]
