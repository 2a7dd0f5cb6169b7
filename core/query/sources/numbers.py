"""Reads a column as integers, exact decimals or floats."""

import re

from towline.core.query.sources.column import Column, Either, Misfit, Typed
from towline.core.query.sources.engine import literal

MAX_DIGITS = 38
MAX_MONEY_PLACES = 10
"""More places than this, in no more digits than a double holds, were printed from a double."""
DOUBLE_DIGITS = 17
MACHINE_DIGITS = 18
"""Up to this many digits are summed as machine integers."""

_SPACE = "[ \xa0\u202f\u2009]"
CURRENCY = (
    r"(?:(?:US|CA|AU|NZ|HK|MX|[ACRS])?\$|[€£¥￥₹₩₽₺₪₫₱฿₴₦]|(?:kr|S?Fr|Rs)\.?|Ft|lei|zł|Kč|"
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|SGD|HKD|KRW)"
)
_SIGN = "[-+−–]"
_EXPONENT = r"[eE][-+]?\d{1,3}"
_WHOLE = r"-?(?:0|[1-9]\d*)"
_PLAIN = rf"{_WHOLE}(?:\.\d+)?"
_TWO_WAYS = r"[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*"
_AMOUNT = re.compile(
    rf"[-+−–(]?(?:{CURRENCY}\s*)?[-+−–(]?[.,]?\d[\d.,'’\s]*(?:{_EXPONENT})?[^\d]{{0,8}}|{CURRENCY}\s*-"
)
_PHONE = r"\+\d[\d ]{7,}"


def _pattern(mark: str, *, leading_zeros: bool) -> str:
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = "|".join(
        [
            r"\d+" if leading_zeros else r"0|[1-9]\d*",
            rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+",
            rf"[1-9]\d{{0,2}}(?:(?:{_SPACE}|['’])\d{{3}})+",
            rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}",  # lakhs and crores
        ]
    )
    digits = rf"(?:(?:{whole})(?:{point}(?:\d*|[-–]{{1,2}}))?|{point}\d+)(?:{_EXPONENT})?"
    before, after = f"(?:{CURRENCY}{_SPACE}*)?", f"(?:{_SPACE}*(?:{CURRENCY}|%))?"
    return (
        rf"{_SIGN}?{before}{digits}{after}|{before}{_SIGN}{digits}{after}|{before}{digits}-{after}"
        rf"|{before}\({before}{digits}{after}\){after}|{CURRENCY}{_SPACE}*-"
    )


def looks_numeric(cell: str) -> bool:
    """Whether a person would take this for an amount, if perhaps one with a unit."""
    return bool(_AMOUNT.fullmatch(cell))


def read_numbers(column: Column) -> Typed | Either | Misfit | None:
    """None means that the first cells already rule numbers out."""
    if not column.declared and column.sample and column.sample_fits(_PHONE):
        return None
    known = column.decimal_mark or column.settings.decimal_mark
    if known != "," and column.settings.null_values is None and column.sample_fits(_PLAIN):
        settled = known or column.stage.separator != ";"
        proven = any("." in cell and not re.fullmatch(_TWO_WAYS, cell) for cell in column.sample)
        pointless = not any("." in cell for cell in column.sample)
        # A comma-separated file may still use decimal commas, in quotes; other columns would show that.
        if known or proven or pointless:
            typed: Typed | Misfit | None = _like_the_sample(column)
            if not typed and not column.misfit(_PLAIN if settled or proven else _WHOLE, padding=" "):
                typed = _sized(column, column.sql, plain=True)
            if isinstance(typed, Typed) and proven and not column.decimal_mark:
                typed.proves = "."
            if typed:
                return typed

    readings: dict[str, Typed] = {}
    misfits = []
    for mark in [known] if known else [".", ","]:
        pattern = _pattern(mark, leading_zeros=bool(column.declared))
        if misfit := column.misfit(pattern):
            misfits.append(misfit)
            continue
        reading = _spelled(column, mark)
        if isinstance(reading, Misfit):
            return reading
        readings[mark] = reading
    if not readings:
        return max(misfits, key=lambda misfit: misfit.rowid)
    if len(readings) == 1:
        [(proved, only)] = readings.items()
        only.proves = None if known else proved
        return only
    unclear = column.first(column.matches(_TWO_WAYS))
    if unclear is None:
        return readings["."]
    doubt = column.doubt(
        unclear,
        "is a thousand times larger if its mark separates thousands than if it starts the decimals",
        {"decimal_mark=.": "One and a half is 1.5", "decimal_mark=,": "One and a half is 1,5"},
    )
    return Either(readings, doubt, "." if _usually_by_point(column, unclear.value) else None)


