"""The row solver in plain NumPy: the standard for the other back ends, and the one for very long rows."""

import numpy as np
import scipy
from scipy.linalg import cho_solve, solve_triangular

from tenfill.arrays import Floats
from tenfill.backends.interface import GROSS, NEAR, RowSolver, Shard
from tenfill.backends.truncation import truncated_draw, truncated_mean


class ReferenceSolver(RowSolver):
    """One label at a time, in double precision."""

    def solve(self, shard: Shard) -> tuple[Floats, Floats]:
        sums, errors = zip(*(self._sums(shard, index) for index in range(len(shard.bounds) - 1)), strict=True)
        return np.array([self.row(label, own) for label, own in enumerate(sums, shard.first)]), np.array(
            errors
        )

    def sums(self, shard: Shard) -> tuple[Floats, Floats]:
        sums, error = self._sums(shard, 0)
        return sums, np.array([error])

    def errors(self, shard: Shard) -> Floats:
        return np.array([self._sums(shard, index)[1] for index in range(len(shard.bounds) - 1)])

    def row(self, label: int, sums: Floats) -> Floats:
        """A label's new row, from the `sums` over all its observations."""
        prior, step, origin = self.prior, self.step, self._origin(label)
        if step.active is not None and not step.active[label]:
            return self.factors[self.mode][label]
        precision = prior.base + prior.strength.take(label, mode="clip") * prior.coupled
        gram = sums[:-1] + precision
        gradient = sums[-1] + precision @ (prior.means.take(label, axis=0, mode="clip") - origin)
        # A ridge the size of the sums' rounding error keeps a singular matrix from amplifying it.
        gram += np.diag(16 * np.finfo(self.factors.dtype).eps * gram.diagonal() + 1e-30)
        root = _cholesky(gram)
        optimum = origin + cho_solve((root, True), gradient)
        if step.nonneg:
            return scipy.optimize.nnls(root.T, root.T @ optimum)[0]
        normals = np.random.default_rng([step.seed or 0, label, 0]).standard_normal(len(root))
        return origin + step.relaxation * (optimum - origin) + step.noise * solve_triangular(root.T, normals)

    def _origin(self, label: int) -> Floats:
        return self.factors[self.mode][label].astype(float) * self.refines

    def _sums(self, shard: Shard, index: int) -> tuple[Floats, float]:
        label, own = shard.first + index, slice(*shard.bounds[index : index + 2])
        design = self.factors.stacked[shard.rows[:, own]].prod(axis=0, dtype=float)
        values, fitted = shard.values[own].astype(float), design @ self._origin(label)
        weights = shard.weights[own].astype(float) if len(shard.weights) else np.ones(len(values))
        counted = np.ones(len(values), bool)
        if (weighting := self.weighting) is not None:
            weights *= weighting.precision
            if (scales := weighting.scales) is not None:
                weights *= (
                    scales[shard.rows[:, own]].prod(axis=0) * scales[self.factors.offsets[self.mode] + label]
                )
            rng, random = np.random.default_rng([self.step.seed or 0, label, 1]), self.step.seed is not None
            ranged = np.flatnonzero(shard.ranges[own, 0] < shard.ranges[own, 1])
            ranges = (shard.ranges[own][ranged].T - fitted[ranged]) * (roots := np.sqrt(weights[ranged]))
            values[ranged] = (
                fitted[ranged] + (truncated_draw(ranges, rng) if random else truncated_mean(ranges)) / roots
            )
            normals = rng.standard_normal(len(values)) * random
            precisions = weights.copy()
            weighting.likelihood.working(values, fitted, weights, normals, weighting.likelihood.parameters)
            scores = precisions * (values - fitted) ** 2
            near = ranged[scores[ranged] < NEAR**2]
            weights[near] = precisions[near]
            counted = (scores <= GROSS**2) | (2 * weights >= precisions)
            weights *= weighting.share
        residuals = values - fitted
        return (np.vstack([design.T, residuals]) * weights) @ design, self.refines * (
            weights * counted
        ) @ residuals**2


def _cholesky(matrix: Floats) -> Floats:
    """The lower factor, of a matrix whose diagonal is raised if rounding has left it indefinite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return np.linalg.cholesky(matrix + np.diag(1e-3 * matrix.diagonal()))
