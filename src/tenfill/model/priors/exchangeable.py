"""Rows that are independent, given their learned mean and covariance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tenfill.arrays import Floats, doubles
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.priors.wishart import draw_mean, draw_precision, draw_scale, scattered
from tenfill.runtime.jit import kernel


@dataclass(frozen=True)
class Exchangeable(RowPrior):
    """The prior for labels of which nothing else is known."""

    name, stored = "exchangeable", ("mean", "precision")

    @classmethod
    def of(cls, known: Covariates) -> Self:
        return cls(np.empty(0), np.empty((0, 0)))

    def redrawn(self, rows: Floats, known: Covariates, rng: np.random.Generator) -> Self:
        weights = np.ones(len(rows)) if known.weights is None else known.weights
        mean, precision = redraw(
            doubles(rows), doubles(weights), doubles(self.mean), doubles(self.precision), rng
        )
        return replace(self, mean=mean, precision=precision)

    def groups(self, known: Covariates) -> Iterator[None]:
        yield None

    def given_others(self, rows: Floats, known: Covariates) -> tuple[Floats, Floats]:
        return self.mean[None], np.ones(1)

    def of_new(self, rows: Floats, known: Covariates, new: Covariates) -> tuple[Floats, Floats]:
        return self.given_others(rows, known)


@kernel
def redraw(
    rows: Floats, weights: Floats, mean: Floats, precision: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The next mean and precision, given `rows` that are each the mean of some `weights` of rows."""
    steps = np.zeros((len(rows), len(mean) + 1))
    for i in range(len(rows)):
        steps[i, len(mean)] = root = np.sqrt(weights[i])
        for j in range(len(mean)):
            steps[i, j] = root * (rows[i, j] - mean[j])
    scatter, sums = scattered(draw_scale(precision, rng), steps)
    precision = draw_precision(scatter, len(rows), rng)
    return draw_mean(mean, precision, sums, rng), precision
