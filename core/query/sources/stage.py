"""What every reader hands to the loader: a temporary table `raw` of text columns `c0`, `c1` and so on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from towline.core.query.sources.cache import Key
from towline.core.query.sources.config import DecimalMark, Reading
from towline.core.query.sources.engine import Connection, literal
from towline.core.query.sources.model import Doubt, FieldType, Remark, SourceError, shown

MAX_COLUMNS = 2_000
MAX_ROW_BYTES = 2_000_000
MAX_STAGED_BYTES = 4 * 1024**3

Catalogue = dict[str, list[tuple[str, dict[str, str]]]]
"""Each table of a database, with its foreign keys: the other table, and the columns that are equal."""


@dataclass
class RawColumn:
    name: str
    type: FieldType | None = None
    """The type that the source declares."""
    decimal_mark: DecimalMark | None = None
    """Set where a program wrote the numbers, so that their spelling is known."""
    all_text: bool = False
    """Whether the format tells text from numbers, and says that every cell is text."""


@dataclass
class Stage:
    columns: list[RawColumn]
    number: Callable[[int], int] = lambda rowid: rowid + 1
    """The line or row at which a person finds the row with this `rowid`."""
    word: str = "row"
    """What that person calls it."""
    typed_by_hand: bool = False
    """Whether to expect padding, words for "missing", blank rows and totals."""
    only_data: bool = False
    """Whether the blank rows, footers and totals have been taken out already."""
    separator: str | None = None
    text_chars: int = 0
    """The length of the text that it was read from, once that was unpacked."""
    file_of: Callable[[int], str] | None = None
    """The name of the file that has the row with this `rowid`, where there are several."""
    notes: list[Remark] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    def place(self, rowid: int) -> str:
        within = f" of {shown(self.file_of(rowid))}" if self.file_of else ""
        return f"{self.word} {self.number(rowid)}{within}"


class Reader(ABC):
    def __init__(self, settings: Reading) -> None:
        self.settings = settings

    @abstractmethod
    def version(self) -> Hashable:
        """Something cheap that is different whenever the data may be."""

    @abstractmethod
    def stage(self, connection: Connection, folder: Path) -> Stage:
        """Create `raw`. DuckDB can read only what is put in `folder`."""

    def cache_key(self) -> Key | None:
        """For a source that is slow to load, what its table is kept under between processes."""
        return None

    def unchanged_since(self, micros: int) -> bool:
        """Whether it is known that nothing has touched the source since then."""
        return False

    def can_read_again(self, version: Hashable) -> bool:
        """Whether `stage` would still read the version that `version()` last gave."""
        return self.version() == version

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if what was read since `version()` may be a mixture of two versions."""

    def close(self) -> None:  # noqa: B027
        """Let go of any connection."""


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise SourceError(f"It has more than the limit of {MAX_COLUMNS:,} columns.", code="too_large")
    if not width:
        raise SourceError("It is empty: there is not even a row of column names.")


def only_table(tables: Iterable[str], wanted: str | None) -> str:
    """The table of a database that `table` names, which may be left out if there is just one."""
    names = sorted(tables)
    matches = [name for name in names if wanted is None or name.lower() == wanted.lower()]
    if len(matches) == 1:
        return matches[0]
    if not names:
        raise SourceError("The database has no tables.")
    start = "The database has " + ("no such table" if wanted else "several tables")
    raise SourceError(
        Remark(
            f"{start}. Set `table` to one of {', '.join(map(shown, names[:20]))}.",
            f"{start}. Set `table`.",
        ),
        code="source_ambiguous",
    )


def check_staged(size_bytes: int) -> None:
    if size_bytes > MAX_STAGED_BYTES:
        raise SourceError(
            f"Its rows come to more than the limit of {MAX_STAGED_BYTES // 1024**3} GB.", code="too_large"
        )


def stage_csv(connection: Connection, path: Path, width: int, options: str) -> None:
    """Fill `raw` with text. Nothing is left to DuckDB's sniffer, which drops rows and rounds numbers."""
    check_width(width)
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE raw AS FROM read_csv(
            {literal(path)}, auto_detect = false, header = false, columns = {{{columns}}},
            quote = '"', escape = '"', max_line_size = {MAX_ROW_BYTES}, {options})
    """)
