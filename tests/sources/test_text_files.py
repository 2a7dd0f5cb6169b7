import csv
import io
import json
from datetime import date, datetime
from decimal import Decimal as D

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.outside import shared_data
from towline.core.query.sources.model import SourceError

HEAD = "region,day,units,revenue\n"
BODY = "Zürich,2026-01-15,1200,1234.50\nSão Paulo,2026-02-03,,-20.25\nNO,2026-03-04,7,0.75\n"
CLEAN = HEAD + BODY
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "pipes": CLEAN.replace(",", "|"),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "german": "region;day;units;revenue\nZürich;15.01.2026;1.200;1.234,50 €\n"
    "São Paulo;03.02.2026;;-20,25 €\nNO;04.03.2026;7;0,75 €\n",
    "american": HEAD
    + 'Zürich,1/15/26,"1,200","$1,234.50"\nSão Paulo,2/3/26,NA,($20.25)\nNO,3/4/26,7,$0.75\n',
    "month names": CLEAN.replace("2026-01-15", '"Jan 15, 2026"').replace("2026-02-03", "3 February 2026"),
    "pandas": CLEAN.replace("1200", "1200.0").replace(",7,", ",7.0,"),
    "day numbers": CLEAN.replace("2026-01-15", "46037")
    .replace("2026-02-03", "46056")
    .replace("2026-03-04", "46085"),
    "padded": CLEAN.replace(",", " , "),
    "blank rows": "\n" + HEAD + ",,,\n" + BODY.replace("\n", "\n  \n\n"),
    "title": "Sales report,,,\n,,,\n" + CLEAN,
    "export details": "Exported:,2026-04-01\nCurrency:,USD\n" + CLEAN,
    "units": HEAD + ",,-,$\n" + BODY,
    "total": CLEAN + "Total,,1207,1215.00\nSource: ledger\n",
    "subtotals": CLEAN.replace("NO,", "Subtotal,,1200,1214.25\nNO,") + "Grand total,,1207,1215.00\n",
    "repeated header": CLEAN.replace("NO,", HEAD + "NO,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_is_the_clean_file(source, way):
    saved = source(SAVED[way])
    assert saved["region"] == ["Zürich", "São Paulo", "NO"]
    assert saved["day"] == [date(2026, 1, 15), date(2026, 2, 3), date(2026, 3, 4)]
    assert saved["units"] == [1200, None, 7]
    assert saved["revenue"] == [D("1234.50"), D("-20.25"), D("0.75")]
    assert saved.table.data_hash == source(CLEAN).table.data_hash


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["é", "España", "São Paulo", "It’s – “x”", "5° ± 2µm § ½", "£"])
def test_small_western_files_keep_their_letters(source, word, encoding):
    assert source(f"a,b\n{word},1\n".encode(encoding))["a"] == [word]


def test_another_encoding_can_be_set(source):
    assert source("a,b\nМосква,1\n".encode("cp1251"), encoding="windows-1251")["a"] == ["Москва"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["Bergen", "ПЕРМЬ", "Θεσσαλονίκη", "ירושלים"])
def test_utf_16_with_no_mark_is_refused_until_its_encoding_is_set(source, word, encoding):
    content = f"{word},v\n{word},1\n".encode(encoding)
    with pytest.raises(SourceError, match="Set `encoding`"):
        source(content)["v"]
    assert source(content, encoding=encoding)[word] == [word]


@pytest.mark.parametrize(("encoding", "word"), [("iso-2022-jp", "東京"), ("iso-2022-kr", "서울")])
def test_text_in_escape_codes_is_refused_until_its_encoding_is_set(source, word, encoding):
    content = f"city,v\n{word},1\n".encode(encoding)
    with pytest.raises(SourceError, match="ISO 2022"):
        source(content)["city"]
    assert source(content, encoding=encoding)["city"] == [word]


