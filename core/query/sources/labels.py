"""Text that looks like numbers or dates. It keeps its spelling, and is never put in the alphabet's order."""

import re
from dataclasses import replace

from towline.core.query.sources.column import Column, Typed
from towline.core.query.sources.dates import looks_like_date
from towline.core.query.sources.model import FieldType, leading_digits, month_of
from towline.core.query.sources.numbers import looks_numeric

_SEQUENCE = re.compile(
    r"(?i)(?:(?:jan|febr?)(?:uary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|oct(?:ober)?|"
    r"(?:sept?|nov|dec)(?:ember)?)\.?(?:[-/ ']+\d+)?|"
    r"\d+[-/ ](?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|"
    r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|"
    r"[QH]\d[-/ ]+(?:FY)?\d+|v?\d+(?:[-.:/]\d+)+(?: ?[AP]M)?"
)
"""Months, weekdays, quarters, versions and times of day."""
_SORTS_IF_ALIGNED = re.compile(r"\d+(?:\.\d+)?|\d+(?::\d\d)+")
_ISO = r"\d{4}-\d\d(?:-\d\d.*)?"


def may_be_labels(column: Column, reading: Typed) -> bool:
    """Whether cells that read as numbers are text by their format, or are spelt as versions or lists are."""
    if column.all_text and not column.stage.separator:
        return True
    if reading.proves == "," and column.stage.separator == ",":
        return column.sample_fits(r"\d+(?:,\d)?")
    if reading.type != "decimal" or not column.sample_fits(r"\d+(?:\.\d{1,2})?"):
        return False
    if not column.first(f"{column.sql} LIKE '%._'"):
        return False
    # No format for numbers writes 3.10 beside 3.1 or 3.9.
    cell, cells = column.sql, f"SELECT {column.sql} FROM {column.body}"
    beside = (
        f"rtrim({cell}, '0') IN ({cells}) OR replace({cell}, '.10', '.9') IN ({cells}) AND {cell} LIKE '%.10'"
    )
    ends_in_zero = column.matches(r"\d+\.[1-9]0")
    return bool(column.first(ends_in_zero) and column.first(f"{ends_in_zero} AND ({beside})"))


def numbers_as_text(column: Column, text: Typed, kind: FieldType) -> Typed:
    doubt = column.type_doubt("may be a label or a number", "text", kind)
    (places,) = column.ask(f"count(DISTINCT strlen(regexp_extract({column.present}, '[.,]\\d{{1,2}}$')))")
    doubts = [replace(doubt, one_order=places <= 1)]
    return replace(_with_its_order(column, text), hint=doubt.remark, doubts=doubts)


def checked_for_order(column: Column, text: Typed) -> Typed:
    sample = column.sample
    alike = sum(bool(looks_numeric(c) or looks_like_date(c) or _SEQUENCE.fullmatch(c)) for c in sample)
    if not text.hint and (not sample or alike * 2 < len(sample)):
        return text
    text = _with_its_order(column, text)
    if text.unordered and not text.hint:
        fix = "If it is a number or a date, set its type with `types`."
        text.hint = column.remark(column.first_filled, "the alphabet would put in the wrong order", fix)
    if column.name not in column.settings.types and _are_months(sample):
        text.doubts += [column.type_doubt("may be a label or a month", "text", "date")]
    return text


def _are_months(sample: list[str]) -> bool:
    """In `Mar-26` the number could be a day, but days change more often than their months."""
    months = [month for cell in sample if (month := month_of(cell))]
    if not months or len(months) < len(sample):
        return False
    spelt_out = all(re.search(r"\d{4}", cell) for cell in sample)
    return spelt_out or len({month.year for month in months}) < len({month.month for month in months})


def _with_its_order(column: Column, text: Typed) -> Typed:
    if not _sorts(column):
        return replace(text, unordered=True)
    first = column.sample[0] if column.sample else ""
    return replace(text, digits=leading_digits(first) if _SORTS_IF_ALIGNED.fullmatch(first) else None)


def _sorts(column: Column) -> bool:
    """Whether the alphabet's order is right after all, as it is for ISO dates and codes of one length."""
    first = column.sample[0] if column.sample else ""
    pattern = re.sub(r"\d", r"\\d", first).replace(".", r"\.") if _SORTS_IF_ALIGNED.fullmatch(first) else _ISO
    return column.sample_fits(pattern) and not column.misfit(pattern)
