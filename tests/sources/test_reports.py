"""Tables laid out for people: totals, footnotes, headers of two rows, and what spreadsheets leave behind."""

from datetime import date, timedelta
from decimal import Decimal as D

import openpyxl
import pytest

from towline.core.query.sources.model import SourceError


def table(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    "text",
    [
        "k,v / a,1 / b,2 / c,6 / Total sales,9",
        "k;v / a;1 / b;2 / c;6 / Gesamtergebnis;9",
        "k,v / a,1 / b,2 / c,6 / Total,=SUM(B2:B4) /  / Figures are unaudited / Ask Finance",
        "k,v,price,rate / a,1,10,5% / b,2,20,7% / c,6,30,9% / Total,9,20,7%",
        "k,j,v / E,a,1 / E,b,2 / Total E,,3 / W,c,6 / Total W,,6",
        "k,j,i,v / E,a,x,1 / E,a Total,,1 / E,b,x,2 / E,b Total,,2 / E Total,,,3 / W,c,x,6 / Total,,,9",
        "id,k,j,v / 1,a,x,1 / 2,b,x,2 / ,,Subtotal,3 / 3,c,x,6 / ,,Subtotal,6 / ,,Total,9",
        "k,v / a,1 / b,2 / c,6 / Report generated on,2026-02-01",
        "k,v / 2026-01-01,1 / 2026-01-02,2 / 2026-01-03,6 / Provisional figures",
        "k,v / a,1 / b,2 / Page 2 / k,v / c,6",
        # These only sound like totals.
        "k,v / Total,9 / a,1 / All Saints,2 / c,6",
        "k,v / a,1 / Total Wine,2 / c,6 / Total,9",
        "k,v / a,1 / All Saints,2 / Average,6",
    ],
)
def test_only_the_data_of_a_report_is_counted(source, text):
    assert source(table(text))["v"] == [1, 2, 6]


@pytest.mark.parametrize(
    "text",
    [
        "k,v / Great,2 / Good,4 / Average,3 / Poor,1",
        "k,v / a,1 / b,2 / All Saints,3 / c,4",
        "k,v / a,100 / b,200 / c,300 / d,600",
        "day,k,memo,v / 2026-01-01,a,x,1 / 2026-01-02,b,x,2 / 2026-01-03,Total Wine,,3 / 2026-01-04,c,x,4",
        "k,v / a,1 / b,2 / c,3 / Acme Tools Inc.,",
    ],
)
def test_rows_that_fit_by_chance_are_kept(source, text):
    assert source(table(text)).table.row_count == 4


@pytest.mark.parametrize(
    "text",
    [
        "k,v / a,1 / b,2 / c,6 / All regions,9",
        "k,v / All,9 / a,1 / b,2 / c,6",
        "k,v / a,1 / b,2 / c,6 / -----,----- / Total,9 / Average,3",
        "k,v / a,1 / b,2 / c,6 / Total,9 / Count,3 / Max,6",
    ],
)
def test_a_summary_under_another_label_is_left_out_once_that_is_set(source, text):
    assert "totals=skip" in source(table(text)).doubt("v").choices
    assert source(table(text), totals="skip")["v"] == [1, 2, 6]


def test_a_total_may_be_zero(source):
    assert source(table("k,v / a,5 / b,-5 / Total,0"))["v"] == [5, -5]


@pytest.mark.parametrize(
    "text",
    ["k,v, / a,,x / b,1,2", "Report,,,Printed today / k,,v, / a,,1,x / b,,2,y", "A,B / ,k,v / 0,a,1 / 1,b,2"],
)
def test_a_title_or_a_first_row_is_not_joined_to_the_header(source, text):
    assert source(table(text))["k"] == ["a", "b"]


def test_a_total_of_rounded_amounts_is_a_total(source):
    assert sum(source(table("k,v / a,1.33 / b,2.33 / c,3.33 / Total,7.00"))["v"]) == D("6.99")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("k,v / a,1 / b,2 / Subtotal,5 / c,6", "line 4 (`Subtotal`)"),
        ("k,v / a,10.25 / b,2 / c,6 / Company,18.25", "line 5 (`Company`)"),
        ("k,v / a,5 / b,3 / Total income,8 / c,1 / d,1 / Total costs,2 / Net income,6", "line 8"),
        ("id,v / 1,5 / 2,6 / ,11", "line 4 (no label)"),
        ("k,v / a,1 / b,2 / ,3 / c,4 / d,5 / ,9", "line 4 (no label), line 7"),
    ],
)
def test_a_doubtful_total_is_named_and_can_be_counted(source, text, words):
    assert words in source(table(text)).doubt("v").remark.text
    assert source(table(text), footer_rows=0)["v"]


