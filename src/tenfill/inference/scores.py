"""Residuals in deviations, also of observations that give only a range, and their means."""

from dataclasses import replace

import numpy as np

from tenfill.arrays import Bools, Floats
from tenfill.backends.truncation import log_mass, truncated_draw, truncated_mean
from tenfill.data.observations import Observations
from tenfill.model.posterior import Posterior
from tenfill.model.terms.base import CLIP


def standard_ranges(rows: Observations, location: Floats, spread: Floats) -> tuple[Bools, Floats]:
    """Which rows give only a range, and those ranges in spreads from their locations: (2, k)."""
    spans = rows.spans
    ranged = spans[:, 0] < spans[:, 1]
    return ranged, (spans[ranged].T - location[ranged]) / np.maximum(spread[ranged], 1e-300)


def scores_of(
    rows: Observations, location: Floats, spread: Floats, rng: np.random.Generator | None = None
) -> Floats:
    """Each residual in spreads. That of a range is its mean within the range or, given `rng`, a draw."""
    scores = np.divide(rows.values - location, spread, out=np.zeros(len(rows)), where=spread > 0)
    if rows.ranges is not None:
        ranged, ranges = standard_ranges(rows, location, spread)
        scores[ranged] = truncated_mean(ranges) if rng is None else truncated_draw(ranges, rng)
    return scores


def surprises(ranges: Floats) -> Floats:
    """Minus the log probability of each standard range. One that is far out may be a mistake."""
    return -np.logaddexp(log_mass(ranges), -9.0)


def scored(part: Observations, posterior: Posterior, shift: float = 0.0) -> Observations:
    """The observations as residuals, in deviations of the noise, less a `shift`."""
    scores = scores_of(part, posterior.means(part.coords), posterior.noise_at(part.coords))
    return replace(part, values=scores - shift, ranges=None)


def tail_sums(terms: Floats, scores: Floats) -> Floats:
    """For `credible_total`: the sums of the ordinary terms, of the far ones, and of their squares."""
    far = np.abs(scores) > CLIP
    return np.array([terms[~far].sum(), terms[far].sum(), terms[far] @ terms[far]])


def credible_total(sums: Floats) -> float:
    """A total in which far terms count as much as they agree: a lone one not at all, a whole tail in full.

    This is James and Stein's shrinkage, at twice its strength.
    """
    body, tail, squares = sums
    return float(body + (tail - 2 * squares / tail if tail * tail > 2 * squares else 0.0))
