"""Rows along a line, each of which depends on its two neighbours alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tenfill.arrays import Bools, Floats, Ints, doubles
from tenfill.backends.linalg import cholesky
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.priors.design import Design
from tenfill.model.priors.wishart import draw_mean, draw_precision, draw_scale, freedom, scattered
from tenfill.model.unseen import Bracket
from tenfill.runtime.jit import helper, kernel

# The logarithm of the decay, and the power, are uniform between these limits beforehand.
LOWEST, HIGHEST = (float(np.log(1e-3)), 0.0), (float(np.log(10.0)), 1.0)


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

    @property
    def law(self) -> Floats:
        """The unit, the decay, the power and the least gap, as the kernels take them."""
        return np.array([self.unit, self.decay, self.power, self.least_gap], float)

    def steps(self, centred: Floats, known: Covariates) -> Floats:
        rows, beside = doubles(centred.T), known.neighbours
        steps = innovations(rows, np.zeros(len(centred)), beside.codes[0], beside.gaps[0], self.law)
        return np.ascontiguousarray(steps[:, :-1].T, centred.dtype)

    def design_of_steps(self, known: Covariates) -> Design:
        assert known.design is not None
        return Design(self.steps(known.design.singles, known))

    def redrawn(self, rows: Floats, known: Covariates, rng: np.random.Generator) -> Self:
        before, gaps = known.neighbours.codes[0], known.neighbours.gaps[0]
        mean, precision, law = redraw(
            doubles(rows), before, gaps, doubles(self.mean), doubles(self.precision), self.law, rng
        )
        return replace(self, mean=mean, precision=precision, decay=float(law[1]), power=float(law[2]))

    def groups(self, known: Covariates) -> Iterator[Bools]:
        yield from (known.is_even, ~known.is_even)

    def given_others(self, rows: Floats, known: Covariates) -> tuple[Floats, Floats]:
        return between(
            doubles(rows), doubles(self.mean), known.neighbours.codes, known.neighbours.gaps, self.law
        )

    def of_new(self, rows: Floats, known: Covariates, new: Covariates) -> tuple[Floats, Floats]:
        assert new.positions is not None
        bracket = Bracket.of(known.positions, new.positions)
        return between(doubles(rows), doubles(self.mean), bracket.codes, bracket.gaps, self.law)


@helper
def link(gap: float, law: Floats) -> float:
    """The correlation across a gap; zero across an infinite one."""
    distance = max(gap / law[0], law[3])
    return 0.0 if gap == np.inf else np.exp(-law[1] * (distance if distance == 1 else distance ** law[2]))


@kernel
def innovations(rows: Floats, mean: Floats, before: Ints, gaps: Floats, law: Floats) -> Floats:
    """Each row's independent step from the one `before` it, as `scattered` takes them."""
    steps = np.zeros((len(rows), len(mean) + 1))
    for i in range(len(rows)):
        own, last = link(gaps[i], law), rows[before[i]]
        stretch = 1 / np.sqrt(1 - own * own)
        steps[i, len(mean)] = stretch * (1 - own)
        for j in range(len(mean)):
            steps[i, j] = stretch * (rows[i, j] - mean[j] - own * (last[j] - mean[j]))
    return steps


@kernel
def redraw(
    rows: Floats,
    before: Ints,
    gaps: Floats,
    mean: Floats,
    precision: Floats,
    law: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Metropolis for the decay and the power, with the covariance integrated out; then the rest."""
    scale, proposed = draw_scale(precision, rng), proposal(law, rng)
    best, (scatter, sums), chosen = -np.inf, (scale, mean), law
    for own, luck in ((law, 0.0), (proposed, -np.log(rng.random()))):
        found = scattered(scale, innovations(rows, mean, before, gaps, own))
        lower, evidence = cholesky(found[0]), luck
        for i in range(len(rows)):
            evidence -= len(mean) / 2 * np.log(1 - link(gaps[i], own) ** 2)
        for j in range(len(mean)):
            evidence -= (len(rows) + freedom(len(mean))) * np.log(lower[j, j])
        if evidence > best or best == -np.inf:
            best, (scatter, sums), chosen = evidence, found, own
    precision = draw_precision(scatter, len(rows), rng)
    return draw_mean(mean, precision, sums, rng), precision, chosen


@helper
def proposal(law: Floats, rng: np.random.Generator) -> Floats:
    """A short or a long jump. Reflecting it at the limits keeps it as likely as the jump back."""
    moved, size = np.zeros(len(law)), 0.1 if rng.random() < 0.5 else 0.5
    moved[0], moved[1], moved[2], moved[3] = law[0], np.log(law[1]), law[2], law[3]
    for k in range(2):
        span = HIGHEST[k] - LOWEST[k]
        folded = (moved[k + 1] + rng.standard_normal() * size / (k + 1) - LOWEST[k]) % (2 * span)
        moved[k + 1] = HIGHEST[k] - abs(folded - span)
    moved[1] = np.exp(moved[1])
    return moved


@kernel
def between(rows: Floats, mean: Floats, codes: Ints, gaps: Floats, law: Floats) -> tuple[Floats, Floats]:
    """The means and strengths of k rows, given the `rows` of a `Bracket`'s codes."""
    means, strengths = np.zeros((codes.shape[1], len(mean))), np.zeros(codes.shape[1])
    for i in range(len(means)):
        left, right = link(gaps[0, i], law), link(gaps[1, i], law)
        back, ahead = left / (1 - left * left), right / (1 - right * right)
        strengths[i] = strength = 1 + back * left + ahead * right
        before, after = rows[codes[0, i]], rows[codes[1, i]]
        for j in range(len(mean)):
            means[i, j] = mean[j] + (back * (before[j] - mean[j]) + ahead * (after[j] - mean[j])) / strength
    return means, strengths
