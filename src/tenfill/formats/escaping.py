"""Text that stays text in a spreadsheet, and comes back as it was.

A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. Text that already has
apostrophes there gets one more, so that taking one off always undoes it.
"""

from collections.abc import Callable

import polars as pl

from tenfill.table.columns import stacked, unstacked

_FORMULA = r"^'*\s*[-+=@]"
_NUMBER = r"^[-+][\d.,]*(?:[eE][-+]?\d+)?%?$|^-\d[\d.]* ?[a-z*#]{1,3}$"
_ESCAPED = r"^'('*\s*[-+=@])"

_SPACES = [chr(code).encode() for code in range(0x3001) if chr(code).isspace() or code == 0]
_SPACE_STARTS, _SPACE_ENDS = (bytes({space[place] for space in _SPACES}) for place in (0, -1))
_FEW_COLUMNS = 32


def may_be_untidy(data: bytes, start: int, separator: str) -> bool:
    """Whether there is any space or quotation mark, which many a program's export is without."""
    marks = {*_SPACE_STARTS, *b"'\""} - {ord("\n"), ord(separator)}
    return any(data.find(mark, start) >= 0 for mark in marks)


def tidied(frame: pl.DataFrame, *, unescape: bool) -> pl.DataFrame:
    """Cells without outer spaces or escapes, and null where they are empty."""

    def tidy(text: pl.Series) -> pl.Series:
        bare = text.str.strip_chars("\0").str.strip_chars()
        return (bare.str.replace(_ESCAPED, "${1}") if unescape else bare).replace("", None)

    suspects = (
        _has_byte(0, _SPACE_STARTS + b"'") | _has_byte(-1, _SPACE_ENDS) | (pl.all().str.len_bytes() == 0)
    )
    return _changed(frame, suspects, tidy)[0]


def escaped(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The frame with an apostrophe before each text that starts like a formula, and how many do."""

    def escape(text: pl.Series) -> pl.Series:
        return ("'" + text).zip_with(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER), text)

    return _changed(frame, _has_byte(0, _SPACE_STARTS + b"'-+=@"), escape)


def _has_byte(place: int, among: bytes) -> pl.Expr:
    """A test of the first or last byte. It is five times as quick as a pattern, and clears most columns."""
    return pl.all().cast(pl.Binary).bin.get(place, null_on_oob=True).is_in(list(among))


def _changed(
    frame: pl.DataFrame, suspects: pl.Expr, change: Callable[[pl.Series], pl.Series]
) -> tuple[pl.DataFrame, int]:
    """The frame with `change` made to the suspects among its text, and the number of cells that differ."""
    names = [name for name, kind in frame.schema.items() if kind == pl.String]
    if not names:
        return frame, 0
    text = stacked(frame[names]).to_frame() if len(names) > _FEW_COLUMNS else frame[names]
    count = 0
    for suspect in text.select(suspects):
        rows = suspect.arg_true()
        old = text[suspect.name].gather(rows)
        if differing := int((new := change(old)).ne_missing(old).sum()):
            text, count = text.with_columns(text[suspect.name].scatter(rows, new)), count + differing
    if not count:
        return frame, 0
    text = unstacked(text.to_series(), names) if len(names) > _FEW_COLUMNS else text
    return pl.DataFrame(frame.to_dict() | text.to_dict()), count
