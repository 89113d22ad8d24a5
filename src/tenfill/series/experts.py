"""Several estimates of every cell of a grid of series, which held-out rows then weigh."""

from dataclasses import dataclass

import numpy as np
import scipy

from tenfill.arrays import Bools, Floats
from tenfill.series.cycles import Cycles
from tenfill.series.process import FULL, Effort, Operator, cycle_whitening, fill, forecast
from tenfill.series.spectrum import frequencies_of
from tenfill.series.trend import interpolated, means_by, profile, seasons, slopes

# The power of each form (zero for the logarithm), and whether it learns kinds of cycle.
FORMS = ((0.5, False), (1.0, True), (0.0, False))


@dataclass(frozen=True)
class Estimates:
    """What one form says of each cell: the `mean` and `spread` of a hole, and a known value's spike."""

    mean: Floats
    spread: Floats
    spikes: Floats


def forms_for(values: Floats, cycles: Cycles) -> list[int]:
    """The forms that may differ from the first. A logarithm is for levels that grow or shrink by much."""
    width = cycles.longest * -(-values.shape[1] // (8 * cycles.longest))
    levels, counts = means_by(values, np.arange(values.shape[1]) // width, 8)
    most, least = levels.max(axis=1), np.where(counts > 0, levels, np.inf).min(axis=1)
    is_positive = np.nanmin(values, axis=1) >= 0
    grows = np.mean(is_positive & (most > 1.5 * least) & np.all(values != 0, axis=1)) > 0.3
    return [0, *[1] * bool(cycles.periods or is_positive.any()), *[2] * bool(grows)]


def estimate(
    values: Floats,
    cycles: Cycles,
    form: int,
    start: Floats | None,
    rng: np.random.Generator,
    effort: Effort = FULL,
) -> Estimates:
    """The estimates of one of the `FORMS`, for a few series that each have a value and are of about size one.

    Holes are NaN. Those of a `start` are a first guess.
    """
    power, learns_kinds = FORMS[form]
    scale = _Scale.of(values, power)
    latent = scale.latent(values)
    centre, size = _moments(latent)
    latent = (latent - centre) / size.clip(1e-30)
    slow = _slow(latent, cycles)
    guess = None if start is None else (scale.latent(start) - centre) / size.clip(1e-30) - slow
    means, variances, spikes = _process(latent - slow, guess, cycles, rng, effort, learns_kinds=learns_kinds)
    location, deviation = centre + size * (slow + means), size * np.sqrt(variances)
    is_known, spikes = ~np.isnan(values), np.where(spikes != 0, values - scale.value(location), 0)
    # A heavy tail keeps its share of the mean.
    tail = spikes.sum(axis=1, keepdims=True) / is_known.sum(axis=1, keepdims=True)
    upper = scale.value(np.maximum(location, scale.least) + deviation)
    spread = (upper - scale.value(location - deviation)) / 2
    return Estimates(np.where(is_known, values, scale.mean(location, deviation) + tail), spread, spikes)


@dataclass(frozen=True)
class _Scale:
    """Values plus an `offset`, to a `power`; the series that do not `bend` stay as they are."""

    power: float
    bends: Bools
    offset: Floats
    record: Floats

    @staticmethod
    def of(values: Floats, power: float) -> "_Scale":
        least, most = np.nanmin(values, axis=1)[:, None], np.nanmax(values, axis=1)[:, None]
        offset = np.where(least > 0, 0, np.nanmean(values, axis=1)[:, None] / 10 + 1e-30)
        return _Scale(
            power,
            (least >= 0) & (most > least) & (power != 1),
            offset + np.maximum(least, most / 1e6) / 100,
            most,
        )

    @property
    def least(self) -> Floats:
        return np.where(self.bends & (self.power > 0), 0, -np.inf).astype(np.float32)

    def latent(self, values: Floats) -> Floats:
        above = np.maximum(values, 0)
        with np.errstate(all="ignore"):
            return np.where(
                self.bends, above**self.power if self.power else np.log(above + self.offset), values
            )

    def value(self, latent: Floats) -> Floats:
        if self.power:
            return np.where(self.bends, np.maximum(latent, 0) ** (1 / self.power), latent)
        return np.where(self.bends, np.exp(np.minimum(latent, 30)) - self.offset, latent)

    def mean(self, location: Floats, deviation: Floats) -> Floats:
        """By a rule of three points. Mere doubt counts for no more than the record."""
        median = self.value(location)
        top = np.maximum(self.record, 1.5 * median)
        low, high = (np.minimum(self.value(location + node * deviation), top) for node in (-1.732, 1.732))
        return np.where(self.bends, (low + 4 * median + high) / 6, median)


def _moments(latent: Floats) -> tuple[Floats, Floats]:
    """Each series' mean and deviation. One with few values, or all alike, borrows from the others."""
    counts = np.sum(~np.isnan(latent), axis=1, keepdims=True, dtype=np.float32)
    variances = np.nanvar(latent, axis=1, keepdims=True)
    borrowed = np.where(variances > 0, 2 * np.median(variances) * (counts < 10), 1)
    size = np.sqrt((counts * variances + borrowed) / (counts + 1))
    return np.nanmean(latent, axis=1, keepdims=True), size


def _slow(latent: Floats, cycles: Cycles) -> Floats:
    """The trend and the seasons, with the mean of what they leave."""
    for period in cycles.periods[-1:]:
        latent = latent - profile(latent, period, 1)
    # A trend is carried on for at most as long as its series has shown it.
    known, length = ~np.isnan(latent), latent.shape[1]
    first, last = known.argmax(axis=1)[:, None], length - 1 - known[:, ::-1].argmax(axis=1)[:, None]
    steps = np.arange(length).clip(2 * first - last, 2 * last - first).astype(np.float32)
    slow = np.zeros_like(latent)
    for has_seasons in (False, True) if cycles.year else (False,):
        yearly = seasons(latent - slow, cycles.year) if has_seasons else 0
        line = slopes(latent - yearly, cycles.longest).astype(np.float32)[:, None] * steps
        slow = line + yearly
        slow += np.nanmean(latent - slow, axis=1, keepdims=True)
    return slow


def _process(
    values: Floats,
    start: Floats | None,
    cycles: Cycles,
    rng: np.random.Generator,
    effort: Effort,
    *,
    learns_kinds: bool,
) -> Floats:
    """The means, variances and spikes of stationary series.

    They are fitted on a circle that the data all but fill, and then followed for some way on a larger one.
    Further out, the last cycle repeats.
    """
    period, steps = cycles.longest, np.arange(values.shape[1])
    first, last = np.flatnonzero(~np.isnan(values).all(axis=0))[[0, -1]].tolist()
    low, high = max(first - cycles.reach, 0), min(last + 1 + cycles.reach, len(steps))
    found, data = np.zeros((3, *values.shape), np.float32), slice(first, last + 1)

    def around(series: Floats, room: float) -> tuple[Floats, Bools]:
        length = period * scipy.fft.next_fast_len(int(np.ceil((series.shape[1] + room) / period)), real=True)
        circle = np.pad(
            series.astype(np.float32), ((0, 0), (0, length - series.shape[1])), constant_values=np.nan
        )
        return _first_guess(circle, cycles.periods), np.isnan(circle)

    # The two ends must lie far enough apart for neither to pull at the other.
    room, count = 8 + (last - first) ** 0.5, last + 1 - first
    guess, holes = around(values[:, data], room)
    whiten: Operator = np.asarray
    periods = cycles.periods
    if is_short := len(periods) > 1 and (is_thin := _thin(holes, periods))[:, :count].mean() > 0.2:
        guess = np.where(is_thin, _first_guess(np.where(holes, np.nan, guess), periods[:1]), guess)
    if start is not None:
        guess = np.where(holes, around(start[:, data], room)[0], guess)
    if periods and (learns_kinds or is_short):  # Kinds of day then stand for the week.
        whiten, periods = cycle_whitening(guess, periods[0]), periods[:1]
    filled = fill(guess, holes, frequencies_of(guess.shape[1], periods), whiten, rng, effort)
    found[:, :, data] = [own[:, :count] for own in (filled.means, filled.variances, filled.spikes)]
    if high - low > count:
        plain = whiten(filled.means)
        guess, holes = around(plain[:, :count], room + (ahead := high - low - count) + min(ahead, 100))
        means, variances = forecast(
            guess, holes, filled.spectrum.on(frequencies_of(guess.shape[1], periods)), effort
        )
        means += np.tile(
            profile((filled.means - plain)[:, :count], period)[:, :period], guess.shape[1] // period
        )
        places = np.where(steps < low, low + (steps - low) % period, steps)
        places = np.where(steps >= high, high - period + (steps - high) % period, places) - first
        for beyond, edge in ((slice(first), first), (slice(last + 1, None), last)):
            found[0, :, beyond] = means[:, places[beyond]]
            # A series that had ended is no surer than it was.
            found[1, :, beyond] = np.maximum(variances[:, places[beyond]], found[1, :, [edge]].T)
    return found


def _thin(holes: Bools, periods: tuple[int, ...]) -> Bools:
    """The days that a series lacks on a weekday that it saw once or twice, perhaps on a holiday.

    Of those, the other series tell more than its own week does.
    """
    days = holes.reshape(len(holes), -1, periods[1] // periods[0], periods[0]).mean(axis=3) > 0.5
    is_thin = days & (np.sum(~days, axis=1, keepdims=True) < 3) & ~days.all(axis=0)
    return np.repeat(is_thin.reshape(len(holes), -1), periods[0], axis=1) & holes


def _first_guess(values: Floats, periods: tuple[int, ...]) -> Floats:
    """Profiles, plus what all series do at a step, plus straight lines through what is left."""
    guess = np.zeros_like(values)
    for period, prior in zip(periods, (1, 4), strict=False):  # The fit is slow to forget a noisy week.
        guess += profile(values - guess, period, prior)
    counts = np.sum(~np.isnan(values), axis=0)
    common = np.nansum(values - guess, axis=0) / np.where(counts, counts, np.nan)
    guess += interpolated(common[None].astype(np.float32), len(common))
    return guess + interpolated(values - guess, len(common))
