"""Spreadsheet workbooks."""

import datetime
import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from tenfill.errors import InputError, LimitError, warn
from tenfill.formats.formulas import uncomputed
from tenfill.formats.header import HEAD_ROWS, find_header, headings
from tenfill.formats.margins import trim
from tenfill.limits import MAX_SHEET_CELLS, check_expansion, check_limit
from tenfill.table.source import Dialect, Table, find_name, listed

# Text that a spreadsheet would show unchanged if it were stored as a number.
_PLAIN_NUMBER = r"^(?:0|-?[1-9]\d*|-?(?:0|[1-9]\d*)\.\d*[1-9])$"
_DIGITS_SHOWN = 15


def read_workbook(data: bytes, dialect: Dialect, name: str) -> Table:
    """One sheet's table. A column of numbers or of dates keeps its type, and any other becomes text."""
    try:
        sheet, merged = _choose_sheet(data, dialect.sheet, name)
        formulas = uncomputed(data, sheet.name)
    except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        kind = LimitError if "limit" in str(error) else InputError
        raise kind(f"{name} cannot be read as a workbook: {error}.") from None
    check_limit(
        (sheet.total_height + 1) * (sheet.total_width + 1), MAX_SHEET_CELLS, f"{name} spans {{}} cells"
    )
    cells = sheet.to_python(skip_empty_area=False)
    head = [list(map(_text, row)) for row in cells[: HEAD_ROWS + (dialect.header_row or 0)]]
    skipped, names = find_header(head, replace(dialect, separator=None), name)
    # A label merged over several rows belongs to each of them.
    for (top, left), (bottom, _) in merged:
        if top >= skipped and left < len(names):
            for row in cells[top + 1 : bottom + 1]:
                row[left] = cells[top][left]
    columns = {column: [row[index] for row in cells[skipped:]] for index, column in enumerate(names)}
    text = [
        pl.Series(key, [_text(cell) or None for cell in column], pl.String) for key, column in columns.items()
    ]
    table = trim(Table(pl.DataFrame(text), name, dialect, np.arange(skipped + 1, len(cells) + 1)))
    assert table.rows is not None
    if unknown := formulas.keys() & {0, *range(skipped + 1, int(table.rows.max(initial=0)) + 1)}:
        raise InputError(
            f"{name} has formulas with no stored result, such as {formulas[min(unknown)]} in sheet "
            f"{sheet.name!r}, which would pass for empty cells. Open it in a spreadsheet and save it again."
        )
    kept = (table.rows - skipped - 1).tolist()
    typed = [_typed(column, [columns[column.name][row] for row in kept]) for column in table.frame]
    return replace(table, frame=pl.DataFrame(typed))


def _choose_sheet(data: bytes, wanted: str | None, name: str) -> tuple[Any, list[Any]]:
    """The sheet asked for, or else the first visible one that could hold a table; and its merged cells."""
    if data.startswith(b"PK"):
        entries = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_expansion(sum(entry.file_size for entry in entries), len(data), name)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    titles = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if wanted is not None:
        titles = [find_name(wanted, book.sheet_names, f"sheet of {name}")]
    if not titles:
        raise InputError(f"{name} has no visible sheet. Name one with --sheet.")
    sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
    chosen = max(sheets, key=lambda sheet: min(sheet.width, 3) * (sheet.height > 1))
    empty = [sheet.name for sheet in sheets if not sheet.height]
    if others := [title for title in book.sheet_names if title not in (chosen.name, *empty)]:
        message = f"Sheet {chosen.name!r} of {name} was read. {listed(others)} will not be in the result."
        warn(message + " Choose with --sheet." * (wanted is None))
    try:
        return chosen, book.get_sheet_by_name(chosen.name, load_merged_cells=True).merged_cell_ranges
    except MergedCellsNotSupported:
        return chosen, []


def _text(cell: object) -> str:
    if isinstance(cell, datetime.timedelta):
        hours, rest = divmod(abs(cell), datetime.timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours}{str(rest)[1:]}"
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _typed(text: pl.Series, cells: list[Any]) -> pl.Series:
    kinds = {type(cell) for cell in cells if cell != ""}
    if not kinds:
        return text
    if kinds <= {int, float}:
        whole = text.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64)
    if kinds == {bool}:
        return text == "True"
    if kinds == {datetime.timedelta}:
        return pl.Series(text.name, [None if cell == "" else cell for cell in cells])
    if kinds == {datetime.date}:
        return text.str.to_date("%Y-%m-%d")
    if kinds <= {datetime.date, datetime.datetime}:
        return pl.Series(text.name, np.array(text.to_list(), "datetime64[us]"))
    return text


class _Exact(float):
    """A number that keeps its last digit. XlsxWriter asks for 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def write_workbook(chunks: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write frames with the same columns as one sheet. Text is stored as text, never as a formula."""
    frame = pl.concat(chunks, how="vertical_relaxed")
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        book = Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "nan_inf_to_errors": True})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for index, (heading, kind) in enumerate(zip(headings(frame.columns), frame.dtypes, strict=True)):
            sheet.set_column(index, index, 20 if kind == pl.Datetime else 14)
            if heading is not None:
                _write_text(sheet, 0, index, heading)
        frame = pl.DataFrame([_for_sheet(column) for column in frame])
        layouts = {
            pl.Date: "yyyy-mm-dd",
            pl.Datetime: "yyyy-mm-dd hh:mm:ss",
            pl.Time: "hh:mm:ss",
            pl.Duration: "[h]:mm:ss",
        }
        styles = [book.add_format({"num_format": layouts.get(kind.base_type(), 0)}) for kind in frame.dtypes]
        for row, cells in enumerate(frame.iter_rows(), 1):
            for index, cell in enumerate(cells):
                if isinstance(cell, str):
                    _write_text(sheet, row, index, cell)
                elif isinstance(cell, float):
                    sheet.write_number(row, index, _Exact(cell))
                elif cell is not None:
                    sheet.write(row, index, cell, styles[index])
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getbuffer())


def _for_sheet(column: pl.Series) -> pl.Series:
    """A column in a type that a sheet holds without loss."""
    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype == pl.Date or (isinstance(column.dtype, pl.Datetime) and not column.dtype.time_zone):
        is_lossy = (column.dt.year() <= 1900).any() or (
            column.dtype != pl.Date and (column.dt.nanosecond() % 10**6 > 0).any()
        )
        return column.cast(pl.String) if is_lossy else column
    if column.dtype in (pl.Boolean, pl.Time, pl.Duration):
        return column
    text = column.cast(pl.String)
    is_number = text.str.contains(_PLAIN_NUMBER) & (text.str.len_bytes() <= _DIGITS_SHOWN)
    return text.cast(pl.Float64) if is_number.all() else text


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    check_limit(
        len(text), sheet.xls_strmax, f"Row {row + 1} has a cell of {{}} characters", "Write CSV or Parquet."
    )
    if text.startswith("<r>"):  # XlsxWriter would take it for its own markup.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
