"""The row of a label without observations, as a weighted sum of the other labels' rows.

The weights are those of kriging. They are the same for every column, so they do not depend on how a chain
happens to mix its components, and they serve for the labels' sizes too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.linalg import inverse_root
from tenfill.model.described import Regression
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.priors.design import Design
from tenfill.model.priors.featured import Featured
from tenfill.model.priors.wishart import draw_precision, draw_scale

_DISCARDED, _KEPT = 12, 24  # Passes of the chain that learns the trusts.
_MOST_LABELS, _MOST_COLUMNS = 20_000, 2000
_MOST_DIRECTIONS, _TELLING_SHARE = 8, 0.9  # The principal components that teach the trusts.


@dataclass(frozen=True)
class Smoother:
    """A regression on some `columns` of a `table`, over the labels that have positive `counts`.

    `ratios` are the coefficients' prior variances over the residuals', and `rest` is the prior of those.
    """

    table: Design
    positions: Floats | None
    counts: Ints
    columns: Ints
    ratios: Floats
    rest: RowPrior

    @staticmethod
    def of(table: Design, line: Covariates, counts: Ints, values: Floats) -> "Smoother":
        """The smoother that suits `values`, (labels, any), of which only the `learners` rows are given."""
        known = weighed(line, counts)
        known, rng = replace(known, design=table.take(learners(line, counts))), np.random.default_rng(0)
        rows = _principal(values, known.weights)
        prior = Featured.of(known)
        assert prior is not None
        prior = prior.restarted(rows)
        signal, times, noise = np.zeros(table.width), np.zeros(table.width), 1e-6
        for done in range(_DISCARDED + _KEPT):
            prior = prior.redrawn(rows, known, rng)
            if done >= _DISCARDED:
                signal += prior.variances * (prior.scales @ prior.scales)
                times += prior.variances > 0
                noise += float(np.sum(inverse_root(prior.precision) ** 2))
        columns = np.sort(np.argsort(-times, kind="stable")[: min(np.sum(times > _KEPT / 5), _MOST_COLUMNS)])
        return Smoother(table, line.positions, counts, columns, signal[columns] / noise, prior.rest)

    @cached_property
    def labels(self) -> Ints:
        """The labels that it learns from."""
        return learners(Covariates(self.positions), self.counts)

    def design(self, labels: Ints) -> Floats:
        """The chosen columns of some labels: (labels, columns)."""
        return self.table.take(labels).matrix(self.columns).toarray()

    @cached_property
    def _system(self) -> tuple[Covariates, Floats, Floats]:
        """Its labels' covariates, the steps of their design, and the normal equations' inverse root."""
        known = weighed(Covariates(self.positions), self.counts)
        basis = self.rest.steps(np.vstack([self.design(self.labels).T, np.ones(len(self.labels))]), known)
        return known, basis, inverse_root(basis @ basis.T + np.diag(np.append(1 / self.ratios, 0)))

    def coefficients(self, rows: Floats) -> Floats:
        """Those of the `design` and then the intercept, for the `rows` of its own labels."""
        known, basis, root = self._system
        found = root.T @ (root @ (basis @ self.rest.steps(rows.T.astype(float), known).T))
        if known.weights is not None:  # A cell that is asked for is likelier to be a busy label's.
            shares = self.counts[self.labels] / self.counts[self.labels].sum()
            found[-1] += shares @ rows - basis @ (shares / np.sqrt(known.weights)) @ found
        return found

    def regression(self, mean: Floats, draw: Floats, prior: RowPrior, rng: np.random.Generator) -> Regression:
        """For a block's rows of its own labels, and their `prior` without features."""
        (known, basis, root), both = self._system, self.coefficients(np.hstack([mean, draw]))
        expected, drawn = np.hsplit(both, 2)
        left = self.rest.steps(draw.T.astype(float), known) - drawn.T @ basis
        scatter = left @ left.T + (drawn[:-1].T / self.ratios) @ drawn[:-1]
        precision = draw_precision(draw_scale(prior.precision, rng) + scatter, len(draw) - 1, rng)
        drawn = drawn + root.T @ rng.standard_normal(drawn.shape) @ inverse_root(precision)
        rest = replace(self.rest, mean=np.zeros(len(precision)), precision=precision)
        return Regression(np.array([expected, drawn], np.float32), rest)


def learners(line: Covariates, counts: Ints) -> Ints:
    """The labels to learn from: those with observations, or enough of them if they lie on no line."""
    seen = np.flatnonzero(counts)
    return seen if line.unit else seen[:: len(seen) // _MOST_LABELS + 1]


def weighed(line: Covariates, counts: Ints) -> Covariates:
    """The covariates of the `learners`. Off a line, a row with few observations counts for less."""
    if line.positions is not None and line.unit:
        return Covariates(line.positions[counts > 0])
    own = counts[learners(line, counts)]
    weights = own / (own + np.median(own))
    return Covariates(None, weights=weights / weights.mean())


def _principal(values: Floats, weights: Floats | None) -> Floats:
    """The leading principal components of the rows, the first of them with unit variance."""
    centred = values - np.average(values, axis=0, weights=weights)
    variances, axes = np.linalg.eigh(
        (centred.T * (1 if weights is None else weights)) @ centred / len(values)
    )
    count = np.searchsorted(np.cumsum(variances[::-1]), _TELLING_SHARE * variances.sum()) + 1
    size = np.sqrt(max(variances[-1], 1e-30))
    return (centred @ axes[:, ::-1][:, : min(count, _MOST_DIRECTIONS)] / size).astype(np.float32)
