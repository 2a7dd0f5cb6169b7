import hashlib
import json
import random

import pytest
import rfc8785

from tests.query.conftest import BY_REGION, computation, query, rows
from tests.support.outside import shared_data
from towline.core.base.errors import CannotStart
from towline.core.query.planning.hashes import canonical


def digest(value):
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_the_rfc_8785_vectors(name):
    given, expected = (
        shared_data(f"rfc8785/{side}/{name}.json").read_bytes() for side in ("input", "output")
    )
    assert canonical(json.loads(given)) == expected


def test_canonical_json_orders_keys_by_utf_16_and_writes_numbers_as_javascript_does():
    value = {"\ufb01": 1e21, "\U0001f6a2": 2.0, "a": [1e-7, "\x1f"]}
    assert canonical(value).decode() == '{"a":[1e-7,"\\u001f"],"\U0001f6a2":2,"\ufb01":1e+21}'


@pytest.mark.parametrize(
    "request_", [query(**BY_REGION | {"aggregation": "avg"}), computation("stats.median", [1, 2.5])]
)
def test_an_answers_hashes_can_be_recomputed_from_its_json(tools, request_):
    answer = json.loads(json.dumps(tools.query_data(request_)))
    if answer["kind"] == "query":
        plan, result = digest(answer["plan"]), digest(answer["data"] | {"total_rows": answer["total_rows"]})
        assert (answer["plan_hash"], answer["result_hash"]) == (plan, result)
    else:
        plan, result = digest(answer["invocation"]), digest({"value": answer["value"]})
        assert (answer["invocation_hash"], answer["computation_hash"]) == (plan, result)
    parts = {"plan": plan, "data": answer["data_hash"], "result": result, "contract": answer["contract_hash"]}
    assert answer["replay_hash"] == digest(parts)


def test_one_intent_has_one_plan_however_it_is_written(tools):
    typed = tools.ask("median Revenue by REGION where rep in (ben, ana, ben) and units between 2.0 and 20")
    conditions = [
        {"column": "units", "op": "lte", "value": 20},
        {"column": "rep", "op": "in", "value": ["ana", "ben"]},
        {"column": "units", "op": "gte", "value": 2},
    ]
    metric = {"metric": "revenue", "aggregation": "percentile", "percentile": 50}
    spec = query(
        metrics=[metric], group_by=["region"], filter={"conditions": conditions}, order="desc", limit=100
    )
    assert typed["status"] == "ok" and typed == tools.query_data(spec)


def test_floats_and_ties_give_the_same_bytes_in_every_engine(open_tools):
    draw = random.Random(5)
    text = "k,x\n" + "".join(
        f"k{n % 500},{draw.gauss(0, 1):e}\n".replace("e", "1234567e") for n in range(20_000)
    )
    question = "count, sum x, avg x, stddev x, share of sum x by k top 7"
    first, second = (open_tools(t=text).ask(question) for _ in range(2))
    assert [row[0] for row in rows(first)] == ["k0", "k1", "k10", "k100", "k101", "k102", "k103"]
    assert json.dumps(first) == json.dumps(second)


def test_replay_keeps_the_pinned_period_and_notices_changed_data(open_tools, sales):
    now = [1_776_254_400_000_000]
    tools = open_tools(sales=sales, clock=lambda: now[0])
    answer = tools.ask("sum units last 30 days")
    now[0] *= 2
    assert (rows(answer), tools.replay(answer["replay_hash"])["replay"]) == ([[44]], "match")
    sales.write_text("other\n1\n")
    assert tools.replay(answer["replay_hash"][:12])["replay"] == "data_changed"


def test_a_pinned_contract_must_be_this_one(tools, open_tools):
    contract = tools.list_sources()["contract_hash"]
    assert open_tools({"query": {"contract_hash": contract}}).list_sources()["contract_hash"] == contract
    with pytest.raises(CannotStart, match=contract):
        open_tools({"query": {"contract_hash": "0" * 64}})
