"""What people mean by what they type: where the table lies on the page, its numbers and its dates.

Whatever could be read in two ways raises an error that names the option that settles it.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import polars as pl

from tenfill.errors import InputError, TenfillWarning
from tenfill.io.limits import MAX_COLUMNS, check_limit
from tenfill.io.table import Dialect, Table, quoted

HEAD_ROWS = 200
UNNAMED = re.compile(r"unnamed_\d+")
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
MISSING_WORDS = [
    *["", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "?", "\\n", "<na>", "(blank)", "(null)"],
    *["na", "n/a", "n.a.", "n.a", "nan", "nd", "n/d", "n.d.", "nil", "none", "null", "missing", "unknown"],
    *["#n/a", "#na", "#nv", "#div/0!", "#null!", "#num!", "#value!"],
]

_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_NOTE = re.compile(r"^[#*`(\u00a9]|: |:$|\.$|( [^ ]+){3}")
_UNIT = "[%$\u00a3\u20ac\u00a5\u20b9]"
_WITH_POINT = r"^[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?(?:[eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:[eE][-+]?\d+)?$"

_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_CLOCK = (
    r"[t ,]+(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?$"
)
# Each form has the pattern of a day as typed, and its format once "-" parts the fields.
_GAP = r"(?:[-/. ]|[.,] )"
_PLAIN_FORMS = [
    (r"\d{4}[-/.]\d\d?[-/.]\d\d?", "%Y-%m-%d"),
    (rf"\d{{4}}{_GAP}[a-z]{{3}}{_GAP}\d\d?", "%Y-%b-%d"),
    (rf"\d\d?{_GAP}[a-z]{{3}}{_GAP}\d{{4}}", "%d-%b-%Y"),
    (rf"\d\d?{_GAP}[a-z]{{3}}{_GAP}\d\d", "%d-%b-%y"),
    (rf"[a-z]{{3}}{_GAP}\d\d?{_GAP}\d{{4}}", "%b-%d-%Y"),
    (r"\d\d?[a-z]{3}\d{4}", "%d%b%Y"),
]
_MONTH_FORMS = [(r"\d{4}[-/]\d\d", "%Y-%m"), (rf"[a-z]{{3}}{_GAP}\d{{4}}", "%b-%Y"), (r"\d\d/\d{4}", "%m-%Y")]
_COMPACT_FORM = (r"(?:19|20)\d{6}", "%Y%m%d")
_LONG_YEAR, _SHORT_YEAR = r"\d\d?[-/.]\d\d?[-/.]\d{4}", r"\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
_FORMS_BY_ORDER = {
    "dmy": [(_LONG_YEAR, "%d-%m-%Y"), (_SHORT_YEAR, "%d-%m-%y")],
    "mdy": [(_LONG_YEAR, "%m-%d-%Y"), (_SHORT_YEAR, "%m-%d-%y")],
    "ymd": [(r"\d\d[-/.]\d\d?[-/.]\d\d?", "%y-%m-%d")],
}


def looks_numeric(text: str) -> bool:
    """Whether `text` is a number in some notation."""
    return _NUMERIC.fullmatch(text.strip()) is not None


def find_header(head: Sequence[Sequence[str]], dialect: Dialect, name: str) -> tuple[int, list[str]]:
    """How many of a file's first rows come before its data, and the names of its columns."""
    filled = [{index for index, cell in enumerate(row) if cell.strip()} for row in head]
    if not any(filled):
        raise InputError(f"{name} is empty.")
    if dialect.header_row == 0:
        return 0, _column_names([""] * max(map(len, head)), name)
    row = _header_row(head, filled) if dialect.header_row is None else dialect.header_row - 1
    if row >= len(head):
        raise InputError(f"{name} has no row {row + 1} to take as its header.")
    return row + 1, _column_names(head[row], name)


def _header_row(head: Sequence[Sequence[str]], filled: list[set[int]]) -> int:
    """The first row that spans most of the table, unless a better row of words follows it."""
    uses = Counter(column for columns in filled for column in columns)
    # The first column does not count: titles stand in it, and an index or a wide table leaves it unnamed.
    used = sorted(column for column, count in uses.items() if count > 1)[1:]
    spans = [len(columns.intersection(used)) for columns in filled]
    candidates = [row for row, span in enumerate(spans) if 2 * span > max(spans)]
    if not candidates:
        return max(range(len(head)), key=lambda row: len(filled[row]))
    best = candidates[0]
    for row in candidates[1:]:
        words = [head[best][column] for column in filled[best]]
        is_remark = head[best][0].startswith("# ") or not filled[best + 1] or len(set(words)) < len(words)
        if any(map(looks_numeric, head[row])) or not (spans[row] > spans[best] or is_remark):
            break
        if is_remark and spans[row] <= spans[best] and not _above_numbers(head, row):
            break
        best = row
    return best


