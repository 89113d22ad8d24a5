"""Whether a table is long or wide, and which columns of a wide one hold labels and which hold series."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import takewhile
from math import prod
from typing import Any, NoReturn

import polars as pl

from tenfill.errors import InputError, warn
from tenfill.table.columns import plain
from tenfill.table.dates import column_dates
from tenfill.table.numbers import are_years, is_monotonic, looks_numeric, looks_plain, rough_numbers
from tenfill.table.profile import SAMPLE_ROWS, Profile
from tenfill.table.request import EITHER, Request, free_columns, is_row_number, named_value
from tenfill.table.schema import MAX_MODES
from tenfill.table.source import UNNAMED, Table, as_list, listed

_EXAMINED = 2 * MAX_MODES  # The labels lie among the first columns, however many follow.

Layout = tuple[list[Any], list[Any]]


def wide_layout(table: Table, request: Request) -> Layout | None:
    """The columns of labels and those of series, or None if the table is long.

    A wide table may have no column of labels. Columns in neither list have no part in the fit.
    """
    modes = None if request.modes is None else as_list(request.modes)
    is_said = request.wide is not None or bool(request.keep_wide)
    if table.shape is not None or not len(table.frame):
        return None
    if not is_said:
        roles = (request.value, request.weight, request.cells, request.within, request.symmetric)
        if any(role is not None for role in roles) or len(modes or ()) > 1 or named_value(table) is not None:
            return None
    reader = _Reader(table, request, is_said or bool(modes))
    if modes is None:
        return reader.layout()
    down = [table.column(name) for name in modes if str(name).casefold() != str(request.wide).casefold()]
    return down, reader.numeric([name for name in reader.columns if name not in (*down, *reader.index)])


class _Reader:
    """The evidence in one table. A wide table's first columns tell its rows apart, and numbers follow."""

    def __init__(self, table: Table, request: Request, is_said: bool) -> None:
        self.table, self.request, self.is_said = table, request, is_said
        self.profile = cache(partial(Profile.of, table, missing=request.missing))
        self.codes = cache(self._codes)
        self.columns = free_columns(table)
        self.index = [name for name in self.columns[:1] if is_row_number(table, name)]
        self.rows = min(len(table.frame), SAMPLE_ROWS)

    def layout(self) -> Layout | None:
        columns = self.columns
        if self.index and self.profile(columns[0]).is_numeric and len(columns) > 1:
            # Row numbers give way to any other labels.
            second = self.profile(columns[1])
            columns = columns[1:] if not second.is_numeric or second.is_context else columns
        columns = self._labels_first(columns)
        if self._lacks_header(columns[:_EXAMINED]):
            return None
        start = self._first_numbered(columns)
        if start is None or not (self.is_said or self._is_key(columns[:start])):
            start = self._first_series(columns)
        return None if start is None else (self._needed(columns[:start]), self.numeric(columns[start:]))

    def _labels_first(self, columns: list[Any]) -> list[Any]:
        """The columns with the labels in front, if they stand after the series."""
        last = list(takewhile(lambda name: not self.profile(name).is_numeric, columns[:-MAX_MODES:-1]))[::-1]
        others = columns[: len(columns) - len(last)]
        if not (last and others and (self.profile(others[0]).is_measured or looks_numeric(str(others[0])))):
            return columns
        are_series = all(self.profile(name).is_numeric for name in others[:_EXAMINED])
        return last + others if are_series and self._is_key(last) else columns

    def numeric(self, columns: list[Any]) -> list[Any]:
        """The columns of numbers. Of a great many, only those that start with other text are examined."""
        frame, doubtful = self.table.frame, {*columns[:_EXAMINED], *columns[-3:]}
        first = frame.row(0) if isinstance(frame, pl.DataFrame) else frame.iloc[0]
        doubtful |= {name for name, cell in zip(frame.columns, first, strict=True) if not looks_plain(cell)}
        return [name for name in columns if name not in doubtful or self.profile(name).is_numeric]

    def _first_numbered(self, columns: list[Any]) -> int | None:
        """Where a run of headings starts that are all numbers or all dates."""
        headings = list(map(str, columns))
        numbered = [index for index, name in enumerate(headings) if re.search(r"\d", name)]
        stop = max(
            (index + 1 for index in numbered[-4:] if not UNNAMED.fullmatch(headings[index])), default=0
        )
        if stop < len(columns) - 3 or any(self.profile(name).has_holes for name in columns[stop:]):
            return None
        if not stop or not self._are_numbered(headings[stop - 1 : stop]):
            return None
        for start in (index for index in numbered[:_EXAMINED] if index < stop - 1 + self.is_said):
            run = headings[start:stop]
            if self._are_numbered(run):
                # pandas numbers the columns of any frame that has no names.
                is_default = run == list(map(str, range(len(run)))) and start == len(self.table.index)
                is_numeric = all(self.profile(name).is_numeric for name in columns[start:stop][:3])
                return start if is_numeric and not is_default and start <= _EXAMINED else None
        return None

    def _are_numbered(self, headings: list[str]) -> bool:
        """Whether headings are all numbers or all dates, even if the order of day and month is in doubt."""
        with suppress(InputError):
            return (
                all(map(looks_numeric, headings))
                or column_dates(pl.Series(headings), self.table.dialect) is not None
            )
        return True

    def _lacks_header(self, columns: list[Any]) -> bool:
        """Whether a file's headings are numbers, and like the cells under them."""
        if self.table.rows is None or self.table.dialect.header_row is not None or self.is_said:
            return False
        first, numbered = columns[0], list(filter(looks_numeric, columns))
        if not numbered or are_years(numbered):
            return False
        below = self.table.frame[numbered].head(100).cast(pl.String).unpivot()["value"]
        rough, cells = (rough_numbers(text).drop_nulls() for text in (pl.Series(numbered), below))
        if not is_monotonic(rough) and len(cells) and rough.is_between(cells.min(), cells.max()).any():
            return True
        labels = self.table.frame[first].head(SAMPLE_ROWS).cast(pl.String)
        is_alike = re.search(r"\d", first) is not None and _shape(first) in map(_shape, labels[:10])
        return first in labels or is_alike

    def _first_series(self, columns: list[Any]) -> int | None:
        """The column after the fewest labels that tell the rows apart, if the table is wide."""
        kinds = [self.profile(name) for name in columns[:_EXAMINED]]
        numeric = [index for index, kind in enumerate(kinds) if kind.is_numeric]
        if sum(not kinds[index].is_empty for index in numeric) < 2 - self.is_said:
            return None
        last_text = max(set(range(len(kinds))) - set(numeric), default=-1)
        suspects = [n for n in numeric if kinds[n].is_measured and (kinds[n].is_varied or n > last_text)]
        measured = min(suspects, default=numeric[-1])
        labels = [
            index for index in range(measured) if not kinds[index].is_numeric or kinds[index].is_context
        ]
        least = 1 + max(labels, default=-1)
        start = next((n for n in range(max(least, 1), measured + 1) if self._is_key(columns[:n])), None)
        is_tight = start is not None and self._is_tight(self._needed(columns[:start]))
        if not least and not is_tight and ((not measured and kinds[0].is_varied) or len(suspects) > 2):
            start, is_tight = int(kinds[0].is_empty), True
        if self.is_said:
            return least if start is None else start
        series = [index for index in numeric if index >= (least if start is None else start)]
        series = [index for index in series if not kinds[index].is_empty]
        inner = [kinds[index] for index in series[:-1]]
        if not inner:
            return None
        is_fine, holed = any(kind.is_fine for kind in inner), sum(kind.has_holes for kind in inner)
        is_many = len(columns) > MAX_MODES + 1 and len(series) > 3
        if start is None or (start == 0 and len(numeric) < len(kinds)):
            return self._refuse(columns[series[0]]) if is_fine or holed > 1 or is_many else None
        shapes = {_shape(columns[index]) for index in series}
        is_alike = len(shapes) == 1 and shapes.isdisjoint(["0", _shape(columns[0])])
        if is_fine or is_many or is_alike or holed > 1 or (holed and is_tight):
            return start
        varied = [kind for kind in inner if kind.is_varied]
        has_fractions = any(kind.has_fractions for kind in varied)
        if holed or (has_fractions and not is_tight):
            return self._refuse(columns[series[0]])
        if not is_tight or not (least or has_fractions) or self.request.grid:
            return None
        is_unrepeated = all(2 * self._distinct([columns[index]]) > self.rows for index in series[:-1])
        if has_fractions or (len(inner) > 1 and (varied or is_unrepeated)):
            return start
        if varied:
            return self._refuse(columns[series[0]])
        warn(f"{self.table.name} could be long or wide, and was read as long. {EITHER}")
        return None

    def _refuse(self, name: Any) -> NoReturn:
        raise InputError(
            f"{self.table.name} could be long or wide: {name!r} may hold labels or measurements. {EITHER} "
            f"It has {listed(list(self.table.frame.columns))}."
        )

    def _codes(self, name: Any, rows: int) -> pl.Series:
        column = self.table.frame[name].head(rows)
        if isinstance(column, pl.Series):
            return pl.Series(map(str, column)) if column.dtype == pl.Object else plain(column)
        return pl.Series(column.factorize()[0]).replace(-1, None)

    def _distinct(self, names: Sequence[Any], rows: int | None = None) -> int:
        """The number of combinations of labels in the first rows."""
        columns = {str(place): self.codes(name, rows or self.rows) for place, name in enumerate(names)}
        return pl.DataFrame(columns).n_unique() if names else 1

    def _is_key(self, names: Sequence[Any]) -> bool:
        """Whether few rows repeat their labels, as an hour does when the clocks go back."""
        if names and self._distinct(names) < 0.9 * self.rows:
            return False
        # In a sorted table the first rows may all belong to one site.
        height = len(self.table.frame)
        return not names or not self._is_tight(names) or self._distinct(names, height) >= 0.9 * height

    def _is_tight(self, names: Sequence[Any]) -> bool:
        """Whether most combinations of the labels occur, so that it is no accident if they are a key."""
        return prod(self._distinct([name]) for name in names) <= 2 * self.rows

    def _needed(self, down: list[Any]) -> list[Any]:
        """Without the columns that add nothing to the others, such as a country's code beside its name."""
        request = self.request
        naming = (request.ordered, request.within, request.symmetric, request.cells, request.labels or None)
        if len(self.table.frame) > self.rows or any(option is not None for option in naming):
            return down

        def last_resort(name: Any) -> tuple[bool, bool]:
            is_counter = self.profile(name).is_numeric and self._distinct([name]) == self.rows
            return self.codes(name, self.rows).has_nulls(), is_counter and not self.profile(name).is_context

        needed: list[Any] = []
        for name in sorted(down, key=last_resort):
            needed += [name] * (self._distinct([*needed, name]) > self._distinct(needed))
        return [name for name in down if name in needed] or down[:1]


def _shape(heading: Any) -> str:
    return re.sub(r"\d+", "0", str(heading))