def test_a_terminals_colour_codes_are_text(source):
    line = "\x1b[31mfailed\x1b(B\x1b[m"
    assert source(f"line,v\n{line},1\n".encode())["line"] == [line]


def column(cells):
    return "key,v\n" + "".join(f'k,"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["NO", "NO"], "text", None),
        (["NA", "EMEA"], "text", None),
        (["00123", "10001"], "text", None),
        (["+4712345678", "+15551234567"], "text", None),
        (["1.2.10", "1.3.11"], "text", None),
        (["1" * 40, "2"], "text", None),
        (["TRUE", "false", "NA"], "boolean", [True, False, None]),
        (["9007199254740993", "9" * 30], "integer", [2**53 + 1, 10**30 - 1]),
        (["1", "?", "n/a", ".", "NaN"], "integer", [1, None, None, None, None]),
        (["12.5%", "-3%"], "decimal", [D("0.125"), D("-0.03")]),
        (["1.5e3", "2E-2"], "decimal", [1500, D("0.02")]),
        (["12,34,567.50", "5-", "−2", ".5"], "decimal", [D("1234567.5"), -5, -2, D("0.5")]),
        (["1 234,5", "1'000"], "decimal", [D("1234.5"), 1000]),
        (["$5.00", "$ -"], "decimal", [5, 0]),
        (["1.234", "5.678"], "decimal", [D("1.234"), D("5.678")]),
        (["0.30000000000000004", "NaN"], "float", [0.1 + 0.2, None]),
        (["2026-01-02T10:00:00+02:00", "2026-01-02T10:00:00.5Z"], "timestamp",
         [datetime.fromisoformat("2026-01-02 08:00"), datetime.fromisoformat("2026-01-02 10:00:00.5")]),
        (["1/13/2026 3:04 PM", "1/14/2026"], "timestamp",
         [datetime.fromisoformat("2026-01-13 15:04"), datetime.fromisoformat("2026-01-14")]),
    ],
)  # fmt: skip
def test_a_column_gets_the_type_that_all_its_cells_fit(source, cells, kind, values):
    loaded = source(column(cells))
    assert (loaded.field("v").type, loaded["v"]) == (kind, values or cells)


@pytest.mark.parametrize(
    ("usual", "late", "value"),
    [("1", "2.6", D("2.6")), ("1", "00123", "00123"), ("", "4", 4), ("1.0", "2.5", D("2.5"))],
)
def test_a_cell_far_down_still_decides_the_type(source, usual, late, value):
    assert source(column([usual] * 50_000 + [late]))["v"][-1] == value


@pytest.mark.parametrize(
    ("text", "setting", "value"),
    [
        ("n,v\n5,01/02/2026\n", {"date_order": "mdy"}, date(2026, 1, 2)),
        ("n;v\n5;1.234\n", {"decimal_mark": ","}, 1234),
        ("n\tv\n5\t1,234\n", {"decimal_mark": ","}, D("1.234")),
        ("n,v\n5,$1\n5,€2\n", {"types": {"v": "text"}}, "$1"),
        ("n,v\n5,2026-07-01 12:00\n5,2026-07-01 12:00Z\n", {"timezone": "Europe/Oslo"},
         datetime.fromisoformat("2026-07-01 10:00")),
    ],
)  # fmt: skip
def test_an_ambiguous_column_names_its_setting_and_stops_no_other(source, text, setting, value):
    loaded = source(text)
    problem = loaded.field("v").problem or loaded.doubt("v").remark
    named = problem.text if loaded.field("v").problem else " ".join(loaded.doubt("v").choices)
    assert problem.column == "v" and "line " in problem.text and next(iter(setting)) in named
    assert "`v`" not in problem.bare and "line " not in problem.bare
    assert loaded["n"][0] == 5
    assert source(text, **setting)["v"][0] == value


