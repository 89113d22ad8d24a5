"""What moves too slowly for the process to learn: a straight trend, and the seasons of the year."""

import numpy as np
import scipy

from tenfill.arrays import Floats, Ints

_BLOCKS = 24
_MOST_PHASES = 365


def means_by(values: Floats, groups: Ints, size: int, prior: float = 0.0) -> tuple[Floats, Floats]:
    """Each series' mean and count of known values in each group of steps; zero where it has none."""
    counts, means = np.zeros((2, len(values), size))
    for row, series in enumerate(values):
        known = ~np.isnan(series)
        counts[row], means[row] = (np.bincount(groups[known], own, size) for own in (None, series[known]))
    return means / np.maximum(counts + prior, 1e-9), counts


def profile(values: Floats, period: int, prior: float = 0.0) -> Floats:
    """At each step, the mean of the series' known values in that phase of a cycle, with `prior` zeros."""
    phases = np.arange(values.shape[1]) % period
    return means_by(values, phases, period, prior)[0].astype(np.float32)[:, phases]


def interpolated(values: Floats, period: int | None = None) -> Floats:
    """Straight lines across each series' gaps. Its ends stay level, unless a `period` joins them."""
    filled = values.copy()
    for series in filled:
        holes = np.isnan(series)
        known = np.flatnonzero(~holes)
        series[holes] = (
            np.interp(np.flatnonzero(holes), known, series[known], period=period) if len(known) else 0
        )
    return filled


def slopes(values: Floats, cycle: float) -> Floats:
    """Each series' change in a step, as far as it is more than a wandering level would show by chance.

    Means over blocks of whole cycles follow a line with autoregressive errors (Prais and Winsten, 1954). So
    the slope is that of least squares under white noise, and that from end to end for a random walk.
    """
    steps = np.arange(values.shape[1])
    span = np.flatnonzero(~np.isnan(values).all(axis=0))[[0, -1]]
    width = cycle * np.ceil((np.ptp(span) + 1) / _BLOCKS / cycle)
    size = int((np.ptp(span) + 1.5) // width)
    if size < 4:
        return np.zeros(len(values))
    blocks = size - 1 - ((span[1] - steps) // width).astype(int).clip(0, size - 1)
    means, counts = means_by(values, blocks, size)
    times = means_by(np.where(np.isnan(values), np.nan, steps), blocks, size)[0]
    series, block = np.nonzero(counts)
    x, y, follows = times[series, block], means[series, block], np.append(False, np.diff(series) == 0)
    totals, persistence = np.bincount(series, minlength=len(values)), 0.0

    def summed(terms: Floats) -> Floats:
        return np.bincount(series, terms, len(values)).astype(float)

    for is_last in (False, True):
        carried = follows * persistence ** np.diff(block, prepend=0).clip(1)
        one, dx, dy = ((own - carried * np.roll(own, 1)) / np.sqrt(1 - carried**2) for own in (x**0, x, y))
        dx, dy = (own - one * (summed(one * own) / summed(one**2).clip(1e-12))[series] for own in (dx, dy))
        found = summed(dx * dy) / summed(dx**2).clip(1e-12)
        errors = dy - found[series] * dx
        if not is_last:
            lagged = np.sum(errors * np.roll(errors, 1) * follows) / max(errors @ errors, 1e-12)
            # Taking a line out hides some of the persistence.
            persistence = float(np.clip(lagged + (2 + 6 * lagged) / max(np.median(totals), 4), 0, 0.99))
    usable = totals > 2
    if not usable.any():
        return np.zeros(len(values))
    noise = (summed(errors**2) + 2 * np.mean(errors**2)) / totals.clip(1)
    variances = np.where(usable, noise / summed(dx**2).clip(1e-12) + 1e-30, np.inf)
    # Series that move together tell no more of a common slope than one of them does.
    usual, doubt = np.median(found[usable]), np.median(variances[usable])
    common = usual * max(1 - 2 * doubt / max(usual**2, 1e-30), 0)
    squares = (found - common) ** 2
    signal = np.maximum(np.median(squares[usable]) - doubt, squares - 4 * variances).clip(0)
    return common + (found - common) * signal / (signal + variances)


def seasons(values: Floats, year: float) -> Floats:
    """At each step, what the series do at that time of a `year` of so many steps.

    Each harmonic is kept as far as odd and even years agree on it.
    """
    size, years = min(round(year), _MOST_PHASES), np.arange(values.shape[1]) / year
    phases = np.rint(years * size).astype(int)
    means, counts = means_by(values, phases % (2 * size), 2 * size)
    (means, counts) = (own.reshape(len(values), 2, size) for own in (means, counts))
    whole = scipy.fft.rfft((means * counts).sum(axis=1) / counts.sum(axis=1).clip(1))
    first, second = scipy.fft.rfft(means).swapaxes(0, 1)
    shared, both = (first * second.conj()).real, np.abs(first + second) ** 2 / 4
    # Few series leave the agreement noisy, so higher harmonics pool it with their neighbours.
    shared, both = (
        np.append(own[:4], scipy.ndimage.gaussian_filter1d(own[4:], 4))
        for own in (shared.sum(axis=0), both.sum(axis=0))
    )
    gains = np.append(0, (shared / both.clip(1e-12)).clip(0, 1)[1:])
    gains[:4] *= np.clip(2.5 * gains[:4] - 1.25, 0, 1)  # A wandering level often agrees by half, by chance.
    return scipy.fft.irfft(whole * gains, size).astype(np.float32)[:, phases % size]
