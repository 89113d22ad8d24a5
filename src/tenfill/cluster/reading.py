"""From Dask data frames to a schema on the driver and coded observations on the workers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from tenfill.cluster.bundles import Bundles
from tenfill.cluster.dataset import ClusterDataset, ClusterParts
from tenfill.cluster.payloads import Bundle, Payload
from tenfill.cluster.workers import active_client, quietly_large, share, working
from tenfill.data.dataset import Dataset, parts_of
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.table.columns import Column, Rows, union
from tenfill.table.schema import Schema
from tenfill.table.zones import joined


def read_frames(
    read: Callable[..., Rows], X: Any, y: Any, weights: Any, ordered: Any, symmetric: Any
) -> tuple[Schema, Dataset]:
    """The schema of `X` and its observations. `read(X, y, weights)` reads one partition of each."""
    client, frame = active_client(), as_frame(X)
    columns = [_column_beside(frame, y, "y")]
    columns += [] if weights is None else [_column_beside(frame, weights, "sample_weight")]
    # As one expression, the frames are read once and keep their partitions in step.
    partitions = dd.map_partitions(
        _together, frame, *columns, meta=(None, object), enforce_metadata=False, align_dataframes=False
    ).to_delayed()
    reading = [delayed(_read)(read, index, whole) for index, whole in enumerate(partitions)]
    with quietly_large():
        raw = Bundles(client.compute(reading))
    found = ClusterParts[Rows](raw).fold(_unite, _labels_of)
    if not found:
        raise InputError("There are no observations: X has no rows, or every sample_weight is zero.")
    schema = Schema.of(found, ordered, symmetric)
    coded = Bundles(client.map(_encode, raw.futures, shared=share(client, schema), pure=False))
    return schema, ClusterDataset(schema.shape, coded).placed()


def as_frame(X: Any) -> dd.DataFrame:
    """A Dask data frame, from one or from a 2-D Dask array."""
    if isinstance(X, da.Array) and X.ndim == 2:
        return dd.from_dask_array(X.rechunk({1: -1}))
    if not isinstance(X, dd.DataFrame):
        raise InputError("X must be a Dask data frame or a 2-D Dask array, with a column for each mode.")
    return X


def _column_beside(frame: dd.DataFrame, column: Any, what: str) -> Any:
    if isinstance(column, da.Array) and column.ndim == 1:
        column = dd.from_dask_array(column)
    if not isinstance(column, dd.Series | dd.DataFrame) or column.npartitions != frame.npartitions:
        raise InputError(
            f"X lies on a cluster, so {what} must be a Dask column with the same {frame.npartitions} "
            "partition(s), such as another column of the same frame."
        )
    return column


def _together(X: Any, y: Any, weights: Any = None) -> tuple[Any, Any, Any]:
    return X, y, weights


def _read(read: Callable[..., Rows], index: int, partition: tuple[Any, Any, Any]) -> Bundle[Rows]:
    try:
        with working():
            columns, values, weights = read(*partition)
            return Bundle.of([(list(map(_narrowed, columns)), values, weights)])
    except InputError as error:
        raise type(error)(f"In partition {index}: {error}") from None
    finally:
        pa.default_memory_pool().release_unused()  # What reading Parquet leaves behind, Dask cannot spill.


def _narrowed(column: Column) -> Column:
    """The column in as few bytes as it takes, since it waits for the schema, perhaps on disk."""
    return replace(column, codes=column.codes.astype(np.min_scalar_type(len(column.labels))))


def _labels_of(rows: Rows) -> list[Column]:
    """The columns without their rows; none if there are no rows, whose labels would have no type."""
    columns, values, _ = rows
    return [replace(column, codes=np.empty(0, np.int32)) for column in columns] if len(values) else []


def _unite(left: Sequence[Column], right: Sequence[Column]) -> Sequence[Column]:
    if not (left and right):
        return left or right
    return [
        replace(
            one,
            labels=union([one.labels, other.labels]),
            order=one.order if np.array_equal(one.order, other.order) else None,  # type: ignore[arg-type]
            zone=joined(one.zone, other.zone),
        )
        for one, other in zip(left, right, strict=True)
    ]


def _encode(partition: Bundle[Rows], shared: Payload[Schema]) -> Bundle[Observations]:
    with working():
        [(columns, values, weights)], schema = partition, shared.value
        return Bundle.of(parts_of(Observations(schema.encode(columns).coords, values, schema.shape, weights)))
