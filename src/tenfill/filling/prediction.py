"""A saved model's estimates for a table of cells."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tenfill.arrays import Array, Ints
from tenfill.errors import InputError
from tenfill.filling.estimates import Predictor
from tenfill.filling.frames import added_columns, added_names, polars_columns
from tenfill.filling.labels import convert, plain_labels, read_column
from tenfill.filling.request import cell_columns
from tenfill.filling.targets import CELLS_PER_CHUNK
from tenfill.table.schema import Mode
from tenfill.table.source import Dialect, Table, quoted

if TYPE_CHECKING:
    from tenfill.estimators.base import BaseCompleter


def predicted_chunks(model: "BaseCompleter", cells: Table, level: float) -> Iterator[pl.DataFrame]:
    """The rows of `cells`, each with its estimate and interval.

    Estimates go under the name of the fitted values, or under "estimate" if `cells` has values there.
    """
    frame, value = cells.frame, model.value_name_
    predictor, coords = predictor_for(model, cells, level)
    has_values = value in frame.columns and frame[value].null_count() < len(frame)
    return with_estimates(frame, coords, predictor, has_values)


def predictor_for(model: "BaseCompleter", cells: Table, level: float) -> tuple[Predictor, Ints]:
    """A predictor for the labels in `cells`, and the codes under which it knows their rows."""
    frame, modes = cells.frame, model.schema_.modes
    if not len(frame):
        raise InputError(f"{cells.name} lists no cells.")
    columns = [read_column(cells, name) for name in cell_columns(cells, model.schema_.names)]
    keys = [
        _keys_for(mode, column.labels, cells.dialect) for mode, column in zip(modes, columns, strict=True)
    ]
    coords = np.column_stack([column.codes for column in columns])
    predictor = Predictor(model, keys, [np.ones(len(labels), bool) for labels in keys], len(frame), level)
    return predictor, coords


def with_estimates(
    frame: pl.DataFrame, coords: Ints, predictor: Predictor, has_values: bool
) -> Iterator[pl.DataFrame]:
    """The rows of `frame`, whose cells are `coords`, with the added columns."""
    value = (
        added_names(["estimate"], frame.columns)["estimate"] if has_values else predictor.model.value_name_
    )
    headings: dict[str, str] = {}
    for start in range(0, len(frame), CELLS_PER_CHUNK):
        estimates = predictor(coords[start : start + CELLS_PER_CHUNK])
        details = added_columns(estimates)
        headings = headings or added_names(list(details), [*frame.columns, value])
        part = frame[start : start + CELLS_PER_CHUNK]
        yield part.with_columns(pl.Series(value, estimates.mean), *polars_columns(details, headings))


def _keys_for(mode: Mode, labels: Array, dialect: Dialect) -> pl.Series:
    """A file's labels as the model knows them, whatever types the two sides happen to use."""
    name = str(mode.name)
    known, given = plain_labels(name, mode.labels), plain_labels(name, labels)
    keys = convert(given, known, dialect, ordered=mode.positions is not None)
    if keys.has_nulls() and mode.positions is not None:
        stray = quoted(given.filter(keys.is_null())[0])
        raise InputError(f"{stray} is not a label of the kind in {name!r}, such as {known[0]}.")
    if mode.labels.dtype == object:  # A model fitted in Python has its labels exactly as they were given.
        originals = dict(zip(known, mode.labels, strict=True)) | {
            k: k for k in mode.labels if isinstance(k, str)
        }
        items = [
            originals.get(label if label in originals else key, key)
            for label, key in zip(labels, keys, strict=True)
        ]
        return pl.Series(
            name, items, pl.String if all(isinstance(item, str) for item in items) else pl.Object
        )
    if keys.has_nulls():  # A new label that is text, among numbers.
        return pl.Series(
            name, [text if key is None else key for key, text in zip(keys, given, strict=True)], pl.Object
        )
    return keys.cast(pl.Float32) if mode.labels.dtype == np.float32 else keys
