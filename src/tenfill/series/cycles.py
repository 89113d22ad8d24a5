"""The cycles of a grid of series, and how to find those that no calendar gives."""

from dataclasses import dataclass

import numpy as np
import scipy

from tenfill.arrays import Floats, Ints
from tenfill.series.trend import interpolated, profile

_SURE = 5.0  # Standard errors by which a period must stand out, among so many that are tried.
_MOST_SERIES = 100
_PEAK = 9  # Frequencies, of which a peak is the lesser part.


@dataclass(frozen=True)
class Cycles:
    """The `periods` in steps, each a multiple of the one before, and the steps of a `year`.

    The year is zero if it is among the periods, or if the data are too short to show it.
    """

    periods: tuple[int, ...] = ()
    year: float = 0.0

    @property
    def longest(self) -> int:
        """The longest period, or one."""
        return self.periods[-1] if self.periods else 1

    @property
    def reach(self) -> int:
        """The steps beyond the data for which a forecast is more than trend and cycles."""
        return max(64, self.longest + 2 * min(self.periods, default=0))

    @property
    def repeat(self) -> int:
        """The steps after which all cycles have come round, or nearly."""
        return self.longest * max(1, round(self.year / self.longest))


def seasonal_means(values: Floats, cycles: Cycles) -> Floats:
    """Each series' mean in each phase of the longest cycle, or of a shorter one where that has no value."""
    means = np.zeros_like(values)
    for period in (1, *cycles.periods):
        means += profile(values - means, period)
    return means


def changes(values: Floats, cycles: Cycles) -> Floats:
    """Over one step and over six, of what the cycles leave, in deviations: (2, n_series, n_steps)."""
    rest = values - seasonal_means(values, cycles)
    moves = np.nan_to_num(np.array([rest - np.roll(rest, lag, axis=1) for lag in (1, 6)]))
    return (moves / np.sqrt(np.mean(moves**2, axis=2, keepdims=True)).clip(1e-6)).clip(-4, 4)


def lag_sums(series: Floats, lags: int) -> Floats:
    """For each lag, the sum over all rows of the products of entries that lie so far apart."""
    length = scipy.fft.next_fast_len(series.shape[1] + lags, real=True)
    return scipy.fft.irfft(np.sum(np.abs(scipy.fft.rfft(series, length)) ** 2, axis=0), length)[:lags]


def find_periods(values: Floats, given: tuple[int, ...] = ()) -> tuple[int, ...]:
    """The `given` periods, and up to two in all under which values in one phase of a cycle are alike."""
    values = values[:: len(values) // _MOST_SERIES + 1].astype(float)
    candidates = np.arange(2, values.shape[1] // 3 + 1)
    periods = list(given)
    while len(periods) < 2:
        base = periods[-1] if periods else 1
        if not len(own := candidates[(candidates % base == 0) & (candidates > base)]):
            break
        if not (period := _period(values, own, base)):
            break
        periods.append(period)
    return tuple(periods)


def _period(values: Floats, candidates: Ints, base: int) -> int:
    """The surest of the candidates, or zero if none is sure."""
    known, size = ~np.isnan(values), values.shape[1]
    rest = values - profile(values, base)
    rest = np.nan_to_num(rest / np.sqrt(np.nansum(rest**2, axis=1, keepdims=True)).clip(1e-30))
    # A wandering level would hide a cycle, or pass for one, so the spectrum is levelled but for its peaks.
    length = scipy.fft.next_fast_len(size, real=True)
    waves = scipy.fft.rfft(interpolated(np.where(known, rest, np.nan)), length)
    level = scipy.ndimage.median_filter(np.sum(np.abs(waves) ** 2, axis=0), _PEAK, mode="mirror")
    white = scipy.fft.irfft(waves / np.sqrt(level + 1e-9 * level.max() + 1e-30), length)[:, :size]
    ranks = np.where(known, white, np.nan).argsort(axis=1).argsort(axis=1)
    white = np.where(known, ranks, np.nan) / known.sum(axis=1, keepdims=True).clip(1)
    white = np.nan_to_num(white - profile(white, base))
    sums, pairs = lag_sums(white, size), lag_sums(known.astype(float), size).round()
    if not sums[0] > 0:
        return 0
    totals, counts = (np.array([own[period::period].sum() for period in candidates]) for own in (sums, pairs))
    alike, products = totals / counts.clip(1) * pairs[0] / sums[0], white @ white.T
    scores = alike * np.sqrt(counts * np.sum(np.diag(products) ** 2) / np.sum(products**2))
    best = int(scores.argmax())
    return int(candidates[best]) if scores[best] > _SURE and alike[best] > 0.01 else 0
