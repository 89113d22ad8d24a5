"""The estimators' convex problem, and the lower bound that a dual point gives."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from tenfill.arrays import Floats
from tenfill.sos.designs import Design
from tenfill.sos.results import OPTIMAL_GAP

# Rounding acts like a change of this size in the values, which moves the root of the optimum no further.
_BLUR = 1e-13


@dataclass(frozen=True)
class Objective:
    """The design's loss plus `alpha` times the nuclear norm, or subject to a norm of at most `radius`.

    Entries may also be held to `max_abs`. Exactly one of `alpha` and `radius` is in force.
    """

    design: Design
    alpha: float = 0.0
    radius: float = np.inf
    max_abs: float = np.inf

    def value(self, residuals: Floats, mass: float) -> float:
        """At a feasible tensor with these residuals, (n,), whose norm is at most `mass`."""
        return float(self.design.loss(residuals) + self.alpha * mass)

    def lower_bound(self, residuals: Floats, dual_norm: float, multipliers: float = 0.0) -> float:
        """A bound on the optimum, from any vector r in place of `residuals`.

        `dual_norm` bounds the injective norm of `design.pull(r) - L`, where L is any tensor whose absolute
        entries sum to `multipliers`. Each squared error e^2 is at least 2 c r e - c^2 r^2, and the terms
        in the unknown tensor are bounded by its norm and by `max_abs`. The best c is taken.
        """
        weighted = self.design.shares * residuals
        linear, square = 2 * float(weighted @ self.design.values), float(weighted @ residuals)
        if multipliers:
            linear -= self.max_abs * multipliers
        if not self.alpha:
            linear -= self.radius * dual_norm
        factor = linear / (2 * square) if linear > 0 and square else 0.0
        if self.alpha and factor * dual_norm > self.alpha:
            factor = self.alpha / dual_norm
        bound = self.design.floor + (factor * (linear - factor * square) if factor else 0.0)
        return max(sqrt(bound) - _BLUR, 0.0) ** 2

    def gap(self, lower: float, upper: float) -> float:
        """Relative to `upper`, except that a fit which is exact but for rounding counts as optimal."""
        return (upper - lower) / max(upper, _BLUR**2 / OPTIMAL_GAP)
