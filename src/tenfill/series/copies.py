"""Series that are copies of each other, such as sites that share a feed, perhaps in other units."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints

_EXACT = 1e-7  # The share of a copy's variance that rounding may leave unexplained.
_LEAST_CHANGES = 20


@dataclass(frozen=True)
class Copies:
    """Series k is `offsets[k] + slopes[k] * originals[sources[k]]`.

    An original has the values of all its copies.
    """

    originals: Floats
    sources: Ints
    offsets: Floats
    slopes: Floats

    @staticmethod
    def of(values: Floats) -> "Copies":
        """Among a few series, each of which has a value."""
        known, centres = (~np.isnan(values)).astype(float), np.nanmean(values, axis=1, dtype=float)
        centred = np.nan_to_num(values - centres[:, None])
        changes = (np.abs(np.diff(values, axis=1)) > 0).astype(np.float32)
        # Entry (i, j) is of series i, over the steps that it shares with j.
        counts = (known @ known.T).clip(1)
        means = centred @ known.T / counts
        variances, covariances = (
            centred**2 @ known.T / counts - means**2,
            centred @ centred.T / counts - means * means.T,
        )
        is_copy = (covariances**2 > (1 - _EXACT) * variances * variances.T) & (
            changes @ changes.T >= _LEAST_CHANGES
        )
        merged, sources = values.copy(), np.arange(len(values))
        offsets, slopes = np.zeros(len(values)), np.ones(len(values))
        for k, j in np.argwhere(np.tril(is_copy, -1)):
            if sources[k] == k and sources[j] == j:
                sources[k], slopes[k] = j, covariances[k, j] / variances[j, k]
                offsets[k] = centres[k] + means[k, j] - slopes[k] * (centres[j] + means[j, k])
                merged[j] = np.where(np.isnan(merged[j]), (values[k] - offsets[k]) / slopes[k], merged[j])
        kept, sources = np.unique(sources, return_inverse=True)
        return Copies(merged[kept], sources, offsets[:, None], slopes[:, None])

    def levels(self, grid: Floats) -> Floats:
        """Values of the originals, as those of each series."""
        return self.offsets + self.changes(grid)

    def changes(self, grid: Floats) -> Floats:
        """Differences between such values."""
        return self.slopes * grid[self.sources]
