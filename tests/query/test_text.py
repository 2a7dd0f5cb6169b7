import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from towline.core.query.language.spec import QueryRequest
from towline.core.query.language.text import parse, read_typed
from towline.core.query.language.tokenizer import Unreadable

SUM = {"aggregation": "sum", "metric": "revenue"}


def typed(text):
    spec = parse(text)["spec"]
    return read_typed(spec["question"])[0] if "question" in spec else spec


def only(column, op, value):
    return {"logic": "and", "conditions": [{"column": column, "op": op, "value": value}]}


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("sum revenue by region from sales", SUM | {"group_by": ["region"], "source": "sales"}),
        (
            "  What is the TOTAL revenue\u00a0from sales BY region? ",
            SUM | {"group_by": ["region"], "source": "sales"},
        ),
        ("`sum(revenue)`", SUM),
        (
            "average of unit price by sales rep and region",
            {"aggregation": "avg", "metric": "unit price", "group_by": ["sales rep", "region"]},
        ),
        ("sum “sold by” by ‘from’", {"aggregation": "sum", "metric": "sold by", "group_by": ["from"]}),
        ("count", {"aggregation": "count"}),
        ("count(*) by year", {"aggregation": "count", "group_by": ["year"]}),
        ("count distinct rep", {"aggregation": "count_distinct", "metric": "rep"}),
        ("99.9th percentile of wait", {"aggregation": "percentile", "percentile": 99.9, "metric": "wait"}),
        ("net_revenue monthly", {"metric": "net_revenue", "group_by": [{"grain": "month"}]}),
        ("top 3 sum revenue by rep", SUM | {"group_by": ["rep"], "limit": 3, "order": "desc"}),
        ("top 3 rep by sum revenue", SUM | {"group_by": ["rep"], "limit": 3, "order": "desc"}),
        ("sum revenue by rep, bottom 1", SUM | {"group_by": ["rep"], "limit": 1, "order": "asc"}),
        ("sum revenue over the last 30 days", SUM | {"filter": {"time_filter": "last_30_days"}}),
        ("sum revenue where zip=00123", SUM | {"filter": only("zip", "eq", "00123")}),
        ("sum revenue where city is St John's", SUM | {"filter": only("city", "eq", "St John's")}),
        ("sum revenue where city = ‘St John’s’", SUM | {"filter": only("city", "eq", "St John’s")}),
        (
            "sum revenue where units≥-1.5 in 2026",
            SUM | {"filter": only("units", "gte", "-1.5") | {"time_filter": "2026"}},
        ),
        ("show rep, units", {"select": ["rep", "units"]}),
        ("rows from sales", {"select": ["*"], "source": "sales"}),
        (
            "finance.npv(0.1, [-100, 60])",
            {"module": "finance", "function": "npv", "args": [0.1, [-100, 60]], "kwargs": {}, "bindings": []},
        ),
    ],
)
def test_questions_as_people_type_them(text, spec):
    assert typed(text) == spec


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "Ask a question"),
        ("sum revenue by", "a field to group by"),
        ("sum by region", "a field"),
        ('sum "revenue', "never closed"),
        ("sum revenue where units", "a comparison"),
        ("sum revenue from a from b", "source twice"),
        ("sum revenue where rep = null", "is null"),
        ("sum revenue where units in (1,500)", "one number or two"),
        ("os.system(open('x').read())", "A computation looks like"),
        ("sum " + "x" * 2000, "at most 2,000"),
    ],
)
def test_what_cannot_be_read_says_why(text, said):
    with pytest.raises(Unreadable, match=said):
        typed(text)


def test_a_number_with_commas_is_not_cut_short(open_tools):
    tools = open_tools(t="amount\n0\n1\n2\n100\n200\n1000\n2000\n")
    sums = {"> 1,000": 2000, "= 1,000": 1000, "in (1,000, 2,000)": 3000, "in (100,200)": 300, "in (1,2)": 3}
    for test, total in sums.items():
        assert tools.ask(f"sum amount where amount {test}")["data"]["rows"] == [[total]], test


def test_a_value_does_not_swallow_the_clause_after_it(open_tools):
    tools = open_tools(
        t="date,status,revenue\n2025-11-15,won,100\n2026-01-15,on hold,20\n2026-03-15,lost,4000\n"
    )
    assert tools.ask("sum revenue where status != lost since 2026-01-01")["data"]["rows"] == [[20]]
    assert tools.ask("sum revenue where status = on hold")["data"]["rows"] == [[20]]
    assert '"unless"' in tools.ask("sum revenue where status != lost unless late")["explanation"]
    assert tools.ask("sum revenue as takings in March")["status"] == "rejected"


PIECES = """
    sum count p95 distinct of by from where having and or not in is null between top 3 ² last days month
    ( ) , = >= ! / as " ' “ ” ` * x 2026-Q1 order desc tz on share moving average rows show a.b( [ ] - {
""".split()  # noqa: SIM905


@settings(max_examples=600)
@given(
    st.lists(st.sampled_from(PIECES), max_size=14).map(" ".join) | st.text() | st.text().map("a.b({})".format)
)
def test_any_text_is_a_valid_request_or_unreadable(text):
    try:
        request = parse(text)
        typed(text)
    except Unreadable as unreadable:
        assert unreadable.message
    else:
        assert QueryRequest.model_validate(request).kind == request["kind"]


def test_top_and_bottom_rank_by_what_order_by_names(tools):
    question = "sum units, count by region order by count"
    assert tools.ask(f"top 1 {question}")["data"]["rows"] == [["north", 42, 3]]
    assert tools.ask(f"bottom 1 {question}")["data"]["rows"] == [["west", 31, 2]]
    assert tools.ask("show units top 2 order by units")["data"]["rows"] == [[30], [20]]


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("top 2 sum units by region order by region", "rank by a figure"),
        ("show units top 2", "ranked by"),
        ("sum revenue by region top 0", "limit"),
        ("3 month moving average of sum units by day", '"by month"'),
        ("3 day moving average of sum units by month of day", '"by day"'),
    ],
)
def test_no_word_of_a_question_is_passed_over(tools, question, said):
    assert said in tools.ask(question)["explanation"]
