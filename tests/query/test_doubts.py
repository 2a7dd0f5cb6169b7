"""What is certain is read, and a doubt is put to the caller only when it can change the answer."""

import json
import os
import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from datetime import timedelta

import openpyxl
import pytest

from towline.core.data_tools import DataTools
from towline.core.query.language.text import parse
from towline.core.query.sources import files


@pytest.fixture
def opened(tmp_path):
    """`opened(content)` saves a file, with ` / ` for each line break, as the source `t`."""
    with ExitStack() as stack:

        def opened(content=None, name="t.csv", policy=None, **settings):
            path = tmp_path / name
            if content is not None:
                path.write_bytes(content if isinstance(content, bytes) else lines(content).encode())
            os.utime(path, (1e9, 1e9))
            return stack.enter_context(DataTools({"t": {"path": path, **settings}}, policy=policy))

        yield opened


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def rows(answer):
    assert answer["status"] == "ok", answer
    return answer["data"]["rows"]


def choose(tools, question, *choices):
    return tools.query_data(parse(question) | {"readings": [f"t.{choice}" for choice in choices]})


ACCOUNTS = "item,v / Fees,80 / Grants,40 / Total in,120 / Heat,30 / Pay,50 / Total out,80 / Net income,40"
MONTHS = "month,v / Nov-25,1 / Dec-25,2 / Jan-26,4 / Feb-26,8"
RELEASES = "release,v / 2.1,1 / 2.10,2 / 2.9,4"


@pytest.mark.parametrize(
    ("text", "question", "expected"),
    [
        ("a,b,c,d,e,v / 1,x,y,z,p,7 / 2,x,y,z,q,8 / ,,,,Total owed,15", "sum v", [[15]]),
        ("day,shop,v / 2026-05-01,Esso,9 / 2026-05-02,Total,9 / 2026-05-03,Aral,4", "sum v", [[22]]),
        ("k,j,v / E,a,1 / E,b,2 / E,Total,3 / W,a,4 / W,b,5 / W,Total,9", "sum v", [[12]]),
        ("k,v / Total E,3 / a,1 / b,2 / Total W,9 / c,4 / d,5", "sum v", [[12]]),
        ("Job,Who,Days, / Plan,Ida,soon,hot / Make,Jo,4,cold", "count", [[2]]),
        ("Job,,Days,Heat / Plan,Ida,soon,hot / Make,Jo,4,cold", "count", [[2]]),
        ("who,Paid to date / a,41000 / b,47500", 'max "Paid to date"', [[47500]]),
        ("who,Due date / a,41000 / b,47500", 'sum "Due date"', [[88500]]),
        ("Client,Open,1 - 15,16 - 45 / a,7,1,2 / b,8,3,4", "sum Open", [[15]]),
        ("v / 12. / -5. / 0.5", "sum v", [["7.5"]]),
        (RELEASES, "sum v by release", [["2.9", 4], ["2.10", 2], ["2.1", 1]]),
        ("k,price / a,2.5 / b,2.50 / c,1", "sum price", [["6.00"]]),
        ('tags,v / "1,2",5 / 3,6', "sum v by tags", [["3", 6], ["1,2", 5]]),
        ("p,v / 2025-12,1 / 2026-01,2", "sum v by p", [["2026-01", 2], ["2025-12", 1]]),
        ("p,v / 2025-12,1 / 2026-01,2", "sum v by year", [["2025-01-01", 1], ["2026-01-01", 2]]),
        (
            "month,v / 2025-12,4 / 2026-01,5",
            "percent change in sum v by month",
            [["2025-12-01", None], ["2026-01-01", 0.25]],
        ),
        (MONTHS, "sum v where month >= Dec-25", [[14]]),
        (
            "Date,v / 20251231,6 / 20260101,8",
            "2 period moving average of sum v by Date",
            [["2025-12-31", None], ["2026-01-01", 7]],
        ),
        (MONTHS, "max month", [["2026-02-01"]]),
        ("Date,v / 20251231,1 / 20260101,2", "sum v by year", [["2025-01-01", 1], ["2026-01-01", 2]]),
        # Each of these has a doubt that cannot change the answer.
        (ACCOUNTS, "sum v where item = Heat", [[30]]),
        ("k,v / a,6 / b,- / c,2", "sum v", [[8]]),
        ("k,v / a,1 / b,2 / Ask the front desk,", "sum v", [[3]]),
        ("day,v / 01/02/2026,1 / 03/04/2026,2", "sum v by year", [["2026-01-01", 3]]),
    ],
)
def test_what_has_one_answer_is_answered(opened, text, question, expected):
    assert rows(opened(text).ask(question)) == expected


