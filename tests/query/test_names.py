"""The tools never guess and never raise."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.query.conftest import BY_REGION, computation, query, rows, where
from towline.core.data_tools import DataTools
from towline.core.query.language.requests import clarified
from towline.core.query.language.text import parse

STATUSES = ("ok", "needs_clarification", "rejected", "error")


def test_case_spacing_and_synonyms_give_the_same_plan(open_tools, tmp_path):
    (path := tmp_path / "t.csv").write_text("Unit Price\n1\n2\n")
    tools = open_tools(price_list={"path": path, "synonyms": {"cost": "Unit Price"}})
    answers = [tools.ask(f"sum {name} from Price List") for name in ("unit_price", "UNITPRICE", "cost")]
    assert rows(answers[0]) == [[3]] and answers[0] == answers[1] == answers[2]


def test_a_name_that_fits_two_fields_is_a_question(open_tools):
    tools = open_tools(t=[{"net_sales": 1, "Net Sales": 2}])
    assert tools.ask("sum netsales")["candidates"] == ["net_sales", "Net Sales"]
    assert rows(tools.ask('sum "Net Sales"')) == [[2]]


@pytest.mark.parametrize(
    ("question", "candidate", "meant"),
    [
        ("sum revenu by region from sales", "revenue", "sum revenue by region from sales"),
        (
            "sum units from sales where regoin = regoin",
            "region",
            "sum units from sales where region = regoin",
        ),
        ("sum units from sals", "sales", "sum units from sales"),
        ("sum units", "orders", "sum units from orders"),
        ("margin, count from sales", "avg", "avg margin, count from sales"),
        ("count by month from orders", "shipped", "count by month of shipped from orders"),
        ("count from orders this year", "placed", "count from orders this year on placed"),
        ("stats.medain([1, 2])", "stats.median", "stats.median([1, 2])"),
    ],
)
def test_choosing_a_candidate_settles_the_question(open_tools, sales, question, candidate, meant):
    tools = open_tools(sales=sales, orders="placed,shipped,units\n2026-01-30,2026-02-02,4\n")
    asked = tools.ask(question)
    assert asked["status"] == "needs_clarification" and candidate in asked["candidates"]
    answer = tools.query_data(clarified(parse(question), asked["about"], asked["unclear"], candidate))
    assert answer["status"] == "ok" and answer == tools.ask(meant)


@pytest.mark.parametrize(
    ("change", "reason", "said"),
    [
        ({"groupby": "rep"}, "invalid_spec", "group_by"),
        ({"policy": {}}, "invalid_spec", "spec.policy"),
        ({"aggregation": "total"}, "invalid_spec", "count_distinct"),
        ({"limit": 0}, "invalid_spec", "spec.limit"),
        ({"limit": "5"}, "invalid_spec", "spec.limit"),
        ({"select": ["rep"]}, "invalid_spec", "exactly one"),
        ({"aggregation": "percentile"}, "invalid_spec", "percentile"),
        ({"aggregation": "percentile", "percentile": 0.95}, "invalid_spec", "Write 95"),
        ({"metric": "product"}, "type_mismatch", "text"),
        ({"filter": where("units", "gt", "many")}, "invalid_value", "number"),
        ({"filter": where("day", "gt", "01/02/2026")}, "invalid_value", "2026-03-14"),
        ({"filter": where("units", "eq", [1, 2])}, "invalid_value", "use in"),
        ({"filter": where("units", "eq")}, "invalid_value", "is_null"),
        ({"filter": where("units", "eq", {})}, "invalid_spec", "conditions.0.value"),
        ({"filter": where("region", "gt", 5)}, "type_mismatch", "text"),
        ({"filter": {"time_filter": "recently"}}, "unknown_period", "last_30_days"),
        ({"filter": {"time_filter": "last_2_hours"}}, "type_mismatch", "time of day"),
        ({"time_zone": "Europe/Pariss"}, "unknown_time_zone", "Europe/Paris"),
    ],
)
def test_a_wrong_spec_is_rejected_with_its_cause(tools, change, reason, said):
    answer = tools.query_data(query(**BY_REGION | change))
    assert (answer["status"], answer["rejection_reason"]) == ("rejected", reason)
    assert said in json.dumps([answer["explanation"], answer["candidates"]])


@pytest.mark.parametrize(
    "request_",
    [
        "{",
        b"\xff",
        None,
        5,
        [],
        {},
        {"spec": object()},
        query(metric="\ud800"),
        computation("stats.median", [float("nan")]),
    ],
    ids=lambda request: ascii(request).partition(" at 0x")[0],
)
def test_what_is_not_a_request_has_an_outcome(tools, request_):
    assert tools.query_data(request_)["status"] in ("rejected", "error")


def test_explain_runs_nothing_and_its_hash_is_no_executed_one(tools):
    request = query(**BY_REGION, filter=where("rep", "ne", "ana"))
    preview, answer = tools.explain_query(request), tools.query_data(request)
    assert preview["explanation"] == (
        "Sum of revenue by region from sales, where rep is not ana (empty values included), "
        "ordered by revenue descending, then region ascending, at most 100 rows."
    )
    assert "data" not in preview and preview["preview_hash"] not in json.dumps(answer)
    assert tools.replay(preview["preview_hash"])["code"] == "not_found"


def test_the_tool_definitions_describe_what_call_takes(tools):
    anthropic = {tool["name"]: tool["input_schema"] for tool in DataTools.anthropic_tools()}
    assert anthropic == {
        tool["function"]["name"]: tool["function"]["parameters"] for tool in tools.openai_tools()
    }
    examples = {"listSources": {"capabilitySearch": "median"}, "queryData": query(**BY_REGION)}
    for name, schema in anthropic.items():
        arguments = examples.get(name, computation("stats.median", [1, 2]))
        jsonschema.validate(arguments, schema)
        assert schema["type"] == "object" and len(json.dumps(schema)) < 9_000
        assert tools.call(name, json.dumps(arguments))["status"] == "ok"
    assert tools.call("querydata", {})["nearest_matches"][0] == "queryData"


def test_listings_are_paged_within_the_limit(open_tools):
    names = [f"{'é' * 150}{n}" for n in range(40)]
    tools = open_tools(wide=[dict.fromkeys(names, 1)])
    overview = tools.list_sources()
    assert len(json.dumps(overview)) <= 32_000 and overview["sources"][0]["more_fields"]
    seen, offset = [], 0
    while offset is not None:
        page = tools.list_sources({"source": "wide", "offset": offset})
        assert len(json.dumps(page)) <= 32_000
        seen += [field["name"] for field in page["sources"][0]["fields"]]
        offset = page["next_offset"]
    assert seen == names


FIELDS = st.sampled_from(["day", "at", "text", "whole", "money", "real", "flag"])
VALUES = st.sampled_from(
    [
        0,
        -1,
        10**37,
        0.1,
        1e-30,
        1e300,
        True,
        "",
        "a",
        "'",
        "2026-01-01",
        "0001-01-01",
        "9999-12-31T23:59:59-05:00",
    ]
)
OPS = "eq ne in not_in gt gte lt lte between contains is_null is_not_null".split()  # noqa: SIM905
AGGREGATIONS = st.sampled_from(["sum", "avg", "count", "min", "max", "count_distinct", "median", "stddev"])
CONDITION = st.fixed_dictionaries(
    {"column": FIELDS, "op": st.sampled_from(OPS)},
    optional={"value": VALUES | st.lists(VALUES, min_size=2, max_size=2)},
)
FILTER = st.fixed_dictionaries({"conditions": st.lists(CONDITION, max_size=1)})
MEASURE = {"metric": FIELDS, "aggregation": AGGREGATIONS}
METRIC = st.fixed_dictionaries(
    MEASURE,
    optional={
        "divide_by": st.fixed_dictionaries(MEASURE),
        "transform": st.sampled_from(["share", "running_total", "previous", "change", "percent_change"]),
    },
)
GROUP = FIELDS | st.fixed_dictionaries(
    {"column": st.sampled_from(["day", "at"]), "grain": st.sampled_from(["hour", "week", "quarter"])}
)
SPEC = st.fixed_dictionaries(
    {"metrics": st.lists(METRIC, min_size=1, max_size=2)},
    optional={
        "group_by": st.lists(GROUP, max_size=2),
        "filter": FILTER,
        "having": FILTER,
        "time_zone": st.just("Asia/Kathmandu"),
    },
)


def test_no_mix_of_types_and_operations_fails_inside_the_engine(open_tools):
    tools = open_tools(
        t="day,at,text,whole,money,real,flag\n2026-01-01,2026-01-01T00:00:00Z,a,1,1.50,1e-300,true\n"
        "2026-01-08,2026-05-01T10:00:00Z,b,-9000000000000000000,-99999999999999.99,1.7e308,false\n,,c,,,,\n"
    )

    @settings(max_examples=400)
    @given(SPEC)
    def check(spec):
        answer = tools.query_data(query(**spec))
        assert answer["status"] in STATUSES and answer.get("code") in (None, "out_of_range")
        json.dumps(answer, allow_nan=False)

    check()
