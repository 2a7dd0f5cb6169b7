"""Long lists, a page at a time."""

import re
from dataclasses import dataclass

from towline.bot.ui.blocks import Block, actions, button, context
from towline.bot.ui.parser import Parser

PAGE_ROWS = 20
MAX_REPEATED_CHARS = 900
"""A command longer than this might not fit in a button."""

_PAGE = re.compile(r"(?:^|\s)page\s+([1-9][0-9]{0,5})$", re.IGNORECASE)


@dataclass(frozen=True)
class Page:
    command: str
    number: int

    @classmethod
    def of(cls, name: str, parser: Parser) -> "Page":
        """Take `page 2` off the end of what was typed after the subcommand `name`."""
        found = _PAGE.search(parser.left)
        parser.left = parser.left[: found.start()].strip() if found else parser.left
        return cls(f"{name} {parser.left}".strip(), int(found[1]) if found else 1)

    @property
    def offset(self) -> int:
        return (self.number - 1) * PAGE_ROWS

    def footer(self, total: int) -> list[Block]:
        if total <= PAGE_ROWS and self.number == 1:
            return []
        last = min(total, self.offset + PAGE_ROWS)
        shown = (
            f"Showing {self.offset + 1:,} to {last:,}" if last > self.offset else "This page is past the end"
        )
        turns = [("Previous", self.number - 1)] * (self.number > 1) + [("Next", self.number + 1)] * (
            last < total
        )
        buttons = [button(label, "command", text=f"{self.command} page {number}") for label, number in turns]
        fits = len(self.command) <= MAX_REPEATED_CHARS
        return [context(f"{shown} of {total:,}."), *([actions(*buttons)] if fits else [])]