@pytest.mark.parametrize(
    ("text", "question", "place", "choice", "expected"),
    [
        ('tags,v / "4,5","12,000" / 6,"30,500"', "sum v", "line 2", "decimal_mark=.", 42500),
        ('tags\tv / 4,5\t12,000 / 6\t30,500', "sum v", "line 2", "decimal_mark=.", 42500),
        ("k,v / Nordics,21 / Norway,5 / Sweden,10 / Finland,6", "sum v", "line 2", "totals=skip", 21),
        ("k,v / a,7 / b,5 / All others,12", "sum v", "line 4", "totals=keep", 24),
        ("k,v / a,1 / b,2 / Total,4", "sum v", "line 4", "totals=skip", 3),
        ("k,v / a,1 / b,2 / ,3", "sum v", "line 4", "totals=skip", 3),
        (ACCOUNTS, "sum v", "line 8", "totals=skip", 200),
        ("k,v / a,1 / b,2 / End of lease check,", "count", "line 4", "footnotes=keep", 3),
        ("k,v / a,6 / b, - / c,3", "avg v", "line 3", "dash=zero", 3),
        ("k,born / a,6/21/44 / b,1/30/91", "min born", "line 2", "first_year=1930", "1944-06-21"),
        ("k,day / a,01/02/2026 / b,03/01/2026", "max day", "line 2", "date_order=mdy", "2026-03-01"),
        ("k,Due date / a,46023", 'max "Due date"', "line 2", "types.Due date=integer", 46023),
        ("town,state / Reno,NV / NA,NA", "count distinct state", "line 3", "na=missing", 1),
        ("k,v / a,5 / b,6 / c,2 / Average,4", "sum v", "line 5", "totals=skip", 13),
        ("day,v / 2026-01-01,5 / 2026-01-02,6 / Balance,11", "sum v", "line 4", "totals=skip", 11),
        ("day,k,v / 2026-01-01,a,5 / 2026-01-02,b,6 / ,Owed,11", "sum v", "line 4", "totals=skip", 11),
        ("k,v / a,500.25 / b,61.50 / Owed,561.75", "sum v", "line 4", "totals=skip", "561.75"),
        ("k,state / a,open / b,done / Total,2", "count", "line 4", "totals=skip", 2),
        ("x,1.5 / y,2.5", "count", "Line 1", "header_row=0", 2),
        ("Job,Who,, / Plan,Ida,soon,hot / Make,Jo,4,cold", "count", "line 1", "header_row=1", 2),
        ("k,v\n上海,1\nx,2\n".encode("gbk"), "sum v where k != 上海", "line 2", "encoding=gb18030", 2),
        ("k,v\nОмск,1\nx,2\n".encode("cp1251"), "sum v where k != Омск", "line 2", "encoding=cp1251", 2),
    ],
)  # fmt: skip
def test_a_doubt_that_changes_the_answer_is_asked(opened, text, question, place, choice, expected):
    tools = opened(text)
    asked = tools.ask(question)
    assert (asked["status"], asked["about"]) == ("needs_clarification", "reading")
    assert place in asked["explanation"] and f"t.{choice}" in asked["candidates"]

    answer = choose(tools, question, choice)
    assert rows(answer) == [[expected]] and choice in answer["explanation"]
    assert tools.replay(answer["replay_hash"])["replay"] == "match"

    key, _, value = choice.partition("=")
    setting = {"types": {key.removeprefix("types."): value}} if key.startswith("types.") else {key: value}
    assert rows(opened(text, **setting).ask(question)) == [[expected]]


