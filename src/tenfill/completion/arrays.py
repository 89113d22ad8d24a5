"""NumPy, xarray and sparse arrays in, and the same kind out."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array, Bools, Floats
from tenfill.completion.job import Job, library_of
from tenfill.errors import InputError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.fitted import hold
from tenfill.formats.arrays import array_table, check_array
from tenfill.formats.netcdf import choose_variables, filled_array, labelled_table
from tenfill.limits import MAX_CELLS_IN_MEMORY, check_limit
from tenfill.table.refill import EXACT_IN_FLOATS
from tenfill.table.request import is_several
from tenfill.table.source import Table


def complete_array(data: Any, job: Job) -> Array:
    """Anything that NumPy takes for an array. A masked one stays masked where it is left empty."""
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise InputError(f"The rows of an array must have one length: {error}") from None
    if not array.ndim:
        raise InputError(
            f"Expected an array or a table, not {type(data).__name__}. For files, use the command."
        )
    filled = _dense(job, array_table(array), [array])[0]
    return np.ma.masked_array(filled, mask=np.isnan(filled)) if np.ma.isMaskedArray(data) else filled


def complete_xarray(data: Any, job: Job) -> Any:
    """A DataArray, or a Dataset, whose variables are fitted together where they share their dimensions."""
    if not hasattr(data, "data_vars"):
        return filled_array(data, _dense(job, labelled_table([data]), [data])[0])
    sets = choose_variables(data.data_vars, job.request.value, "the dataset")
    if len(sets) == len(sets[0]) == 1 and not is_several(job.request.value):
        return data.assign({sets[0][0]: complete_xarray(data[sets[0][0]], job)})
    filled: dict[Any, Any] = {}
    models: dict[str, BaseCompleter] = {}
    for keys in sets:
        arrays = [data[key].transpose(*data[keys[0]].dims) for key in keys]
        results = _dense(job, labelled_table(arrays, "the dataset"), arrays, several=True)
        for key, array, values in zip(keys, arrays, results, strict=True):
            if values is not None:
                filled[key] = filled_array(array, values).transpose(*data[key].dims)
        if not isinstance(job.method, str):
            hold(job.method, models := models | job.method.quantities_)
    return data.assign(filled)


def complete_sparse(data: Any, job: Job) -> Any:
    """Stored entries are observed. Every other cell is filled, unless `cells` lists some."""
    check_array(data.shape, data.dtype, "the array")
    entries = data.asformat("coo").copy()
    if library_of(data) == "scipy":
        entries.sum_duplicates()
    columns = [pl.Series(f"mode_{mode}", index) for mode, index in enumerate(entries.coords)]
    table = Table(
        pl.DataFrame([*columns, pl.Series("value", entries.data.astype(np.float64))]), "the stored entries"
    )
    if job.request.cells is None:
        check_limit(prod(data.shape), MAX_CELLS_IN_MEMORY, "The array has {} cells", "List some with cells=.")
        plan = job.plan(table, grid=True, labels=dict(enumerate(map(np.arange, data.shape))))
    else:
        plan = job.plan(table).without_repeats()
    indices = [mode.labels for mode in plan.table.schema.modes]
    if any(
        index.dtype.kind not in "iu" or index[0] < 0 or index[-1] >= size
        for index, size in zip(indices, data.shape, strict=True)
    ):
        raise InputError(f"cells must be indices into the shape {data.shape}.")
    (filling,) = job.fit(plan).fillings(None)
    added = list(filling.added())
    codes = np.concatenate([plan.table.coords, *(part.coords for part in added)])
    values = np.concatenate([filling.values(), *(part.mean for part in added)])
    values = values.astype(data.dtype if data.dtype.kind == "f" else np.float64)
    coords = tuple(index[column] for index, column in zip(indices, codes.T, strict=True))
    if library_of(data) == "scipy":
        return type(entries)((values, coords), shape=data.shape).asformat(data.format)
    filled = type(entries)(np.array(coords), values, shape=data.shape, fill_value=data.fill_value)
    return filled.asformat(data.format)


def _dense(job: Job, table: Table, arrays: Sequence[Any], *, several: bool = False) -> list[Any]:
    """The filled arrays, whose values are the last columns. Of `several`, a whole one gives None."""
    names = table.frame.columns[-len(arrays) :]
    plan = job.plan(table, value=names if several else names[0])
    values = [own.table.values for own in plan.columns]
    if len(plan) or not isinstance(job.method, str):
        values = [filling.values() for filling in job.fit(plan).fillings(None)]
    return [
        _like(array, filled, own.is_blank) if len(own) or not several else None
        for array, filled, own in zip(arrays, values, plan.columns, strict=True)
    ]


def _like(array: Any, values: Floats, is_blank: Bools) -> Array:
    """Known entries come back exactly: as floats, unless those would round them."""
    values = values.reshape(array.shape)
    if array.dtype.kind in "iu" and np.abs(values).max() >= EXACT_IN_FLOATS:
        return np.where(is_blank.reshape(array.shape), np.rint(values).astype(array.dtype), array)
    return values.astype(array.dtype if array.dtype.kind == "f" else np.float64)
