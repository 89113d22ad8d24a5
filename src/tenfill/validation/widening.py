"""How much wider than it states a model's errors are in each context."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from tenfill.arrays import Bools, Floats, Ints
from tenfill.validation.contexts import MAX_LEVEL, distances, distinct

LEAST_ROWS = 5  # Fewer held-out rows say nothing of a context.
_LEVEL = 0.9  # Errors of different shapes are matched at this quantile of their size.
_PRIOR_ROWS = 20  # The most that another context counts for, before its distance halves that.
_TELLING_UNITS = 10
_WILD = 3.0  # A score beyond this says no more of its unit.
_FREEDOM = 4  # Of the scale's estimate, for each unit held out: rows that go together partly err together.


@dataclass(frozen=True)
class Widening:
    """A factor on the spread for each of some `contexts`; any other takes that of the nearest.

    Above the `tested` levels no held-out rows can vouch for a factor below one. Above the `trusted`
    ones the model cannot vouch for its spread either.
    """

    contexts: Ints
    factors: Floats
    tested: Ints
    trusted: Ints

    @staticmethod
    def none(levels: int) -> "Widening":
        """A factor of one everywhere."""
        return Widening(
            np.zeros((1, levels), np.int32), np.ones(1), *np.full((2, levels), MAX_LEVEL, np.int32)
        )

    def at(self, contexts: Ints) -> tuple[Floats, Bools, Bools]:
        """The factor in each context, whether that is untested, and whether it is not trusted either."""
        kinds, which = distinct(contexts)
        is_untested, is_blind = np.array([(kinds > own).any(axis=1) for own in (self.tested, self.trusted)])
        factors = self.factors[distances(kinds, self.contexts).argmin(axis=1)]
        return np.maximum(factors, is_untested)[which], is_untested[which], is_blind[which]


def fit_widening(scores: Floats, contexts: Ints, units: Ints, trusted: Ints) -> tuple[Widening, Floats]:
    """The widening of errors over spreads, and those `scores` as a sample of one scale and shape.

    Rows with equal `units` err together. The model is `trusted` up to these levels untested.
    """
    kinds, which = distinct(contexts)
    is_special, sizes = kinds.any(axis=1), np.abs(scores)
    # Depths in one kind of gap share their units.
    family, units = distinct(np.sign(kinds))[1], np.unique(units, return_inverse=True)[1]
    counts, seen = np.bincount(which), _count_units(units, family[which])[family]
    worth = np.where(is_special, np.minimum(counts, _FREEDOM * _count_units(units, which)), counts)
    scales = np.array([_scale(sizes[which == kind]) for kind in range(len(kinds))])
    weights = np.minimum(worth, _PRIOR_ROWS) * 0.5 ** distances(kinds, kinds)
    np.fill_diagonal(weights, worth)
    weights = weights * (scales > 0)
    logs = weights @ np.log(np.where(scales > 0, scales, 1)) / weights.sum(axis=1).clip(1e-300)
    # What few units have shown may not hold for the next.
    doubt = stdtrit(_FREEDOM * seen, 0.5 + _LEVEL / 2) / ndtri(0.5 + _LEVEL / 2)
    # Nor do a few, which happen to be alike, show that the model's own spread is too wide or lopsided.
    belief = np.where(is_special, 1 / (1 + (_TELLING_UNITS / seen) ** 2), 1)
    factors = np.where(is_special, doubt, 1) * np.exp(np.maximum(logs, belief * logs))
    tested = np.where(counts @ (kinds > 0) < LEAST_ROWS, 0, MAX_LEVEL).astype(np.int32)
    widening = Widening(kinds, factors, tested, np.maximum(tested, trusted).astype(np.int32))
    return widening, _mirrored(scores / np.exp(logs)[which], units, (1 - belief[which]) / 2)


def _count_units(units: Ints, groups: Ints) -> Ints:
    """The number of different units in each group."""
    count = units.max() + 1
    return np.bincount(np.unique(groups.astype(np.int64) * count + units) // count)


def _mirrored(scores: Floats, units: Ints, shares: Floats) -> Floats:
    """The scores, in some `shares` of which what their unit has in common takes the other sign.

    The next unit is as likely to err the other way. This is the wild cluster bootstrap.
    """
    common = np.bincount(units, scores.clip(-_WILD, _WILD)) / np.bincount(units)
    return scores - 2 * common[units] * (np.random.default_rng(0).random(len(scores)) < shares)


def _scale(sizes: Floats) -> float:
    """The deviation of the normal law that has the same high quantile, or the highest that these reach."""
    level = min(_LEVEL, len(sizes) / (len(sizes) + 1))
    return float(np.quantile(sizes, level, method="weibull") / ndtri(0.5 + level / 2))