@pytest.mark.parametrize(
    "cells",
    [
        "70 / 8000 / open",
        "March / April",
        "9:30 / 10:15",
        "1.9.2 / 1.10.0",
        "Q4 2025 / Q1 2026",
        "9 kg / 10 kg",
    ],
)
@pytest.mark.parametrize("question", ["max v", "show v order by v desc"])
def test_text_that_looks_like_figures_is_not_ordered_by_the_alphabet(opened, cells, question):
    assert opened(f"v / {cells}").ask(question)["rejection_reason"] == "type_mismatch"


def test_codes_of_one_length_can_be_ordered(opened):
    assert rows(opened("v / 00420 / 10001").ask("max v")) == [["10001"]]


def test_codes_of_one_length_are_compared_only_with_one_of_that_length(opened):
    tools = opened("m,v / 01,1 / 06,2 / 10,4")
    assert rows(tools.ask("sum v where m > 05")) == [[6]]
    assert '"05"' in tools.ask("sum v where m > 5")["explanation"]


def test_versions_are_not_ordered_as_numbers_unasked(opened):
    assert opened(RELEASES).ask("max release")["about"] == "reading"


def test_two_doubts_are_asked_in_turn(opened):
    tools = opened("k,v / a,6 / b,- / c,3 / All others,9")
    assert "t.dash=zero" in tools.ask("avg v")["candidates"]
    assert "t.totals=skip" in choose(tools, "avg v", "dash=zero")["candidates"]
    assert rows(choose(tools, "avg v", "totals=skip", "dash=zero")) == [[3]]


def test_only_a_reading_that_is_offered_can_be_chosen(opened):
    assert choose(opened("k,v / a,1"), "count", "header_row=0")["rejection_reason"] == "invalid_spec"


def test_a_reading_cannot_move_rows_across_a_policy(opened):
    rule = {"conditions": [{"column": "day", "op": "gte", "value": "2026-02-01"}]}
    tools = opened("day,v / 01/02/2026,1 / 03/04/2026,2", policy={"row_filters": {"t": rule}})
    refused = tools.ask("sum v")
    assert refused["code"] == "source_ambiguous" and "01/02" not in refused["message"]
    assert choose(tools, "sum v", "date_order=dmy")["code"] == "policy_denied_reading"


def save_workbook(path, table, formats=()):
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    for number, code in enumerate(formats, 2):
        book.active.cell(number, 2).number_format = code
    book.save(path)


@pytest.mark.parametrize("name", ["t.jsonl", "t.xlsx", "t.db"])
def test_text_that_the_format_declares_keeps_its_spelling_and_can_still_be_summed(opened, tmp_path, name):
    table = [("2.20", "10.50"), ("2.3", "9.25")]
    if name == "t.xlsx":
        save_workbook(tmp_path / name, [("release", "v"), *table])
    elif name == "t.db":
        with closing(sqlite3.connect(tmp_path / name)) as database, database:
            database.execute("CREATE TABLE t (release TEXT, v TEXT)")
            database.executemany("INSERT INTO t VALUES (?, ?)", table)
    else:
        (tmp_path / name).write_text(json.dumps([{"release": release, "v": v} for release, v in table]))
    tools = opened(name=name)
    assert rows(tools.ask("sum v by release")) == [["2.20", "10.50"], ["2.3", "9.25"]]
    assert rows(tools.ask("max v")) == [["10.50"]]


def test_durations_are_hours(opened, tmp_path):
    table = [("k", "v"), ("a", timedelta(hours=98)), ("b", timedelta(hours=101, minutes=30))]
    save_workbook(tmp_path / "t.xlsx", table)
    answer = opened(name="t.xlsx").ask("max v")
    assert rows(answer) == [["101.5"]] and "hours" in answer["explanation"]