def test_a_stray_word_among_numbers_is_named_by_line(source):
    hint = source('a,v\n"two\nlines",1\n\nb,2\nc,tbd\n').field("v").hint
    assert "line 6, holds `tbd`" in hint.text
    assert source("a,v\nb,2\nc,tbd\nd,-999\n", null_values=["tbd", "-999"])["v"] == [2, None, None]


def test_a_declared_type_never_rounds(source):
    assert "`2.6`" in source(column(["1", "2.6"]), types={"v": "integer"}).field("v").problem.text
    assert source(column(["007", "2.0"]), types={"v": "integer"})["v"] == [7, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\nx,1\ny,2,3\n", "Line 3 has 3 cells"),
        ('a,b\n"x,1\ny,2\n', "Line 2 opens a quote"),
        ("a,b,c\nx,1,2\ny,2", "middle of line 3"),
        ("", "empty"),
        ("," * 2_000 + "a\n", "limit of 2,000 columns"),
    ],
)
def test_a_file_that_cannot_be_read_one_way_says_why(source, text, words):
    with pytest.raises(SourceError, match=words):
        source(text)["a"]


def test_settings_decide_the_header_and_footer(source):
    assert source("a,b\nx,1\ny,2\nTotal,4\n", footer_rows=1)["b"] == [1, 2]
    assert source("a,b\nx,1\ny,2\nTotal,3\n", footer_rows=0)["b"] == [1, 2, 3]
    assert source("x,1.5\ny,2.5\n", header_row=0)["column_1"] == ["x", "y"]


def test_a_skipped_total_is_noted_and_a_company_called_total_is_counted(source):
    assert "total in line 5" in source(CLEAN + "Total,,1207,1215\n").table.notes[0].text
    assert source("firm,land,v\nShell,UK,1\nBP,UK,2\nTotal,FR,9\n")["v"] == [1, 2, 9]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",a,a,a_2,rowid\n0,x,y,z,w\n", ["column_1", "a", "a_3", "a_2", "rowid"]),
        ("region,2025,2026\nx,1,2\n", ["region", "2025", "2026"]),
        ("name\nx\ny\n", ["name"]),
        ("# of seats,hall\n4,x\n", ["# of seats", "hall"]),
        ("a,b\nx,1\n\ny,tbd\nz,2\n", ["a", "b"]),
        ("Exported,2026-04-01\n\na,b\nx,1\n", ["a", "b"]),
        ("Report\na,b\nx,y\n", ["a", "b"]),
    ],
)
def test_every_column_gets_its_own_name(source, text, names):
    assert [field.name for field in source(text).table.fields] == names


@settings(max_examples=25)
@given(
    rows=st.lists(st.tuples(st.text(',;"\n\t|ab', max_size=6), st.decimals(-1e6, 1e6, places=2)), min_size=1),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_what_a_csv_writer_writes_is_read_back(source, rows, separator, ending):
    rows = [(f"x{text}x", amount) for text, amount in rows]
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator=ending).writerows([("text", "amount"), *rows])
    loaded = source(file.getvalue())
    assert list(zip(loaded["text"], loaded["amount"], strict=True)) == rows


def test_csv_spectrum(source):
    paths = sorted(shared_data("csv-spectrum/csvs").iterdir())
    assert paths
    for path in paths:
        expected = json.loads(shared_data(f"csv-spectrum/json/{path.stem}.json").read_text())
        loaded = source(path=path)
        for name in expected[0]:
            values = ["" if value is None else str(value) for value in loaded[name]]
            assert values == [row[name] for row in expected], path.name


@pytest.mark.parametrize(
    ("name", "measure"),
    [("penguins", "bill_length_mm"), ("seattle-weather", "wind"), ("airports", "latitude")],
)
def test_real_tables_are_read_exactly(source, name, measure):
    path = shared_data(f"tables/{name}.csv")
    cells = [row[measure] for row in csv.DictReader(io.StringIO(path.read_text()))]
    assert source(path=path)[measure] == [None if cell == "NA" else D(cell) for cell in cells]
