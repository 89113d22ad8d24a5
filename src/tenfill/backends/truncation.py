"""The standard normal law, truncated to ranges, (2, n), either end of which may be infinite."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from tenfill.arrays import Floats


def log_mass(ranges: Floats) -> Floats:
    """The logarithm of each range's probability."""
    below, above = log_ndtr(_lowered(ranges)[0])
    return above + np.log(np.maximum(-np.expm1(below - above), 1e-300))


def truncated_mean(ranges: Floats) -> Floats:
    """The mean within each range."""
    lower, upper = np.exp(np.minimum(-0.5 * ranges**2 - log_mass(ranges), 700)) / np.sqrt(2 * np.pi)
    nearest = np.clip(0, *ranges)  # Far out, the difference has no digits left.
    return np.clip(np.clip(lower - upper, nearest - 1, nearest + 1), *ranges)


def truncated_draw(ranges: Floats, rng: np.random.Generator) -> Floats:
    """A draw from within each range."""
    return truncated_quantile(ranges, -rng.exponential(size=len(ranges.T)))


def truncated_quantile(ranges: Floats, log_shares: Floats) -> Floats:
    """The points that cut off these shares of each range, counted from its farther end."""
    lowered, sign = _lowered(ranges)
    chosen = np.logaddexp(log_ndtr(lowered[0]), log_mass(lowered) + log_shares)
    return np.clip(sign * ndtri_exp(np.minimum(chosen, 0)), *ranges)


def _lowered(ranges: Floats) -> tuple[Floats, Floats]:
    """The ranges, mirrored into the lower tail, where probabilities keep their digits; and their signs."""
    mirrored = ranges[0] > -ranges[1]
    return np.where(mirrored, -ranges[::-1], ranges), np.where(mirrored, -1.0, 1.0)
