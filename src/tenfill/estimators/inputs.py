"""From what users pass as X and y to problems and cells."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from tenfill.arrays import Floats
from tenfill.errors import InputError, warn
from tenfill.table.columns import Column, Rows, read_columns, read_numbers
from tenfill.table.problem import Problem
from tenfill.table.schema import MIN_MODES, Cells, Schema
from tenfill.table.source import as_list


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection."""
    return type(X).__module__.partition(".")[0] == "dask"


def read_problem(
    X: Any, y: Any, sample_weight: Any = None, ordered: Any = None, symmetric: Any = None
) -> Problem:
    """The problem of fitting `y` at the cells `X`. The observations stay on a cluster if `X` is on one."""
    name = getattr(y, "name", None)
    name = name if name and isinstance(name, str) else "value"
    if is_lazy(X):
        from tenfill.cluster.reading import read_frames

        return Problem(*read_frames(_read_partition, X, y, sample_weight, ordered, symmetric), name)
    return Problem.of(read_targets(read_columns(_as_table(X)), y, sample_weight), ordered, symmetric, name)


def _as_table(X: Any) -> Any:
    """A dict of columns, or a list of dicts, one for each row, as a data frame.

    In a dict of columns, a single label stands for every row.
    """
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        X = {name: [row.get(name) for row in X] for name in dict.fromkeys(key for row in X for key in row)}
    if not isinstance(X, Mapping) or hasattr(X, "toarray"):  # One of SciPy's sparse formats is a dict.
        return X
    columns = [_as_series(name, labels) for name, labels in X.items()]
    if len(lengths := {len(column) for column in columns} - {1}) > 1:
        found = {column.name: len(column) for column in columns}
        raise InputError(f"The columns of X must have one length, or a single label; got {found}.")
    rows = max(lengths, default=1)
    return pl.DataFrame([own if len(own) == rows else own.new_from_index(0, rows) for own in columns])


def _as_series(name: Any, labels: Any) -> pl.Series:
    if not isinstance(name, str):
        raise InputError(f"The keys of the dicts in X name columns, so they must be text; got {name!r}.")
    labels = [labels] if isinstance(labels, bytes) or labels is None else as_list(labels)
    try:
        return pl.Series(name, labels)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        return pl.Series(name, labels, pl.Object)


def _as_column(X: Any) -> Any:
    """One label, or a flat list, array or series of them, as a table. Any other table stays as it is."""
    if isinstance(series := nw.from_native(X, series_only=True, pass_through=True), nw.Series):
        return series.alias("labels").to_frame().to_native()
    if isinstance(X, np.ndarray) and X.ndim == 1:
        return X[:, None]
    if len(getattr(X, "shape", ())) > 1:
        return X
    rows = as_list(X)
    return X if any(isinstance(row, list | tuple | np.ndarray) for row in rows) else [[row] for row in rows]


def read_targets(columns: list[Column], y: Any, sample_weight: Any) -> Rows:
    """The values and weights of the rows of `columns`. Rows of weight zero are dropped from all three."""
    if columns and not len(columns[0].codes):
        raise InputError("There are no observations: X has no rows.")
    columns, values, weights = _weighed_rows(columns, y, sample_weight)
    if not len(values):
        raise InputError("There are no observations: every sample_weight is zero.")
    return columns, values, weights


def _read_partition(X: Any, y: Any, sample_weight: Any) -> Rows:
    return _weighed_rows(read_columns(X), y, sample_weight)


def _weighed_rows(columns: list[Column], y: Any, sample_weight: Any) -> Rows:
    rows = len(columns[0].codes) if columns else len(np.atleast_1d(y))
    if not columns:
        raise InputError(
            f"X has 0 feature(s) (shape=({rows}, 0)) while a minimum of {MIN_MODES} is required."
        )
    if getattr(y, "shape", None) == (rows, 1):
        from sklearn.exceptions import DataConversionWarning  # Spares a cluster's workers 40 MB.

        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=5
        )
    values = read_numbers(y, rows, "y")
    if sample_weight is None:
        return columns, values, None
    weights = read_numbers(sample_weight, rows, "sample_weight")
    if (weights < 0).any():
        raise InputError(f"sample_weight is negative in row {(weights < 0).argmax()}.")
    kept = weights > 0
    if kept.all():
        return columns, values, weights
    for index, column in enumerate(columns):
        used, codes = np.unique(column.codes[kept], return_inverse=True)
        columns[index] = replace(column, labels=column.labels[used], codes=codes)
    return columns, values[kept], weights[kept]


def read_modes(X: Any, names: Sequence[str | int]) -> list[Column]:
    """One column of `X` for each of these modes: by name if both have names, else by position."""
    if is_lazy(X):
        raise InputError("Only fit, predict and its intervals take a Dask data frame; pass X.compute() here.")
    frame = nw.from_native(X := _as_table(X), eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and all(isinstance(name, str) for name in [*names, *frame.columns]):
        if absent := [name for name in names if name not in frame.columns]:
            raise InputError(f"X lacks the column(s) {absent}; it has {frame.columns}.")
        X = frame.select(*map(str, names)).to_native()
    columns = read_columns(_as_column(X) if len(names) == 1 else X)
    if len(columns) != len(names):
        raise InputError(
            f"X has {len(columns)} features, but tenfill is expecting {len(names)} features "
            f"as input: {list(names)}."
        )
    return columns


def read_thresholds(threshold: Any, count: int) -> Floats:
    """One number, or one for each of `count` cells, as `count` numbers."""
    try:
        limits = np.broadcast_to(np.asarray(threshold, float), count)
    except (TypeError, ValueError):
        limits = np.array(np.nan)
    if np.isnan(limits).any():
        raise InputError(f"threshold must be a number, or one for each of the {count:,} cells.")
    return limits


def warn_of_unseen(schema: Schema, cells: Cells) -> None:
    """One warning that counts the labels that the model has not seen."""
    if warning := describe_unseen(schema, cells):
        warn(warning)


def describe_unseen(schema: Schema, cells: Cells) -> str:
    """The text of that warning, which is empty if every label has been seen, has features or is a time."""
    unknown = [labels[schema.described_codes(mode, labels) < 0] for mode, labels in enumerate(cells.unseen)]
    sentences = [
        f"{len(labels):,} label(s) of {mode.name!r} were not seen in training, such as "
        f"{labels[0] if labels.dtype != object else repr(labels[0])}."
        for index, (mode, labels) in enumerate(zip(schema.modes, unknown, strict=True))
        if len(labels) and index == schema.symmetry.orbit(index)[0] and index not in schema.times
    ]
    if sentences:
        sentences.append("Rows with unseen labels fall back on what is known, with wider intervals.")
    return " ".join(sentences)