def _usually_by_point(column: Column, unclear: str) -> bool:
    """Whether `1.234` and `1,234` can be read the English way, where the file proves neither."""
    separator = column.stage.separator
    if re.match(r"[-(]?[$£]", unclear):
        return True
    if separator == ";":
        return False
    comma, whole, padded, priced = column.ask(
        ", ".join(
            f"bool_or({column.matches(pattern)})"
            for pattern in (r".*\d,\d{3}.*", r"[^\d.,]*[1-9]\d{0,2}[^\d.,]*", r".*\.\d\d0\D*", ".*€.*")
        )
    )
    if comma:
        return separator == ","
    # Whatever writes 1.200 for one and a fifth writes 950.000, not 950. And no price has three places.
    return not (priced or (whole and (padded or separator == "\t")))


def _like_the_sample(column: Column) -> Typed | None:
    """Most columns are plain numbers with no more places than their first cells, and one scan shows that."""
    scale = max((len(cell.partition(".")[2]) for cell in column.sample), default=0)
    if column.declared or scale > MAX_MONEY_PLACES:
        return None
    pattern = rf"-?(?:0|[1-9]\d{{0,{MACHINE_DIGITS - scale - 1}}})" + (
        rf"(?:\.\d{{1,{scale}}})?" if scale else ""
    )
    if column.first(f"NOT {column.matches(pattern)}"):
        return None
    sql_type = f"DECIMAL({MACHINE_DIGITS},{scale})" if scale else "BIGINT"
    return Typed(
        "decimal" if scale else "integer", sql_type, f"{column.sql}::{sql_type}", scale, complete=True
    )


def _spelled(column: Column, mark: str) -> Typed | Misfit:
    """Numbers as people write them. Every cell is known to match `_pattern` or to be missing."""
    cell = column.present
    if column.first(f"regexp_matches({column.sql}, '[0-9][.,][-–]')"):
        cell = rf"regexp_replace({cell}, '(\d)[.,][-–]+', '\1')"  # A dash in place of no cents.
    unit = f"regexp_extract({cell}, {literal(f'{CURRENCY}|%')})"
    units, bare = column.ask(
        f"list(DISTINCT {unit} ORDER BY {unit}) FILTER ({unit} <> ''), "
        f"bool_or({unit} = '' AND regexp_matches({cell}, '[1-9]'))"
    )
    units = units or []
    if len(units) > 1 or (units == ["%"] and bare):
        first = column.first(f"{unit} = {literal(units[0])}")
        other = column.first(f"{unit} <> {literal(units[0])} AND ({unit} <> '' OR {units[0] == '%'})")
        assert first and other
        problem = column.remark(
            max(first, other, key=lambda found: found.rowid),
            "is not in the same currency or unit as the cells above it",
            "Use one throughout, or make the column text with `types`.",
        )
        return column.unreadable("decimal", problem)

    figure = literal(rf"[.,]?\d(?:[\d.,'’]|{_SPACE})*(?:{_EXPONENT})?")
    unitless = f"replace({cell}, {literal(units[0])}, '')" if units else cell
    digits = f"regexp_replace(regexp_extract({unitless}, {figure}), '[^0-9eE+{mark}-]', '', 'g')"
    negative = rf"regexp_matches({cell}, '(?:^|[^eE])[-−–(]')"
    # Accountants' formats show zero as a currency sign and a dash.
    text = f"if({negative}, '-', '') || rtrim(replace(coalesce(nullif({digits}, ''), '0'), ',', '.'), '.')"
    text = f"CASE WHEN {cell} IS NOT NULL THEN {text} END"
    typed = _sized(column, text, plain=False, percent=units == ["%"])
    if isinstance(typed, Typed) and units == ["%"]:
        typed.notes.append(column.note("percentages are read as fractions, so 50% is 0.5."))
    return typed