def _above_numbers(head: Sequence[Sequence[str]], row: int) -> bool:
    """Whether a row of words names a column of numbers, as a row of data would not."""
    columns = zip_longest(*head[row:], fillvalue="")
    return any(
        name.strip().lower() not in MISSING_WORDS and _mostly_numeric(cells) for name, *cells in columns
    )


def _mostly_numeric(cells: Iterable[str]) -> bool:
    given = [cell for cell in cells if cell.strip().lower() not in MISSING_WORDS]
    return sum(map(looks_numeric, given)) > 0.9 * len(given)


def _column_names(header: Sequence[str], name: str) -> list[str]:
    check_limit(len(header), MAX_COLUMNS, f"{name} has {{}} columns")
    names = [cell.strip() or f"unnamed_{index + 1}" for index, cell in enumerate(header)]
    repeated, count = Counter(names).most_common(1)[0] if names else ("", 0)
    if count > 1:
        raise InputError(
            f"{name} has {count} columns named {quoted(repeated)}. Rename them, or give the header's "
            "row with --header-row (0 if there is none)."
        )
    return names


def trim(table: Table) -> Table:
    """The data alone: no empty rows or unnamed empty columns, no units above, no totals or notes below.

    The frame holds text without outer spaces, and null for an empty cell.
    """
    frame, rows = table.frame, table.rows
    assert rows is not None
    if all(frame.null_count().row(0)):
        kept = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        frame, rows = frame.filter(kept), rows[kept.to_numpy()]
    empty = [column.name for column in frame if column.null_count() == len(column)]
    frame = frame.drop(filter(UNNAMED.fullmatch, empty))
    start, stop = int(_has_units(frame.head(HEAD_ROWS))), len(frame)
    while stop - start > max(1, len(frame) - HEAD_ROWS) and _is_footer(frame, stop - 1):
        stop -= 1
    for row in [*range(start), *range(stop, len(frame))]:
        text = " ".join(filter(None, frame.row(row)))
        warnings.warn(
            f"Row {rows[row]} of {table.name} ({quoted(text)}) is not data, and was left out.",
            TenfillWarning,
            stacklevel=2,
        )
    return replace(table, frame=frame[start:stop], rows=np.asarray(rows[start:stop]))


def _has_units(head: pl.DataFrame) -> bool:
    """Whether the first row leaves its first cell empty and has words where the others have numbers."""
    if len(head) < 2 or head[0, 0] is not None:
        return False
    return all(
        not looks_numeric(column[0]) and _mostly_numeric(column[1:].drop_nulls())
        for column in head
        if column[0] is not None
    )


def _is_footer(frame: pl.DataFrame, row: int) -> bool:
    """Whether a row is a total, or a note on its own, under a first cell that is no label."""
    first, *others = frame.row(row)
    if first is None or all(others):
        return False
    is_total = TOTAL.fullmatch(first) and not all(others[:-1])
    is_note = not any(others) and _NOTE.search(first)
    return bool(is_total or is_note) and not (frame.to_series()[:row] == first).any()


def is_missing_word(text: pl.Series) -> pl.Series:
    """Whether each entry is empty, or one of the usual words for a missing value."""
    return text.str.strip_chars().str.to_lowercase().is_in(MISSING_WORDS).fill_null(True)


def parse_numbers(text: pl.Series, dialect: Dialect) -> pl.Series:
    """Each entry as a float, or null if it is no number. One notation must serve the whole column."""
    plain = text.cast(pl.Float64, strict=False)
    point_is_decimal = dialect.decimal == "." or (dialect.decimal is None and dialect.separator != ";")
    if point_is_decimal and is_missing_word(text.filter(plain.is_null()).unique()).all():
        return plain
    distinct = text.unique(maintain_order=True).drop_nulls()
    bare = _without_ornaments(distinct)
    mark = dialect.decimal or _decimal_mark(bare, dialect)
    valid = bare.str.contains(_WITH_POINT if mark == "." else _WITH_COMMA) | ~bare.str.contains("[.,]")
    digits = bare.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".")
    numbers = digits.cast(pl.Float64, strict=False).set(~valid, None)
    return text.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)


def _without_ornaments(text: pl.Series) -> pl.Series:
    """Numbers with plain digits and a leading minus, without spaces or the one unit that they share."""
    text = text.str.strip_chars()
    if not text.str.contains(r"[^-0-9.,]|.-").any():
        return text
    text = text.str.replace_all("[\u00b2\u00b3\u00b9\u2070-\u2079]", "^").str.normalize("NFKC")
    units = text.str.extract(f"({_UNIT})").filter(text.str.contains(r"\d")).unique()
    # Where only some entries have a percent sign, the others may be on another scale.
    if len(units.drop_nulls()) == 1 and not (units.has_nulls() and "%" in units):
        text = text.str.replace(f" ?{_UNIT} ?", "")
    return (
        text.str.replace_all("[\u2212\u2013]", "-")
        .str.replace(r"^\(([\d.][^()]*)\)$|^([\d.].*\d)-$|^(\d)-$", "-${1}${2}${3}")
        .str.replace_all("[ '\u2019](\\d{3})\\b", "${1}")
    )


