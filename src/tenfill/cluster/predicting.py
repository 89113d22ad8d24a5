"""Estimates for a Dask data frame, as lazy columns."""

from collections.abc import Callable, Sequence
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from distributed import warn

from tenfill.arrays import Floats
from tenfill.cluster.payloads import Payload, Snapshot, unpack
from tenfill.cluster.reading import as_frame
from tenfill.cluster.workers import quietly_large
from tenfill.errors import TenfillWarning

# From a partition to its columns, and to a warning or "".
Estimate = Callable[[Any], tuple[Sequence[Floats], str]]


def lazy_columns(estimate: Estimate, X: Any, names: Sequence[str]) -> tuple[dd.Series, ...]:
    """The columns that `estimate`, as it is now, gives for each partition of `X`, on the index of `X`."""
    frame = as_frame(X)
    estimate(frame._meta)  # A missing column or a bad setting is refused now, not in a worker.
    snapshot = Snapshot.of(estimate)
    with quietly_large():  # Sent once, and kept once by each worker, however many partitions use it.
        shared = delayed(unpack)(snapshot.header, snapshot.buffers).persist()
    empty = pd.DataFrame(np.empty((0, len(names))), index=frame._meta.index)
    columns = frame.map_partitions(_estimated, shared, _Anchor(estimate), meta=empty)
    return tuple(columns[position].rename(name) for position, name in enumerate(names))


class _Anchor:
    """Keeps a model alive as long as its columns, and so whatever it has on the workers. It travels empty."""

    def __init__(self, estimate: Estimate | None = None) -> None:
        self.estimate = estimate

    def __reduce__(self) -> tuple[Any, ...]:
        return _Anchor, ()


def _estimated(partition: pd.DataFrame, shared: Payload[Estimate], _: _Anchor) -> pd.DataFrame:
    columns, warning = shared.value(partition)
    if warning:
        warn(warning, TenfillWarning)
    return pd.DataFrame(np.column_stack(columns), index=partition.index, dtype=float)
