"""Dates as people type them. An order that is in doubt is refused, with the option that settles it."""

import polars as pl

from tenfill.errors import InputError
from tenfill.table.source import Dialect, quoted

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
