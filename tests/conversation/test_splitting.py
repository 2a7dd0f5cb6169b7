"""Each part of a long post renders by itself. An ordinary Markdown parser is the judge."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from towline.bot.splitting import MAX_PART_CHARS, split
from towline.bot.text import defuse_markdown, escape

MARKDOWN = MarkdownIt().enable("table")


def table(rows):
    return "| Name | Value |\n|---|---|\n" + "".join(f"| row{n} | {n} |\n" for n in range(rows))


def code(lines, indent=""):
    return "".join(
        f"{indent}{line}\n" for line in ("```python", *(f"code{n} = 1" for n in range(lines)), "```")
    )


PIECES = st.one_of(
    st.integers(1, 300).map(table),
    st.integers(1, 600).map(code),
    st.integers(1, 600).map(lambda lines: "1. Step\n   - Run:\n" + code(lines, " " * 5)),
    st.integers(1, 600).map(lambda lines: code(lines, "> ")),
    st.integers(1, 80).map(lambda count: "## Heading\n\nwords\n\n" * count),
    st.integers(1, 900).map(lambda count: "words " * count + "\n"),
)


@settings(max_examples=40)
@given(st.lists(PIECES, min_size=1, max_size=4))
def test_every_row_is_in_a_table_and_every_line_of_code_in_a_fence(pieces):
    text, rows, lines = "\n".join(pieces), [], []
    for part in split(text):
        tokens, html = MARKDOWN.parse(part), MARKDOWN.render(part)
        assert len(escape(part)) <= MAX_PART_CHARS
        assert html.count("<table>") == html.count("<th>Name</th>") <= 1
        assert html.count("<tr>") <= 100 and html.count("<h2>") <= 24
        rows += re.findall(r"<td>(row\d+)</td>", html)
        lines += [line for token in tokens if token.type == "fence" for line in token.content.splitlines()]
    assert rows == re.findall(r"row\d+", text)
    assert lines == re.findall(r"code\d+ = 1", text)


def test_code_stays_fit_to_copy_and_prose_pings_nobody():
    snippet = "```python\n@group.command()\n```\nUse `@here.x`"
    assert defuse_markdown(f"{snippet} @here `<!here>`") == f"{snippet} @\u200bhere `<!\u200bhere>`"
