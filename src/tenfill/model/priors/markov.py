"""Rows along a line, each of which depends on its two neighbours alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tenfill.arrays import Bools, Floats
from tenfill.model.linalg import inverse_root
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.priors.design import Design
from tenfill.model.priors.wishart import draw_mean, draw_precision, draw_scale, freedom
from tenfill.model.unseen import Bracket

# The logarithm of the decay, and the power, are uniform between these limits beforehand.
LOWEST, HIGHEST = np.array([np.log(1e-3), 0.0]), np.array([np.log(10.0), 1.0])


@dataclass(frozen=True)
class Markov(RowPrior):
    """Neighbours g `unit`s apart have the correlation exp(-decay * g ** power), with g at least `least_gap`.

    A power below one suits doses and other labels whose gaps grow geometrically.
    """

    name, stored = "markov", ("mean", "precision", "unit", "decay", "power", "least_gap")

    unit: float
    decay: float = 1.0
    power: float = 1.0
    least_gap: float = 1e-3

    @classmethod
    def of(cls, known: Covariates) -> Self | None:
        return cls(np.empty(0), np.empty((0, 0)), known.unit) if known.unit else None

    def links(self, gaps: Floats) -> Floats:
        """The correlation across each gap; zero across an infinite one."""
        distances = np.maximum(gaps / self.unit, self.least_gap) ** self.power
        return np.where(np.isinf(gaps), 0.0, np.exp(-self.decay * distances))

    def steps(self, centred: Floats, known: Covariates) -> Floats:
        links, steps = self.links(known.gaps), centred.take(known.order, axis=1)
        steps[:, 1:] -= links.astype(steps.dtype) * steps[:, :-1]
        steps[:, 1:] *= ((1 - links**2) ** -0.5).astype(steps.dtype)
        return steps

    def design_of_steps(self, known: Covariates) -> Design:
        assert known.design is not None
        return Design(self.steps(known.design.singles, known))

    def redrawn(self, rows: Floats, known: Covariates, rng: np.random.Generator) -> Self:
        """Metropolis for the decay and the power, with the covariance integrated out; then the rest."""
        scale, centred = draw_scale(self.precision, rng), (rows - self.mean).T

        def innovations(prior: Markov) -> tuple[float, Floats, Floats, Floats]:
            """The log evidence, independent steps, the times that each holds the mean, and their scatter."""
            links = prior.links(known.gaps)
            stretch = (1 - links**2) ** -0.5
            steps = prior.steps(centred, known).T
            scatter, count = scale + steps.T @ steps, len(rows) + freedom(len(scale))
            evidence = (
                len(scale) * np.log(stretch).sum() + count * np.log(inverse_root(scatter).diagonal()).sum()
            )
            return evidence, steps, np.append(1, stretch * (1 - links)), scatter

        proposal = self._proposal(rng)
        old, new = innovations(self), innovations(proposal)
        prior, (_, steps, times, scatter) = (
            (proposal, new) if new[0] - old[0] > -rng.exponential() else (self, old)
        )
        precision = draw_precision(scatter, len(rows), rng)
        return replace(prior, mean=draw_mean(self.mean, precision, steps, times, rng), precision=precision)

    def _proposal(self, rng: np.random.Generator) -> Self:
        """A short or a long jump. Reflecting it at the limits keeps it as likely as the jump back."""
        jump, span = rng.standard_normal(2) * [1.0, 0.5] * rng.choice([0.1, 0.5]), HIGHEST - LOWEST
        folded = (np.array([np.log(self.decay), self.power]) + jump - LOWEST) % (2 * span)
        decay, power = HIGHEST - np.abs(folded - span)
        return replace(self, decay=float(np.exp(decay)), power=float(power))

    def groups(self, known: Covariates) -> Iterator[Bools]:
        even = np.argsort(known.order) % 2 == 0
        yield from (even, ~even)

    def given_others(self, rows: Floats, known: Covariates) -> tuple[Floats, Floats]:
        sides, links = np.zeros((2, *rows.shape)), np.zeros((2, len(rows)))
        before, after = known.order[:-1], known.order[1:]
        sides[0, after], sides[1, before] = rows[before], rows[after]
        links[0, after] = links[1, before] = self.links(known.gaps)
        return self._between(sides, links)

    def of_new(self, rows: Floats, known: Covariates, new: Covariates) -> tuple[Floats, Floats]:
        assert new.positions is not None
        bracket = Bracket.of(known.positions, new.positions)
        return self._between(rows[bracket.codes], self.links(bracket.gaps))

    def _between(self, sides: Floats, links: Floats) -> tuple[Floats, Floats]:
        """The means and strengths of k rows, given the `sides`, (2, k, columns), and `links`, (2, k)."""
        pull = links / (1 - links**2)
        strength = 1 + (pull * links).sum(axis=0)
        return self.mean + np.einsum("sk,skr->kr", pull / strength, sides - self.mean), strength