def _sized(column: Column, text: str, *, plain: bool, percent: bool = False) -> Typed | Misfit:
    """The narrowest type that holds every number exactly. `text` spells one as SQL does."""
    if plain:
        # Whatever is not a number here is a word for "missing".
        point = "strpos(n, '.')"
        whole, places = (
            f"if({point} > 0, {point} - 1, strlen(n))",
            f"if({point} > 0, strlen(rtrim(n)) - {point}, 0)",
        )
        rows = f"(SELECT {text} AS n FROM {column.body}) WHERE n < ':' AND n NOT IN ('.', '..')"
        digits = "strlen(ltrim(replace(n, '.', ''), ' -0'))"
    else:
        shift = f"(coalesce(try_cast(regexp_extract(n, '[eE](.*)', 1) AS INTEGER), 0) - {2 * percent})"
        whole = rf"strlen(regexp_extract(n, '^-?0*(\d*)', 1)) + {shift}"
        places = rf"strlen(regexp_extract(n, '\.(\d*)', 1)) - {shift}"
        rows = f"(SELECT DISTINCT {text} AS n FROM {column.body})"
        digits = r"strlen(regexp_replace(n, '^[-0.]*|\.|[eE].*', '', 'g'))"
    long_digits = f"if({places} > {MAX_MONEY_PLACES}, {digits}, 0)"
    [(width, scale, precision)] = column.connection.execute(
        f"SELECT max({whole}), max({places}), max({long_digits}) FROM {rows}"
    ).fetchall()
    width, scale = max(width or 1, 1), max(scale or 0, 0)
    declared = column.declared

    if declared == "integer" and scale:
        remainder = f"try_cast({text} AS DOUBLE) % {100 if percent else 1}"
        if fraction := column.first(f"{remainder} <> 0 AND {text} < ':'"):
            return fraction
        scale = 0
    too_long = width + scale > MAX_DIGITS
    printed = scale > MAX_MONEY_PLACES and precision <= DOUBLE_DIGITS and declared != "decimal"
    if too_long and (declared == "integer" or (plain and not scale and not declared)):
        longest = column.first(f"strlen({text}) >= {width}")
        return longest or Misfit(0, "")
    if declared == "float" or printed or too_long:
        value = f"try_cast({text} AS DOUBLE)" + (" / 100" if percent else "")
        if width > 300 and (huge := column.first(f"isinf({value})")):
            return huge
        return Typed("float", "DOUBLE", f"nullif({value}, 'NaN'::DOUBLE)")
    if percent:
        wide = f"DECIMAL({MAX_DIGITS}, {max(scale - 2, 0)})"
        text = f"try_cast({text} AS {wide}) * 0.01"
    if scale or declared == "decimal":
        sql_type = f"DECIMAL({MACHINE_DIGITS if width + scale <= MACHINE_DIGITS else MAX_DIGITS},{scale})"
        return Typed("decimal", sql_type, _cast(text, sql_type, plain), scale)
    sql_type = "BIGINT" if width <= MACHINE_DIGITS else "HUGEINT"
    return Typed("integer", sql_type, _cast(text, sql_type, plain))


def _cast(text: str, sql_type: str, plain: bool) -> str:
    if plain:
        # DuckDB would read a lone dash or point as zero.
        has_digit = f"{text} >= '0' OR regexp_matches({text}, '[0-9]')"
        return f"CASE WHEN {has_digit} THEN try_cast({text} AS {sql_type}) END"
    return f"({text})::{sql_type}"
