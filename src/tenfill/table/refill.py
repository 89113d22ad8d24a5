"""A column with estimates in its holes, and what was observed exactly as it was."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Bools, Floats
from tenfill.table.numbers import FLAG

EXACT_IN_FLOATS = 2**53


def polars_values(
    column: pl.Series, values: Floats, holes: Bools, *, as_typed: bool, keeps_flags: bool = False
) -> pl.Series:
    """`column` with `values` in its `holes`: as floats, unless they would round a decimal or a large integer.

    `as_typed` gives text, in which a plain 5 or 1.10 is left as it was.
    """
    numbers = pl.Series(column.name, values, nan_to_null=True)
    if column.dtype.is_float():
        return numbers.cast(column.dtype).zip_with(pl.Series(holes), column)
    if as_typed and column.dtype != pl.Boolean:
        text = column.cast(pl.String)
        changed = (
            text.cast(pl.Float64, strict=False).ne_missing(numbers) & numbers.is_not_null() | pl.Series(holes)
        ).arg_true()
        if keeps_flags:
            flagged = text.gather(changed).str.contains(FLAG) & ~text.gather(changed).str.contains(",")
            changed = changed.filter(pl.Series(holes).gather(changed) | ~flagged.fill_null(False))
        return text.clone().scatter(changed, numbers.gather(changed).cast(pl.String))
    is_large = (numbers.abs() >= EXACT_IN_FLOATS).any()
    if column.dtype == pl.String:
        whole = column.cast(pl.Int64, strict=False)
        is_large = is_large and whole.null_count() <= holes.sum()
        column = whole if is_large else column
    if not is_large and not (isinstance(column.dtype, pl.Decimal) and column.dtype.scale):
        return numbers.fill_null(column.cast(pl.Float64, strict=False))
    estimates = as_kind(numbers.set(pl.Series(~holes), None), column.dtype, strict=False)
    if estimates.null_count() > (~holes).sum():  # An estimate lies beyond the range of the type.
        widest = pl.Decimal(38, getattr(column.dtype, "scale", 0))
        estimates, column = as_kind(numbers, widest), column.cast(widest)
    return estimates.zip_with(pl.Series(holes), column)


def as_kind(numbers: pl.Series, kind: pl.DataType, *, strict: bool = True) -> pl.Series:
    """Floats in another type, rounded to the nearest if that is one of integers."""
    return (numbers.round() if kind.is_integer() else numbers).cast(kind, strict=strict)


def pandas_values(column: Any, values: Floats, holes: Bools) -> Any:
    """As `polars_values`, for a pandas column."""
    import pandas as pd

    if column.dtype.kind == "f" and isinstance(column.dtype, np.dtype):
        return np.where(holes, values, column.to_numpy()).astype(column.dtype)
    is_large = (np.abs(values) >= EXACT_IN_FLOATS).any()
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind == "decimal" or (kind == "integer" and is_large):
        exact = column.to_numpy(object, copy=True)
        scale = getattr(getattr(column.dtype, "pyarrow_dtype", None), "scale", None)
        decimals = (
            Decimal(repr(value) if scale is None else f"{value:.{scale}f}")
            for value in values[holes].tolist()
        )
        exact[holes] = list(decimals if kind == "decimal" else map(round, decimals))
        with suppress(TypeError, ValueError, OverflowError):
            return pd.Series(exact, dtype=column.dtype).array
        return exact
    if (is_left := np.isnan(values)).any():
        values = np.where(is_left, pd.to_numeric(column.astype(object), errors="coerce"), values)
    return pd.array(values, column.dtype) if column.dtype.kind == "f" else values
