"""What a column's contents say about its role: labels, or measurements."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from tenfill.table.numbers import FLAG, has_codes, is_missing_word, is_monotonic, rough_numbers
from tenfill.table.source import Table
from tenfill.table.values import as_polars, missing_codes

SAMPLE_ROWS = 20_000
_ROWS_READ = 1000
FEW = 8  # With fewer distinct numbers than this, their variety says nothing.

_NUMBER = r"^[^\pL\d]*\d[^\pL/:]*(?:[eE][-+]?\d+)?$"
REMARKS = re.compile(r"(\b|_)(note|comment|remark|flag|status|qualifier)s?(\b|_)", re.IGNORECASE)
_PLACE_OR_TIME = re.compile(
    r"year|yyyy|yr|yy|quarter|month|mm|mo|week|day|dd|doy|hour|hh|hr|minute|time|record|index"
    r"|lat|latitude|lon|long|lng|longitude|elevation|altitude|(.*[ _])?(id|code)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Profile:
    """A column's first rows. All but `is_numeric` are false for text and dates.

    `is_context` says that the heading names a time, a place or an id. `is_varied` says that the numbers
    repeat little, and `is_fine` that they are also fractions that hardly repeat, in no order.
    """

    is_numeric: bool = False
    has_holes: bool = False
    is_empty: bool = False
    is_context: bool = False
    has_fractions: bool = False
    is_varied: bool = False
    is_fine: bool = False

    @property
    def is_measured(self) -> bool:
        """Whether the column is unlike any column of labels."""
        return self.has_holes or (self.is_fine and not self.is_context)

    @staticmethod
    def of(table: Table, name: Any, missing: Any = None) -> "Profile":
        """The profile of a column, in which the codes `missing` are holes."""
        column = table.frame[name].head(SAMPLE_ROWS)
        if not isinstance(column, pl.Series) and column.dtype.kind in "Mm":
            return Profile()
        column = as_polars(column, str(name))
        if not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Null)):
            return Profile()
        sample = column.drop_nulls()
        has_nulls, column = len(sample) < len(column), sample.head(_ROWS_READ)
        spelled = column.unique(maintain_order=True)
        text = spelled.cast(pl.String).str.strip_chars().str.replace(FLAG, "${1}").str.replace(r"\.0$", "")
        is_blank = is_missing_word(text)
        # A code such as 0 is also an hour.
        codes = [code for code in missing_codes(missing) if not re.fullmatch(r"\d\d?", code)]
        is_hole = is_blank | text.str.to_lowercase().is_in(codes).fill_null(False)
        is_number = (text.str.contains(_NUMBER) & ~text.str.contains(r"\d-\d|\.\d+\.\d{4}")).fill_null(False)
        words = spelled.filter(~is_number & ~is_hole)
        known = len(column) - column.is_in(spelled.filter(is_hole).implode()).sum()
        # Words do not become numbers by being called missing.
        if column.dtype == pl.String and (
            2 * column.is_in(words.implode()).sum() > known or (not is_number.any() and (~is_blank).sum() > 1)
        ):
            return Profile()
        if not known and REMARKS.search(str(name)):
            return Profile()
        numbers = text.filter(is_number & ~is_hole)
        if has_codes(numbers):
            return Profile(is_numeric=True, is_context=True)
        has_fractions = numbers.str.contains(r"[.,]\d*[1-9]").any()
        is_varied = len(numbers) >= FEW and len(numbers) > min(known / 5, 100)
        is_axis = not (rough := rough_numbers(numbers)).has_nulls() and is_monotonic(rough)
        is_fine = has_fractions and is_varied and not is_axis
        is_fine = is_fine and 2 * sample.n_unique() > len(sample) * known / len(column)
        is_context = _PLACE_OR_TIME.fullmatch(str(name)) is not None
        return Profile(
            True, has_nulls or known < len(column), not known, is_context, has_fractions, is_varied, is_fine
        )
