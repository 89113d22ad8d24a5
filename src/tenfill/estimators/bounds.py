"""The limits within which estimates and intervals stay."""

from typing import Any

import numpy as np
from scipy.special import chdtr

from tenfill.arrays import Floats
from tenfill.errors import InputError
from tenfill.model.likelihoods.base import Support

_STARS = 5.0


def read_bounds(bounds: Any, support: Support) -> tuple[float, float]:
    """The lower and the upper limit that the parameter `bounds` sets on such values."""
    if isinstance(bounds, str) and bounds == "auto":
        return _evident_bounds(support)
    try:
        lower, upper = (None, None) if bounds is None else bounds
        limits = -np.inf if lower is None else float(lower), np.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        limits = np.nan, np.nan
    if not limits[0] < limits[1]:
        raise InputError(
            f'bounds must be "auto", None, or (lower, upper) with lower < upper; got {bounds!r}.'
        )
    return limits


def loosened(bounds: tuple[float, float], values: Floats) -> tuple[float, float]:
    """Automatic bounds, less those that further values pass."""
    least, greatest = bounds
    return (
        least if values.min() >= least else 0.0 if values.min() >= 0 else -np.inf,
        greatest if values.max() <= greatest else np.inf,
    )


def _evident_bounds(support: Support) -> tuple[float, float]:
    """Zero if no value is below it; an end of the range at which values pile up; and the ends of a rating."""
    counts = np.unique(support.sample, return_counts=True)[1]
    low, high = (
        not support.is_censored and len(own) > 1 and own[0] >= max(10, min(own[1] / 4, own.sum() / 20))
        for own in (counts, counts[::-1])
    )
    high = high or (not support.is_censored and len(counts) > 2 and counts[-1] > max(5, counts[:-1].max()))
    greatest = support.greatest if high else _STARS if _are_stars(support) else np.inf
    starts_at_one = greatest < np.inf and support.is_whole and support.least >= 1  # A scale without a zero.
    return support.least if low else float(starts_at_one) if support.least >= 0 else -np.inf, greatest


def _are_stars(support: Support) -> bool:
    """Whether values are whole or half stars out of five. Counts would vary by at least their mean."""
    values = support.sample
    is_within = 0 < support.least < support.greatest and _STARS - 1 <= support.greatest <= _STARS
    if support.is_censored or not is_within or (values % 0.5).any():
        return False
    return bool(chdtr(len(values) - 1, len(values) * values.var() / values.mean()) < 0.025)
