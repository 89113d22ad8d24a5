"""The limits within which estimates and intervals stay."""

from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.errors import InputError
from tenfill.model.likelihoods.base import Support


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
    """Zero if no value is below it; and an end of the range at which values pile up, as ratings do."""
    counts = np.unique(support.sample, return_counts=True)[1]
    low, high = (
        not support.is_censored and len(own) > 1 and own[0] >= max(10, own[1] / 4)
        for own in (counts, counts[::-1])
    )
    starts_at_one = high and support.is_whole and support.least >= 1  # A scale with a top, and no zero on it.
    least = support.least if low else float(starts_at_one) if support.least >= 0 else -np.inf
    return least, support.greatest if high else np.inf