def _decimal_mark(text: pl.Series, dialect: Dialect) -> str:
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    marked = text.str.contains(r"\d") & text.str.contains("[.,]")
    for_point, for_comma = text.filter(marked & point & ~comma), text.filter(marked & comma & ~point)
    either = text.filter(marked & point & comma)
    points_may_group = dialect.separator == ";" or for_comma.str.contains(r"\.").any()
    if len(for_comma) > len(for_point):
        # One mistyped 1,5 must not turn every 1.234 into a thousand.
        if points_may_group or not either.str.contains(r"\.").any():
            return ","
    elif len(for_point) or not len(either) or not (points_may_group or either.str.contains(",").any()):
        return "."
    raise InputError(
        f"In column {text.name!r}, {quoted(either[0])} may hold a decimal mark or a thousands mark. "
        "Say which is the decimal mark with --decimal . or --decimal , (decimal= in Python)."
    )


def parse_dates(text: pl.Series, dialect: Dialect, *, expected: bool = False) -> pl.Series | None:
    """Distinct labels as moments in UTC, or None unless they all are dates.

    Where dates are `expected`, eight digits such as 20240131 count as one.
    """
    if dialect.dates == "text" or not len(text) or not text.str.contains(r"\d\d").all():
        return None
    lowered = text.str.to_lowercase().str.replace_all(r"\s+", " ").str.replace(_WEEKDAY, "")
    days = lowered.str.replace(_CLOCK, "")
    spelled = days.unique(maintain_order=True)
    dates = _parse_days(spelled, dialect.dates, [_COMPACT_FORM] if expected else [])
    if dates is None:
        return None
    midnight = days.replace_strict(spelled, dates).cast(pl.Datetime("us"))
    return midnight if (days == lowered).all() else midnight + _time_of_day(lowered)


def _parse_days(spelled: pl.Series, order: str | None, more: list[tuple[str, str]]) -> pl.Series | None:
    days = spelled.str.replace(_MONTH, "${1}").str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    orders = [order] if order else ["dmy", "mdy"]
    forms = _PLAIN_FORMS + more
    shapes = [pattern for pattern, _ in forms + _MONTH_FORMS + _FORMS_BY_ORDER[orders[0]]]
    if not days.str.contains(f"^(?:{'|'.join(shapes)})$").all():
        return None
    readings = [_read_forms(days, forms + _FORMS_BY_ORDER[order]) for order in orders]
    readings.sort(key=lambda dates: dates.null_count())
    dates = readings[0].fill_null(_read_forms(days + "-01", _first_days(_MONTH_FORMS)))
    if dates.has_nulls():
        if 2 * readings[0].null_count() > len(days):
            return None  # Codes that merely have the shape of dates.
        raise InputError(
            f"In column {spelled.name!r}, {quoted(spelled.filter(dates.is_null())[0])} is no date, as the "
            "others are. Correct it, or keep the labels as text with --dates text (dates= in Python)."
        )
    # Nobody writes the month first between points.
    differs = (readings[0] != readings[-1]) & ~days.str.contains(r"^\d+\.")
    if readings[0].null_count() == readings[-1].null_count() and differs.any():
        raise InputError(
            f"In column {spelled.name!r}, {quoted(spelled.filter(differs)[0])} may give the day or the month "
            "first. Say which with --dates dmy or --dates mdy (dates= in Python)."
        )
    return dates


def _first_days(month_forms: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(f"{pattern}-01", f"{layout}-%d") for pattern, layout in month_forms]


def _read_forms(days: pl.Series, forms: list[tuple[str, str]]) -> pl.Series:
    dates = pl.Series([None] * len(days), dtype=pl.Date)
    for pattern, layout in forms:
        matches = days.str.contains(f"^(?:{pattern})$")
        if matches.any():
            fields = days.set(~matches, None).str.replace_all("[-/., ]+", "-")
            dates = dates.fill_null(fields.str.to_date(layout, strict=False))
    return dates


def _time_of_day(text: pl.Series) -> pl.Series:
    """The time since midnight UTC that each entry ends with, or zero."""
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(part).cast(pl.Float64).fill_null(0)
        for part in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (60 * zone_hours + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    microseconds = (1e6 * (60 * (60 * hour + minute - zone) + second)).round().cast(pl.Int64)
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(microseconds.cast(pl.Duration("us"))).to_series()
