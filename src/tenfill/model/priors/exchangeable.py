"""Rows that are independent, given their learned mean and covariance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tenfill.arrays import Floats
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.priors.wishart import draw_mean, draw_precision, draw_scale


@dataclass(frozen=True)
class Exchangeable(RowPrior):
    """The prior for labels of which nothing else is known."""

    name, stored = "exchangeable", ("mean", "precision")

    @classmethod
    def of(cls, known: Covariates) -> Self:
        return cls(np.empty(0), np.empty((0, 0)))

    def redrawn(self, rows: Floats, known: Covariates, rng: np.random.Generator) -> Self:
        centred = self.steps((rows - self.mean.astype(rows.dtype)).T, known).T
        precision = draw_precision(draw_scale(self.precision, rng) + centred.T @ centred, len(rows), rng)
        mean = draw_mean(
            self.mean, precision, centred, self.steps(np.ones(len(rows), rows.dtype), known), rng
        )
        return replace(self, mean=mean, precision=precision)

    def groups(self, known: Covariates) -> Iterator[None]:
        yield None

    def given_others(self, rows: Floats, known: Covariates) -> tuple[Floats, Floats]:
        return self.mean[None], np.ones(1)

    def of_new(self, rows: Floats, known: Covariates, new: Covariates) -> tuple[Floats, Floats]:
        return self.given_others(rows, known)
