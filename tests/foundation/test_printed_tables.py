"""The tables that commands print."""

import sys

from towline.cli.output import print_table


def test_columns_line_up_whatever_their_text(capsys):
    rows = [("東京", 1.50, None), ("Cafe\N{COMBINING ACUTE ACCENT}", "two\nlines", "\x1b[2J")]
    print_table(("City", "Sum", "Note"), rows)
    assert capsys.readouterr().out.splitlines() == [
        "City  Sum    Note",
        "東京  1.5",
        "Cafe\N{COMBINING ACUTE ACCENT}  two    \N{REPLACEMENT CHARACTER}[2J",
        "      lines",
    ]


def test_in_a_terminal_the_widest_column_wraps_and_nothing_is_lost(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "16")
    print_table(("Id", "Title"), [(1, "Fix the flaky test"), (2, "東京" * 4), (3, "")])
    assert capsys.readouterr().out.splitlines() == [
        "Id  Title",
        "1   Fix the",
        "    flaky test",
        "2   東京東京東京",
        "    東京",
        "3",
    ]