def test_a_second_table_is_named_and_can_be_counted(source):
    text = table("k,v / a,1 / b,2 /  / Budget / k,v / a,10")
    with pytest.raises(SourceError, match=r"Another table .* line 5"):
        source(text)["v"]
    assert source(text, footer_rows=0)["v"]


def test_subtotals_are_left_out_above_a_footer_that_is_set(source):
    assert source(table("k,v / a,1 / b,2 / Subtotal,3 / c,6 / Net,4"), footer_rows=1)["v"] == [1, 2, 6]


@pytest.mark.parametrize(
    "head",
    [
        "Region,Sales,,Cost / ,2025,2026,2025",
        "Region,Sales,Sales,Cost / ,2025,2026,2025",
        "Report /  / ,Sales,,Cost / Region,2025,2026,2025",
    ],
)
def test_a_header_of_two_rows_is_joined(source, head):
    loaded = source(table(f"{head} / East,1,2,3 / West,5,6,7"))
    assert [field.name for field in loaded.table.fields] == [
        "Region",
        "Sales 2025",
        "Sales 2026",
        "Cost 2025",
    ]
    assert loaded["Sales 2026"] == [2, 6]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k;v / a;kr 1 200,- / b;kr -20,50", [1200, D("-20.5")]),
        ("k;v / a;Fr. 1'200.– / b;Fr. 0.50", [1200, D("0.5")]),
        ('k,v / a,"Rs. 1,20,000" / b,Rs. 5', [120_000, 5]),
        ('k,v / a,="00123" / b,="10001"', ["00123", "10001"]),
        ("k,v / a,3/15/69 / b,4/20/29", [date(1969, 3, 15), date(2029, 4, 20)]),
        ("k,v / a,5-Sept-26 / b,2026年1月6日", [date(2026, 9, 5), date(2026, 1, 6)]),
        ("k,Order Date / a,46023 / b,46054", [date(2026, 1, 1), date(2026, 2, 1)]),
        ("k,updates / a,46023 / b,46054", [46023, 46054]),
        ("k,v / a,1.234 / b,950", [D("1.234"), 950]),
    ],
)
def test_local_spellings(source, text, values):
    loaded = source(table(text))
    assert loaded[loaded.table.fields[1].name] == values


@pytest.mark.parametrize(
    ("text", "setting", "value"),
    [
        ("k\tv / a\t1.234 / b\t950", {"decimal_mark": ","}, 1234),
        ("k,v / a,1.200 / b,950", {"decimal_mark": ","}, 1200),
        ("k,v / a,1.234 €", {"decimal_mark": ","}, 1234),
        ("k,v / a,26-01-15 / b,26-01-16", {"date_order": "ymd"}, date(2026, 1, 15)),
    ],
)
def test_thousands_and_years_are_not_guessed(source, text, setting, value):
    assert "{}={}".format(*next(iter(setting.items()))) in source(table(text)).doubt("v").choices
    assert source(table(text), **setting)["v"][0] == value


def workbook(path, cell, *more):
    book = openpyxl.Workbook()
    for row in [["k", "v"], ["a", 1], ["b", cell], ["c", 2], *more]:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(("cell", "shown"), [("#DIV/0!", "#DIV/0!"), ("=B2*2", "#NOT CALCULATED!")])
def test_a_formula_with_no_value_is_not_left_out_of_a_sum(source, tmp_path, cell, shown):
    path = workbook(tmp_path / "a.xlsx", cell)
    field = source(path=path).field("v")
    assert field.type == "text" and f"row 3, holds `{shown}`" in field.hint.text
    assert source(path=path, null_values=[shown])["v"] == [1, None, 2]


def test_a_failed_lookup_is_missing_and_named(source, tmp_path):
    loaded = source(path=workbook(tmp_path / "a.xlsx", "#N/A", ["Total", "=SUM(B2:B4)"]))
    assert loaded["v"] == [1, None, 2]
    assert any("row 3, holds `#N/A`" in note.text for note in loaded.table.notes)


def test_a_duration_is_shown_in_hours(source, tmp_path):
    assert source(path=workbook(tmp_path / "a.xlsx", timedelta(hours=30)))["v"][1] == 30


def test_a_workbook_damaged_inside_says_so(source, tmp_path):
    saved = workbook(tmp_path / "a.xlsx", 1).read_bytes()
    at = saved.index(b"sheet1.xml") + len("sheet1.xml")
    with pytest.raises(SourceError, match="damaged"):
        source(saved[:at] + b"\xff" * 8 + saved[at + 8 :], "a.xlsx")["v"]
