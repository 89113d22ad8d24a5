"""Numbers as people type them. A notation that is in doubt is refused, with the option that settles it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real

import polars as pl

from tenfill.errors import InputError
from tenfill.table.source import Dialect, quoted

MISSING_WORDS = [
    *["", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "\u2026", ":", "?", "***", "****", "*****"],
    *["[x]", "\\n", "<na>", "(blank)", "(null)"],
    *["na", "n/a", "n.a.", "n.a", "nan", "nd", "n/d", "n.d.", "nil", "none", "null", "missing", "unknown"],
    *["#n/a", "#na", "#nv", "#div/0!", "#null!", "#num!", "#value!"],
]

# A limit, as in <0.10, and a flag, as in 7.7 b or 74.2*. A likely unit or multiple is no flag.
LIMIT = r"^([<>\u2264\u2265])=?\s*([-+]?[.,]?\d.*)$"
FLAG = (
    r"^(:|[^\pL]*\d)"
    r"( ?[*#\u2020\u2021]+| ?\(\pL{1,3}\)| ?\[\pL{1,4}\]| [bcdefinprsuz]{1,3}| ?[AEJPQR]|[eprs])$"
)

_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_UNIT = "[%$\u00a3\u20ac\u00a5\u20b9]"
_WITH_POINT = r"^[-+]?(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?(?:[eE][-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:[eE][-+]?\d+)?$"


def looks_numeric(text: str) -> bool:
    """Whether `text` is a number in some notation."""
    return _NUMERIC.fullmatch(text.strip()) is not None


def looks_plain(cell: object) -> bool:
    """Whether a cell holds a number or nothing."""
    if isinstance(cell, str):
        return looks_numeric(cell) or looks_missing(cell)
    return cell is None or isinstance(cell, Real)


def looks_missing(text: str) -> bool:
    """`is_missing_word`, for one cell."""
    return text.strip().lower() in MISSING_WORDS


def has_codes(text: pl.Series) -> bool:
    """Whether digits stand for categories, as 007 does."""
    return text.str.contains(r"^0\d+$").any()


def rough_numbers(text: pl.Series) -> pl.Series:
    """Each entry as a float or null, whichever its decimal mark: enough to tell sizes and an order."""
    return text.str.replace(",", ".").cast(pl.Float64, strict=False)


def is_monotonic(numbers: pl.Series) -> bool:
    """Whether numbers only rise or only fall, as the labels of an axis do."""
    return numbers.is_sorted() or numbers.is_sorted(descending=True)


def are_years(labels: Sequence[object]) -> bool:
    """Whether labels are years in order, close together."""
    if len(labels) < 2 or not all(re.fullmatch(r"1[5-9]\d\d|2[01]\d\d", str(label)) for label in labels):
        return False
    steps = [int(str(later)) - int(str(earlier)) for earlier, later in pairwise(labels)]
    return all(0 < step <= 10 for step in steps) or all(0 < -step <= 10 for step in steps)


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
