"""What overlaps each of many files, from one statement and without comparing every file with every glob."""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import bindparam, select

from towline.core.leases.nearby import anchor_of, anchors_above
from towline.core.leases.resources import Comparer, fold, is_glob, literal_pieces
from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx

STEPS_PER_ANCHOR = 20
CHARS_PER_STEP = 6
"""Looking an anchor up takes as long as this many steps of a comparison."""

_AT = Query(
    select(leases).where(one_of(leases.c.anchor, "anchors"), leases.c.expires_at + 0 > bindparam("now")),
    LeaseRow,
)


class NearFiles:
    """Nothing is under a file, so only the rows at its own anchor and at those above it can overlap it."""

    def __init__(self, tx: Tx, files: list[str], comparer: Comparer) -> None:
        self._comparer = comparer
        self._anchors: dict[str, set[str]] = {}
        wanted: set[str] = set()
        for file in files:
            anchor = anchor_of(file, files=True)
            self._anchors[file] = {anchor, *anchors_above(tx, anchor)}
            new = self._anchors[file] - wanted
            comparer.spend(STEPS_PER_ANCHOR * len(new) + sum(map(len, new)) // CHARS_PER_STEP)
            wanted |= new
        self.rows = tx.all(_AT, anchors=list(wanted), now=tx.now)

    def overlapping(self, rows: list[LeaseRow]) -> Iterator[tuple[str, Iterator[LeaseRow]]]:
        """Each file with those of the rows that overlap it, which are compared only as they are asked for."""
        by_anchor: dict[str, dict[str, list[LeaseRow]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            needed = literal_pieces(fold(row.resource))[0] if is_glob(row.resource, row.files) else ""
            by_anchor[row.anchor][needed].append(row)
        for file, anchors in self._anchors.items():
            yield file, self._of(file, [by_anchor[anchor] for anchor in sorted(anchors & by_anchor.keys())])

    def _of(self, file: str, groups: list[dict[str, list[LeaseRow]]]) -> Iterator[LeaseRow]:
        for by_needed_text in groups:
            self._comparer.spend(len(by_needed_text) // 2)
            for needed in filter(fold(file).__contains__, by_needed_text):
                for row in by_needed_text[needed]:
                    if self._comparer.overlap(file, True, row.resource, row.files):
                        yield row
