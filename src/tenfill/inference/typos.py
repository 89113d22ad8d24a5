"""Lone values so far from all others that least squares would give up the rest to fit them."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_rows
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.model.units import fences

_SCORE = 8.0  # Standard deviations of a label's other rows.
_GAP = 3.0  # How much further out a typo lies than any value that is kept. A heavy tail has no such gap.
_MOST = 1000
_ROUNDS = 3  # A typo can hide a smaller one that shares a label with it.


@dataclass(frozen=True)
class _Bulk:
    """Nearly all values lie within `reach` of the `centre`, and their mean size is `usual`."""

    centre: float
    reach: float
    usual: float

    def offsets(self, values: Floats) -> Floats:
        """In reaches. They are cut where the other rows' digits would be lost in a label's sums."""
        return ((values - self.centre) / self.reach).clip(-1e6, 1e6)

    def label_sums(self, part: Observations) -> Floats:
        """For each label, the count of its rows, and the sums of their offsets and of their squares."""
        rows, offsets = table_rows(part.coords, part.shape), self.offsets(part.values)
        return np.array(
            [sum(np.bincount(own, offsets**power, sum(part.shape)) for own in rows) for power in range(3)]
        )

    def suspects(self, part: Observations, sums: Floats) -> Observations:
        """Rows out of reach that the other rows of each of their labels contradict, the farthest first."""
        part = part.take(np.abs(self.offsets(part.values)) > 1)
        offsets, (counts, totals, squares) = (
            self.offsets(part.values),
            sums[:, table_rows(part.coords, part.shape)],
        )
        others = np.maximum(counts - 1, 1)
        means = (totals - offsets) / others
        deviations = np.sqrt(np.maximum((squares - offsets**2) / others - means**2, 0))
        # The sizes of its labels may multiply to a value, as for a large shop on a peak day.
        sizes = np.hypot(self.centre + self.reach * means, self.reach * deviations) / self.usual
        is_product = ((sizes > _GAP).sum(axis=0) > 1) & (
            np.abs(part.values) < _GAP * self.usual * sizes.prod(axis=0)
        )
        part = part.take((np.abs(offsets - means) > _SCORE * deviations).all(axis=0) & ~is_product)
        return part.take(np.argsort(-np.abs(part.values - self.centre), kind="stable")[:_MOST])


def set_typos_aside(data: Dataset) -> tuple[Dataset, Observations]:
    """The rows to fit, and the others: far from all values, and contradicted by each of their labels."""
    sample = data.sample(50_000)
    (low, high), found = fences(sample.values), [sample.take(slice(0))]
    centre = float(np.median(sample.values))
    bulk = _Bulk(
        centre, max(high - centre, centre - low), float(np.abs(sample.values.clip(low, high)).mean())
    )
    for _ in range(_ROUNDS):
        if max(data.moments.greatest - centre, centre - data.moments.least) <= _GAP * bulk.reach:
            break
        sums = data.sum(bulk.label_sums)
        suspects = bulk.suspects(data.gather(bulk.suspects, sums), sums)
        sizes = np.append(np.abs(suspects.values - centre), bulk.reach if len(suspects) < _MOST else np.inf)
        if not len(gaps := np.flatnonzero(sizes[:-1] > _GAP * sizes[1:])):
            break
        found.append(suspects.take(slice(gaps[-1] + 1)))
        data = data.transform(_without, _keys(found[-1]))
    return data, Observations.join(found)


def _keys(part: Observations) -> Ints:
    return hash_rows(part.coords, range(len(part.shape))) ^ part.values.astype(float).view(np.uint64)


def _without(part: Observations, keys: Ints) -> Observations:
    return part.take(~np.isin(_keys(part), keys))
