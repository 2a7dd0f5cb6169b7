"""Questions in ordinary words. The figures are worked out by hand from `SALES`."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.query.conftest import SALES, rows
from tests.support.outside import ROOT, shared_data
from towline.core.data_tools import DataTools
from towline.core.query.language.requests import clarified
from towline.core.query.language.text import parse
from towline.core.query.plain.vocabulary import KEYWORDS, LINKS


def choose(tools, question, candidate):
    asked = tools.ask(question)
    assert asked["status"] == "needs_clarification" and candidate in asked["candidates"], asked
    return tools.query_data(clarified(parse(question), asked["about"], asked["unclear"], candidate))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("total revenue in February", [["290.29"]]),
        ("How much revenue have we made since March?", [["440.44"]]),
        ("revenue in Q1 2026", [["440.44"]]),
        ("units from 20 January to Feb 3, 2026", [[25]]),
        ("how many sales were over $100?", [[4]]),
        ("how many sales with 10 or more units did ana make", [[2]]),
        ("top 2 reps by revenue", [["ana", "320.32"], ["cy", "310.31"]]),
        ("Who sold the most units?", [["ana", 32]]),
        ("which region has the most rows", [["north", 3], ["south", 3]]),
        ("best product by total margin", [["rope", "104.50"]]),
        ("units for each region excluding rope", [["north", 22], ["south", 10], ["west", 1]]),
        ("number of products", [[3]]),
        ("average units of north vs west", [["west", 15.5], ["north", 14.0]]),
        ("total units in north and west", [[73]]),
        ("units this month vs last month", [["2026-04-01", 44]]),
        ("which reps have total units over 20", [["ana", 32], ["cy", 31]]),
        ("how many regions have at least 3 rows", [[2]]),
        ("what share of units in 2026 were anchors", [[13 / 88]]),
        ("what percent of north's rows are rope", [[1 / 3]]),
        ("average monthly units", [[88 / 3]]),
        ("total sales revenue", [["880.88"]]),
        ("how many sales had 10 units", [[1]]),
        ("how many sales had no margin", [[0]]),
        ("bottom 1 regions by sales count", [["west", 2]]),
        ("revenue per unit", [[10.01]]),
        ("how many sales are missing a rep", [[1]]),
        ("units on weekends", [[9]]),
        ("which month had the fewest buoys", [["2026-01-01", 0]]),
        (
            "top product by units in each region",
            [["north", "rope", 20], ["south", "buoy", 8], ["west", "rope", 30]],
        ),
        ("how many sales have units over 2000", [[0]]),
    ],
)
def test_questions_as_people_ask_them(tools, question, expected):
    assert rows(tools.ask(question)) == expected


@pytest.mark.parametrize(
    "question",
    [
        "how much did revenue fall in February",
        "total value of rows by region",
        "total amount of rows",
        "reps with all rows in north",
        "how many rows with units over $5",
        "units !north",
        "units not (north and rope)",
        "total units overall and by region",
    ],
)
def test_a_word_that_changes_the_meaning_is_not_passed_over(tools, question):
    assert tools.ask(question)["status"] != "ok"


def test_a_verb_that_the_source_keeps_track_of_is_not_passed_over():
    with DataTools({"coupons": [{"is_used": True}, {"is_used": False}]}) as tools:
        assert rows(choose(tools, "how many coupons were used", "is_used")) == [[1]]


def test_not_over_keeps_the_rows_with_no_value():
    with DataTools({"orders": [{"discount": 9}, {"discount": 1}, {"discount": None}]}) as tools:
        assert rows(tools.ask("how many orders did not have a discount over 5")) == [[2]]


def test_a_number_of_things_may_be_rows_or_units(tools):
    assert rows(choose(tools, "how many anchors did we sell", "units")) == [[13]]
    assert rows(choose(tools, "how many anchors did we sell", "count of rows")) == [[3]]


def test_the_last_month_may_be_the_calendars_or_end_today(tools):
    assert rows(choose(tools, "total units in the last month", "past month")) == [[44]]
    assert rows(choose(tools, "total units in the last month", "last month")) == [[None]]


def test_a_total_per_unit_is_a_ratio(tools):
    assert rows(tools.ask("total revenue per units")) == [[10.01]]


@pytest.mark.parametrize(
    ("question", "word"),
    [
        ("total revenue in Atlantis", "Atlantis"),
        ("total revenue last fortnight", "last"),
        ("how much revenue did I make", "I"),
        ("how many sales were in IT", "IT"),
        ("which reps only sold rope", "only"),
        ("which reps did not sell rope", "not"),
        ("which reps had no margin", "no margin"),
        ("how many reps have revenue over 200", "revenue over 200"),
        ("which rep sold the fewest ropes", "ropes"),
        ("north revenue and south units", "north"),
        ("how many sales had more than 5 kg", "5 kg"),
        ("what is the most units", "most"),
    ],
)
def test_a_refusal_names_the_word_and_shows_a_question_that_works(tools, question, word):
    answer = tools.ask(question)
    if answer["status"] == "needs_clarification":
        answer = choose(tools, question, "units")
    said, _, example = answer["explanation"].partition("A question that works here: ")
    assert answer["status"] == "rejected" and word in said
    assert tools.ask(example)["status"] == "ok"


def test_two_readings_are_a_question_and_the_choice_settles_it(open_tools):
    tools = open_tools(
        t="day,origin,target,amount\n2024-03-05,Oslo,Rome,1\n2025-03-05,Rome,Oslo,2\n2025-03-06,Rome,Oslo,4\n"
    )
    assert rows(choose(tools, "total amount for Oslo", "target")) == [[6]]
    assert rows(choose(tools, "total amount in March", "March 2024")) == [[1]]
    assert rows(choose(tools, "average amount per origin", "one average of the totals")) == [[3.5]]
    assert rows(choose(tools, "average amount per origin", "an average for each")) == [
        ["Rome", 3],
        ["Oslo", 1],
    ]
    assert rows(choose(tools, "how many rows in 2024 and 2025", "each")) == [
        ["2024-01-01", 1],
        ["2025-01-01", 2],
    ]
    assert rows(choose(tools, "how much amuont in 2025", "amount")) == [[6]]


def test_a_month_needs_dates_or_labels_that_can_be_read_as_dates(open_tools):
    tools = open_tools(t="month,revenue\nFeb-26,10\nMar-26,30\nApr-26,40\n")
    assert rows(tools.ask("total revenue since March 2026")) == [[70]]
    years = open_tools(t="year,revenue\n2025,1\n2026,2\n")
    assert rows(years.ask("how much revenue since 2026")) == [[2]]
    assert "only years" in years.ask("total revenue in March 2026")["explanation"]


def test_a_period_is_about_the_date_that_the_question_names(open_tools):
    tools = open_tools(orders="placed,shipped\n2026-01-30,2026-02-02\n2026-02-05,\n2026-02-06,\n")
    assert rows(tools.ask("how many orders shipped in February")) == [[1]]
    assert rows(choose(tools, "how many orders in February have no shipped", "placed")) == [[2]]


def test_the_one_source_that_fits_is_found(open_tools, sales):
    tools = open_tools(sales=sales, tickets="team,units\nred,1\nred,2\n")
    assert rows(tools.ask("how many tickets are there")) == [[2]]
    assert rows(tools.ask("how many units for red")) == [[3]]
    assert rows(choose(tools, "how many units are there", "sales")) == [[88]]


def test_a_value_is_found_only_in_rows_and_fields_that_the_caller_may_see(open_tools, sales):
    policy = {
        "allowed_fields": {"sales": ["units", "region"]},
        "row_filters": {"sales": [{"column": "region", "op": "eq", "value": "west"}]},
    }
    tools = open_tools(sales=sales, policy=policy)
    assert rows(tools.ask("how many units in west")) == [[31]]
    said = {
        tools.ask(f"how many units for {word}")["explanation"].replace(word, "X")
        for word in ("north", "ana", "mars")
    }
    assert len(said) == 1


def test_words_and_the_spec_that_they_mean_have_one_hash(tools):
    assert (
        tools.ask("how many units for each region")["replay_hash"]
        == tools.ask("sum units by region")["replay_hash"]
    )


WORDS = [
    *KEYWORDS,
    *LINKS,
    *SALES.replace("\n", ",").split(",")[:21],
    "sales",
    "March",
    "2026",
    "$5",
    "3",
    "Q1",
]


@pytest.fixture(scope="module")
def shared_tools(tmp_path_factory):
    path = tmp_path_factory.mktemp("words") / "sales.csv"
    path.write_text(SALES)
    with DataTools({"sales": path}) as tools:
        yield tools


@settings(max_examples=400, deadline=None)
@given(
    st.lists(st.sampled_from(sorted(WORDS)) | st.sampled_from(WORDS[-27:]), min_size=1, max_size=6),
    st.integers(0, 6),
)
def test_no_run_of_words_fails_inside_and_an_unknown_one_is_never_passed_over(shared_tools, words, place):
    assert shared_tools.ask(" ".join(words)).get("code") != "internal_error"
    answer = shared_tools.ask(" ".join([*words[:place], "zebra", *words[place:]]))
    assert answer["status"] != "ok" or "zebra" in answer["explanation"]


def test_the_sixty_questions_on_public_tables():
    script, tables = ROOT / "examples/questions/public/run.py", shared_data("tables")
    done = subprocess.run([sys.executable, script, tables], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "WRONG" not in done.stdout, done.stdout + done.stderr
    assert done.stdout.count("spec: right") >= 57 and done.stdout.count("words: right") >= 40


def test_the_thirty_questions_on_public_tables():
    folder = ROOT / "examples/questions/public"
    command = [sys.executable, folder / "run.py", shared_data("tables"), folder / "thirty.toml"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and done.stdout.count("spec: right") == 30, done.stdout + done.stderr
