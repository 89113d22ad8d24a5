"""Dates as people type them. An order that is in doubt is refused, with the option that settles it."""

from typing import Literal

import polars as pl

from tenfill.errors import InputError
from tenfill.table.source import Dialect, quoted

_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|ust|tember|ober|ember|e|y|t)?"
_CLOCK = (
    r"[t ,]+(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?$"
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
NANOSECONDS = r":\d\d\.\d{6}0*[1-9]"
_DATED = rf"^(?:\d{{4}}[-/]\d\d?[-/]\d\d?|{_LONG_YEAR})\b"

Dates = tuple[pl.Series, str | None]


def column_dates(text: pl.Series, dialect: Dialect, *, expected: bool = False) -> Dates | None:
    """As `read_dates`, for the distinct labels of a column; None unless they all are dates."""
    if dialect.dates == "text" or not len(text) or not text.str.contains(r"\d\d").all():
        return None
    shape = _any_of(_forms(dialect.dates or "dmy", expected) + _MONTH_FORMS)
    if not all(_days(_lowered(part)).str.contains(shape).all() for part in (text[:1], text)):
        return None
    dates, order = read_dates(text, dialect.dates, expected=expected)
    if dates.has_nulls():
        is_day = dates.is_not_null() & ~_days(_lowered(text)).str.contains(_any_of(_MONTH_FORMS))
        if 2 * is_day.sum() < len(text):
            return None  # Codes that merely have the shape of dates.
        raise InputError(
            f"In column {text.name!r}, {quoted(text.filter(dates.is_null())[0])} is no date, as the "
            "others are. Correct it, or keep the labels as text with --dates text (dates= in Python)."
        )
    return dates, order


def read_dates(text: pl.Series, order: str | None, *, expected: bool = False) -> Dates:
    """Each entry as a moment in UTC or null, and the `order` of day and month, if anything settles it.

    Where dates are `expected`, eight digits such as 20240131 count as one.
    """
    lowered = _lowered(text)
    days = _days(lowered)
    distinct = days.unique(maintain_order=True)
    is_open = not order and distinct.str.contains(_any_of(_FORMS_BY_ORDER["dmy"])).any()
    orders = ["dmy", "mdy"] if is_open else [order or "dmy"]
    readings = {order: _read_forms(distinct, _forms(order, expected)) for order in orders}
    orders.sort(key=lambda order: readings[order].null_count())
    best, other = readings[orders[0]], readings[orders[-1]]
    order = order or (orders[0] if best.null_count() < other.null_count() else None)
    months = [(f"{pattern}-01", f"{layout}-%d") for pattern, layout in _MONTH_FORMS]
    dates = best.fill_null(_read_forms(distinct + "-01", months)) if best.has_nulls() else best
    # Nobody writes the month first between points.
    differs = (best != other) & ~distinct.str.contains(r"^\d+\.")
    if order is None and differs.any() and 2 * dates.null_count() <= len(dates):
        raise InputError(
            f"In column {text.name!r}, {quoted(distinct.filter(differs)[0])} may give the day or the month "
            "first. Say which with --dates dmy or --dates mdy (dates= in Python)."
        )
    if order is None:
        dates = dates.set(differs.fill_null(False), None)
    midnight = days.replace_strict(distinct, dates, return_dtype=pl.Date)
    if not lowered.str.contains(":").any():
        return midnight.cast(pl.Datetime("us")), order
    unit: Literal["ns", "us"] = "ns" if lowered.str.contains(NANOSECONDS).any() else "us"
    return midnight.cast(pl.Datetime(unit)) + _time_of_day(lowered).dt.cast_time_unit(unit), order


def read_offsets(text: pl.Series) -> pl.Series:
    """The seconds by which each entry says that its clock is ahead of UTC, or null."""
    if not text.str.contains(":").any():
        return pl.Series([None] * len(text), dtype=pl.Float64)
    return _lowered(text).str.extract_groups(_CLOCK).struct.unnest().select(_offset()).to_series()


def stray_among_dates(text: pl.Series) -> str | None:
    """An entry that does not start as a date, where nearly all do."""
    dated = text.str.contains(_DATED)
    return text.filter(~dated)[0] if len(text) > dated.sum() > 0.8 * len(text) else None


def _lowered(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.replace_all(r"\s+", " ").str.replace(_WEEKDAY, "")


def _days(lowered: pl.Series) -> pl.Series:
    """Without the time of day, and with months in three letters and days as bare numbers."""
    days = lowered.str.replace(_CLOCK, "")
    spelled = days.unique()
    plain = spelled.str.replace(_MONTH, "${1}").str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    if plain.str.contains(r"^\d{4}[- ]?[mq]\d").any():  # 2024M01 and 2024-Q1, as statistics offices write.
        plain = plain.str.replace(r"^(\d{4})[- ]?m(\d\d)$", "${1}-${2}")
        for quarter in range(4):
            plain = plain.str.replace(rf"^(\d{{4}})[- ]?q{quarter + 1}$", f"${{1}}-{3 * quarter + 1:02}")
    return days.replace(spelled, plain)


def _forms(order: str, expected: bool) -> list[tuple[str, str]]:
    return _PLAIN_FORMS + [_COMPACT_FORM] * expected + _FORMS_BY_ORDER.get(order, [])


def _any_of(forms: list[tuple[str, str]]) -> str:
    return f"^(?:{'|'.join(pattern for pattern, _ in forms)})$"


def _read_forms(days: pl.Series, forms: list[tuple[str, str]]) -> pl.Series:
    dates = pl.Series([None] * len(days), dtype=pl.Date)
    for pattern, layout in forms:
        matches = days.str.contains(f"^(?:{pattern})$")
        if matches.any():
            fields = days.set(~matches, None).str.replace_all("[-/., ]+", "-")
            dates = dates.fill_null(fields.str.to_date(layout, strict=False))
        if not dates.has_nulls():
            break
    return dates


def _offset() -> pl.Expr:
    hours, minutes = (pl.col(part).cast(pl.Float64).fill_null(0) for part in ("zone_hours", "zone_minutes"))
    seconds = (60 * hours + minutes) * pl.when(pl.col("sign") == "-").then(-60).otherwise(60)
    return pl.when(pl.col("sign").is_not_null() | pl.col("utc").is_not_null()).then(seconds)


def _time_of_day(text: pl.Series) -> pl.Series:
    """The time since midnight UTC that each entry ends with, or zero."""
    hour, minute, second = (
        pl.col(part).cast(pl.Float64).fill_null(0) for part in ("hour", "minute", "second")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    nanoseconds = (1e9 * (60 * (60 * hour + minute) - _offset().fill_null(0) + second)).round().cast(pl.Int64)
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(nanoseconds.cast(pl.Duration("ns"))).to_series()