def test_currencies_that_only_a_cell_format_shows_are_not_added(opened, tmp_path):
    table = [("k", "v"), ("a", 5), ("b", 7)]
    save_workbook(tmp_path / "t.xlsx", table, ["[$£-809]#,##0.00", "#,##0.00 [$€-40C]"])
    assert "not in the same currency" in opened(name="t.xlsx").ask("sum v")["message"]
    save_workbook(tmp_path / "t.xlsx", table, ["[$€-407]#,##0", '0.00 "€"'])
    assert rows(opened(name="t.xlsx").ask("sum v")) == [[12]]


def test_cells_that_a_figure_leaves_out_are_counted(opened):
    tools = opened("k,v / a,4 / a, / b,n/a / c,2")
    assert "v has no value in 2 rows" in tools.ask("avg v")["explanation"]
    assert "no value" not in tools.ask("avg v where k = c")["explanation"]


@pytest.mark.parametrize("keeps_it_open", [True, False])
def test_a_file_that_is_being_rewritten_is_waited_for(opened, tmp_path, keeps_it_open):
    tools, path, begun = opened("v / 1"), tmp_path / "t.csv", threading.Event()
    assert rows(tools.ask("sum v")) == [[1]]

    def rewrite():
        path.write_text("v\n")
        with path.open("a") if keeps_it_open else ExitStack():
            for _ in range(3):
                with path.open("a") as file:
                    file.write("5\n")
                begun.set()
                time.sleep(0.35)

    writer = threading.Thread(target=rewrite)
    writer.start()
    begun.wait()
    answer = tools.ask("sum v")
    writer.join()
    assert answer.get("code") == "source_changing" or rows(answer) == [[15]]


def test_a_writer_that_stalls_gets_a_retryable_error(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_WAIT_SECONDS", 0.5)
    with DataTools({"t": tmp_path / "t.csv"}) as tools:
        with (tmp_path / "t.csv").open("w") as file:
            print("v\n1", file=file, flush=True)
            answer = tools.ask("sum v")
            print("2", file=file)
        assert (answer["code"], answer["retryable"]) == ("source_changing", True)
        assert rows(tools.ask("sum v")) == [[3]]


def test_a_growing_file_is_read_up_to_its_last_whole_line(tmp_path):
    path = tmp_path / "t.csv"
    with DataTools({"t": {"path": path, "growing": True}}) as tools, path.open("w") as file:
        print("day,v\n01/02/2026,1\n01/03/2026,2", end="", file=file, flush=True)
        assert rows(tools.ask("sum v")) == [[1]]
        print("0", file=file, flush=True)
        assert rows(tools.ask("sum v")) == [[21]]
        assert rows(choose(tools, "max day", "date_order=dmy")) == [["2026-03-01"]]


@pytest.mark.parametrize(
    ("content", "question", "choice", "expected"),
    [
        ("who,v / Na,1 / NA,2 / Bo,5", "count distinct who", "na=value", [[3]]),
        ("who,v / Na,1 / NA,2 / Bo,5", "count distinct who", "na=missing", [[2]]),
        ("what,v / Kenyér,10 / Tej,20 / Összesen,30", "sum v", "totals=skip", [[30]]),
        ("who,v\nDvořák,1\n".encode("cp1250"), "show who", "encoding=cp1250", [["Dvořák"]]),
        ("who,v\nTromsø,1\n".encode("cp1252"), "show who", "encoding=cp1252", [["Tromsø"]]),
        ("who,v\nCrème brûlée,1\n".encode("cp1252"), "show who", "encoding=cp1252", [["Crème brûlée"]]),
        ("who,v\nIşık,1\n".encode("cp1254"), "show who", "encoding=cp1254", [["Işık"]]),
    ],
)
def test_a_likely_reading_is_still_asked_about(opened, content, question, choice, expected):
    tools = opened(content)
    assert f"t.{choice}" in tools.ask(question)["candidates"]
    assert rows(choose(tools, question, choice)) == expected


def test_na_is_missing_in_text_where_the_files_numbers_have_it_too(opened):
    assert rows(opened("sex,v / male,1 / NA,NA / male,5").ask("count distinct sex")) == [[1]]


def test_letters_that_latin_encodings_share_need_no_question(opened):
    assert rows(opened("who,v\nJosé Müller,1\n".encode("cp1252")).ask("show who")) == [["José Müller"]]
