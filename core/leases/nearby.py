"""Finding, by index, the few rows that might overlap a resource."""

from sqlalchemy import ColumnElement, bindparam, or_, select, union_all

from towline.core.leases.resources import (
    LAST_CHARACTER,
    MAX_DEPTH,
    is_file,
    is_glob,
    literal_start,
    looks_like_file,
)
from towline.core.leases.rows import LeaseRow
from towline.core.leases.tables import leases
from towline.core.store.sql import Query, one_of
from towline.core.store.transaction import Tx

MAX_GLOB_ANCHOR_CHARS = 128

_LONGEST_STEM = "lease_glob_stem"

_c = leases.c
_above = one_of(_c.anchor, "above")
_under = (_c.anchor >= bindparam("anchor"), _c.anchor < bindparam("anchor_end"))
# LIKE is looser than a glob, so this drops no row that overlaps, and drops the others far faster than Python.
_fits_glob = (
    _c.depth <= bindparam("deepest"),
    or_(~_c.leaf, _c.anchor.like(bindparam("whole"))),
    or_(_c.depth < bindparam("head_depth"), _c.anchor.like(bindparam("head"))),
)


class Nearby:
    """The rows that meet some conditions and whose anchor starts with a resource's, or is the start of it."""

    def __init__(self, *conditions: ColumnElement[bool]) -> None:
        rows = select(leases).where(*conditions)
        self._for_path, self._for_glob = (
            Query(
                union_all(rows.where(_above), rows.where(*_under, *sieve)).limit(bindparam("most")), LeaseRow
            )
            for sieve in ((), _fits_glob)
        )

    def __call__(self, tx: Tx, resource: str, files: bool, /, **parameters: object) -> list[LeaseRow]:
        """With the conditions' parameters, and `most`, the number of rows to stop at."""
        anchor = anchor_of(resource, files)
        parameters.update(anchor=anchor, anchor_end=anchor + LAST_CHARACTER, above=anchors_above(tx, anchor))
        if is_glob(resource, files):
            return tx.all(self._for_glob, **parameters, **_sieve(resource))
        return tx.all(self._for_path, **parameters)


def anchor_of(resource: str, files: bool) -> str:
    """What every covered path starts with, once a slash is added to it.

    So of two resources that overlap, one's anchor starts with the other's.
    """
    return literal_start(resource)[:MAX_GLOB_ANCHOR_CHARS] if is_glob(resource, files) else resource + "/"


def index_columns(tx: Tx, resource: str, files: bool) -> dict[str, object]:
    """What a row about to be stored needs, to be found."""
    anchor = anchor_of(resource, files)
    if not anchor.endswith("/") and len(anchor) > tx.counter(_LONGEST_STEM):
        tx.set_counter(_LONGEST_STEM, len(anchor))
    return {"anchor": anchor, "depth": anchor.count("/"), "leaf": is_file(resource, files)}


def anchors_above(tx: Tx, anchor: str) -> list[str]:
    """The shorter anchors under which a row that overlaps it may be stored."""
    above = _ancestors(anchor) if anchor else []
    # Only a glob such as `gpu:*` is anchored inside a segment, and none further in than the counter says.
    if longest := tx.counter(_LONGEST_STEM):
        above += [anchor[:end] for end in range(1, min(len(anchor), longest + 1))]
    return above


def _ancestors(anchor: str) -> list[str]:
    """The shorter anchors that end where a segment does: `""` and `a/` for `a/b/`."""
    found, end = [""], 0
    while end := anchor.find("/", end, -1) + 1:
        found.append(anchor[:end])
    return found


def _sieve(glob: str) -> dict[str, object]:
    head, endless, _ = f"{glob}/".partition("**/")
    enters_a_file = any(map(looks_like_file, glob.split("/")[:-1]))
    return {
        "deepest": MAX_DEPTH if endless else head.count("/"),
        "whole": "%" if enters_a_file else _like(f"{glob}/"),
        "head_depth": head.count("/"),
        "head": _like(head) + "%",
    }


def _like(glob: str) -> str:
    return glob.replace("**/", "%").replace("*", "%").replace("?", "_")
