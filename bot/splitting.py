"""Markdown in parts that each fit a post and each render by themselves."""

import re
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt

from towline.bot.text import defuse, escape

MAX_PART_CHARS = 3_900
"""Each part is also its post's `text`, which Slack keeps whole up to 4,000 characters."""
MAX_TABLE_ROWS = 99
"""Besides the header. Slack makes a table block of a table, and takes one in a message."""
MAX_HEADINGS = 20
"""Slack makes a block of each heading or divider and of the text between them, and takes 50."""
MAX_SHAPED_PARTS = 30
"""Later parts are only cut for length, or a text of many small tables would take thousands of posts."""
MAX_REPEATED_CHARS = 1_500
MAX_FENCE_CHARS = 80

# The parser's own rule for tables makes a token of every cell, even a missing one, which can take a minute.
_PARSER = MarkdownIt("commonmark", {"html": False}).disable("inline")
_UNDER_A_HEADER = re.compile(r"(?=[^|]*\|)(?=[^-]*-)[\s>|:-]+")
_LINES = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class _Span(NamedTuple):
    """A code block or a table. A break between `start` and `end` must close it and open it again."""

    start: int
    end: int
    closing: str
    opening: str


class _Outline:
    """Where in a text, by character, a break is needed or needs mending."""

    def __init__(self, text: str, escaped: bool) -> None:
        lines = _LINES.findall(text)
        offsets = [0, *accumulate(map(len, lines))]
        self.spans: list[_Span] = []
        self.lists: list[range] = []
        self._headings: list[int] = []
        self._tables: list[list[int]] = []
        for token in _PARSER.parse(text):
            if token.map is None:
                continue
            first, after = token.map[0], min(token.map[1], len(lines))
            if token.type == "fence":
                # In a list, the marker before the fence becomes the indent that it stands for.
                fence = re.sub(r"[^>\s]", " ", lines[first].partition(token.markup)[0]) + token.markup
                opening = f"{fence}{'' if escaped else token.info[:30]}\n"
                if len(fence) <= MAX_FENCE_CHARS:
                    self.spans.append(_Span(offsets[first + 1], offsets[after], fence, opening))
            elif token.type == "paragraph_open" and not escaped:
                rules = (n for n in range(first + 1, after) if _UNDER_A_HEADER.fullmatch(lines[n]))
                if rule := next(rules, None):
                    self._tables.append(offsets[rule - 1 : after])
                    if len(header := lines[rule - 1] + lines[rule]) <= MAX_REPEATED_CHARS:
                        self.spans.append(_Span(offsets[rule + 1], offsets[after], "", header))
            elif token.type in ("heading_open", "hr") and not escaped:
                self._headings.append(offsets[first])
            elif token.type.endswith("_list_open") and token.level == 0 and not escaped:
                self.lists.append(range(offsets[first], offsets[after]))

    def span_at(self, offset: int) -> _Span | None:
        return next((span for span in self.spans if span.start <= offset < span.end), None)

    def latest_end(self, start: int) -> int | None:
        """Where a part must end to stay within what Slack makes of one message."""
        ends = self._headings[bisect_right(self._headings, start) :][MAX_HEADINGS:][:1]
        if tables := [lines for lines in self._tables if lines[-1] >= start]:
            rows = [row for row in tables[0][2:] if row >= start]
            ends += rows[MAX_TABLE_ROWS:][:1] + [lines[0] for lines in tables[1:2]]
        return min(ends, default=None)

    def before_header(self, start: int, end: int) -> int:
        """A table's header does not stay behind without a row."""
        for lines in self._tables:
            if len(lines) > 2 and start < lines[0] < end <= lines[2]:
                return lines[0]
        return end


@lru_cache(maxsize=16)
def split(text: str, escaped: bool = False, most: int = MAX_PART_CHARS) -> tuple[str, ...]:
    """Break at a paragraph, line or word where there is one. `escaped` text is mrkdwn, ready for Slack.

    A code block that spans a break is closed and opened again, and a table's header is repeated.
    """

    def size(part: str) -> int:
        return len((defuse(part) if escaped else escape(part)).encode("utf-16-le")) // 2

    outline, parts, start = _Outline(text, escaped), list[str](), 0
    while start < len(text):
        continued = outline.span_at(start)
        opening = continued.opening if continued and size(continued.opening) < most // 2 else ""
        room = most - MAX_FENCE_CHARS - size(opening)
        latest_end = outline.latest_end(start) if len(parts) < MAX_SHAPED_PARTS else None
        end = longest = min(len(text), start + room, latest_end or len(text))
        while (over := size(text[start:end])) > room:
            end = start + (end - start) * room // over
        if end < len(text) and (end < longest or end == start + room):
            breaks = (text.rfind(gap, (start + end) // 2, end) for gap in ("\n\n", "\n", " "))
            end = outline.before_header(start, next((at + 1 for at in breaks if at > 0), end))
        part = opening + text[start:end]
        if end < len(text) and (broken := outline.span_at(end)) and broken.closing:
            part += ("" if part.endswith("\n") else "\n") + broken.closing
        parts.append(_outdented(part) if any(start in each[1:] for each in outline.lists) else part)
        start = end
    return tuple(part for part in parts if part.strip()) or ("(empty)",)


def _outdented(part: str) -> str:
    """Without the list item that it continues, an indented line would be read as code."""
    lines, indent = [], len(part)
    for line in _LINES.findall(part):
        if line.strip():
            indent = min(indent, len(line) - len(line.lstrip(" ")))
            line = line[indent:]
        lines.append(line)
    return "".join(lines)
