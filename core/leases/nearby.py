"""Finding, by index, the few rows that might overlap a resource."""

from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, or_, select, union_all

from towline.core.leases import settled
from towline.core.leases.resources import (
    LAST_CHARACTER,
    MAX_DEPTH,
    fold,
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
_unindexed = _c.anchor.concat("")
_under_without_index = (_unindexed >= bindparam("anchor"), _unindexed < bindparam("anchor_end"))
_endings = (_c.ending == bindparam("ending"), _c.ending == settled.NOT_A_FILE)
# LIKE is looser than a glob, so this drops no row that overlaps, and drops the others far faster than Python.
_fits_glob = (
    _c.depth <= bindparam("deepest"),
    or_(~_c.leaf, _c.anchor.like(bindparam("whole"))),
    or_(_c.depth < bindparam("head_depth"), _c.anchor.like(bindparam("head"))),
)


def _is_near(parameters: dict[str, Any], row: LeaseRow) -> bool:
    anchor: str = parameters["anchor"]
    return anchor.startswith(row.anchor) or row.anchor.startswith(anchor)


def _any_of(*parts: Select[Any]) -> Query[LeaseRow]:
    return Query(union_all(*parts).limit(bindparam("most")), LeaseRow, depends_on=_is_near)


class Nearby:
    """The rows that meet some conditions and whose anchor starts with a resource's, or is the start of it."""

    def __init__(self, *conditions: ColumnElement[bool]) -> None:
        rows = select(leases).where(*conditions)
        self._for_path, self._for_glob = (
            _any_of(rows.where(_above), rows.where(*_under, *sieve)) for sieve in ((), _fits_glob)
        )
        filed = [rows.where(ending, *_under, *_fits_glob) for ending in _endings]
        unfiled = rows.where(settled.is_unsettled, *_under_without_index, *_fits_glob)
        self._for_ending = _any_of(rows.where(_above), *filed, unfiled)

    def __call__(self, tx: Tx, resource: str, files: bool, /, **parameters: object) -> list[LeaseRow]:
        """With the conditions' parameters, and `most`, the number of rows to stop at."""
        anchor = anchor_of(resource, files)
        parameters.update(anchor=anchor, anchor_end=anchor + LAST_CHARACTER, above=anchors_above(tx, anchor))
        if not is_glob(resource, files):
            return tx.all(self._for_path, **parameters)
        glob = fold(resource)
        parameters.update(_sieve(glob))
        if settled.has_many(tx) and (ending := _only_ending(glob)):
            return tx.all(
                self._for_ending, **parameters, ending=ending, settled_up_to=settled.settled_up_to(tx)
            )
        return tx.all(self._for_glob, **parameters)


def anchor_of(resource: str, files: bool) -> str:
    """What every covered path starts with, once a slash is added to it.

    So of two resources that overlap, one's anchor starts with the other's.
    """
    resource = fold(resource)
    return literal_start(resource)[:MAX_GLOB_ANCHOR_CHARS] if is_glob(resource, files) else resource + "/"


def anchor_to_store(tx: Tx, resource: str, files: bool) -> str:
    """The anchor of a new row, which `anchors_above` will look for from now on."""
    anchor = anchor_of(resource, files)
    if not anchor.endswith("/") and len(anchor) > tx.counter(_LONGEST_STEM):
        tx.set_counter(_LONGEST_STEM, len(anchor))
    return anchor


def anchors_above(tx: Tx, anchor: str) -> list[str]:
    """The shorter anchors under which a row that overlaps it may be stored."""
    above = _ancestors(anchor) if anchor else []
    # Only a glob such as `gpu:*` is anchored inside a segment, and none further in than the counter says.
    if longest := tx.counter(_LONGEST_STEM):
        above += [anchor[:end] for end in range(1, min(len(anchor), longest + 1))]
    return above


def _ancestors(anchor: str) -> list[str]:
    """The shorter anchors that end where a segment does: `""` and `a/` for `a/b/`."""
    found = [""]
    for segment in anchor[:-1].split("/")[:-1]:
        found.append(f"{found[-1]}{segment}/")
    return found


def _only_ending(glob: str) -> str | None:
    """`.md` for `src/**/*.md`: no file with another ending can overlap it."""
    ending = settled.ending_of(glob)
    return None if ending == "." or is_glob(ending, files=False) or _enters_a_file(glob) else ending


def _enters_a_file(glob: str) -> bool:
    return any(map(looks_like_file, glob.split("/")[:-1]))


def _sieve(glob: str) -> dict[str, object]:
    head, endless, _ = f"{glob}/".partition("**/")
    return {
        "deepest": MAX_DEPTH if endless else head.count("/"),
        "whole": "%" if _enters_a_file(glob) else _like(f"{glob}/"),
        "head_depth": head.count("/"),
        "head": _like(head) + "%",
    }


def _like(glob: str) -> str:
    return glob.replace("**/", "%").replace("*", "%").replace("?", "_")
