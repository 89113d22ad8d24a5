"""What a CP model leaves of the observations, without sorting them again."""

from dataclasses import replace

import numpy as np

from tenfill.backends.factors import Factors
from tenfill.backends.interface import Shard
from tenfill.backends.layout import Layout
from tenfill.data.dataset import Parts
from tenfill.data.observations import Observations


def subtract(layout: Layout, model: Factors, limit: float = np.inf) -> Layout:
    """The layout of the residuals from `model`, clipped to plus or minus `limit`. All count as exact."""
    if not model.rank and limit == np.inf:
        return layout

    def sort() -> tuple[Parts[Shard], ...]:
        return tuple(parts.derive(_shard_residuals, model, m, limit) for m, parts in enumerate(layout.shards))

    model = model.copy()
    return replace(layout, data=layout.data.transform(_residuals, model, limit), sort=sort)


def _residuals(part: Observations, model: Factors, limit: float) -> Observations:
    return replace(part, values=np.clip(part.values - model.values(part.coords), -limit, limit), ranges=None)


def _shard_residuals(shard: Shard, model: Factors, mode: int, limit: float) -> Shard:
    labels = np.arange(len(shard.bounds) - 1, dtype=np.int32) + np.int32(model.offsets[mode] + shard.first)
    fitted = model.sums(np.vstack([np.repeat(labels, np.diff(shard.bounds)), shard.rows]))
    return shard._replace(values=np.clip(shard.values - fitted, -limit, limit), ranges=shard.ranges[:0])
