"""A sample of the rows that costs what it keeps, not what it leaves."""

import numpy as np

from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset, LocalDataset
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations

FEW_ROWS = 1 << 13  # A pass over fewer is mostly the interpreter's time.


def thinned(data: Dataset, rows: float) -> Dataset:
    """At least that many rows, one at random from each stretch, and in this process if they are few enough.

    All are kept unless they are three times as many: copying and sorting would cost more than it saves.
    """
    if (stride := int(data.size // rows)) < 3:
        sample, is_few = data, data.is_gatherable
    else:
        sample, is_few = (
            data.transform_numbered(_one_of_each, stride),
            data.size <= stride * MAX_GATHERED_ROWS,
        )
    return LocalDataset(sample.collect()) if is_few and not isinstance(sample, LocalDataset) else sample


def _one_of_each(part: Observations, first: int, stride: int) -> Observations:
    strata = np.arange(first // stride, -(-(first + len(part)) // stride))
    rows = strata * stride + (hash_rows(strata[:, None], [0]) % np.uint64(stride)).astype(np.int64) - first
    return part.take(rows[(rows >= 0) & (rows < len(part))])
