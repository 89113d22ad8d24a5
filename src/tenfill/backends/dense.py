"""The back end for tensors with few holes, whose cost grows with the rank and not with its square.

A shard here lists every cell of its labels, with a weight of zero in the holes. The rows are found by
conjugate gradients, in which each step is two matrix products. The preconditioner is the Gram matrix that
they would have if the weights were a product over the modes. A draw is the solution for a perturbed gradient
(Papandreou and Yuille, 2010).
"""

from functools import reduce
from math import prod

import numpy as np

from tenfill.arrays import Floats, doubles
from tenfill.backends.interface import Shard
from tenfill.backends.linalg import cholesky, inverse_root
from tenfill.backends.vector.solver import VectorSolver
from tenfill.backends.vector.weights import weigh_cells
from tenfill.runtime.threads import once

_INNER_CELLS = 64  # A product over fewer is bound by memory.
# The share of its possible gain that a step may leave: a draw's variance is then right within 2%.
_DRAW_TOLERANCE, _OPTIMUM_TOLERANCE = 3e-3, 5e-2
STATS = []


def axes_of(shape: tuple[int, ...], mode: int) -> tuple[list[int], list[int]]:
    """The other modes, in the order of a shard's cells: the outer ones, and the inner ones that run fastest."""
    outer, inner = sorted({*range(len(shape))} - {mode}, key=lambda other: (shape[other], other)), []
    while outer and prod(shape[other] for other in inner) < _INNER_CELLS and (len(outer) > 1 or not inner):
        inner.insert(0, outer.pop())
    return outer, inner


class DenseSolver(VectorSolver):
    """For priors without a base, and steps that need not stay in the orthant."""

    def solve(self, shard: Shard) -> tuple[Floats, Floats]:
        rows, active = self._rows(shard), self.step.active
        labels = np.arange(shard.first, shard.first + len(rows))
        own = np.arange(len(rows)) if active is None else np.flatnonzero(active[labels])
        moved, squared = rows.copy(), np.zeros(len(rows))
        if len(own):
            weights, pulls, squared[own] = self._weighed(shard, own, with_pulls=True)
            moved[own] += self._steps(labels[own], weights, pulls)
        return moved, squared * self.refines

    def errors(self, shard: Shard) -> Floats:
        return self._weighed(shard, np.arange(len(shard.bounds) - 1), with_pulls=False)[2]

    def _rows(self, shard: Shard) -> Floats:
        return self.factors[self.mode][shard.first : shard.first + len(shard.bounds) - 1]

    def _products(self, table: Floats) -> tuple[Floats, Floats]:
        """The Khatri-Rao products of a table's rows over the outer modes, and over the inner ones."""
        offsets, width = self.factors.offsets, table.shape[1]
        outer, inner = (
            reduce(
                lambda made, mode: (made[:, None] * table[offsets[mode] : offsets[mode + 1]]).reshape(-1, width),
                modes,
                np.ones((1, width), table.dtype),
            )
            for modes in axes_of(self.factors.shape, self.mode)
        )
        return outer, inner

    @once
    def _design(self) -> tuple[Floats, Floats]:
        return self._products(self.factors.stacked)

    @once
    def _scales(self) -> Floats:
        """The product of the other modes' noise scales at each of a label's cells, or nothing."""
        scales = self._arguments[0].scales
        return np.multiply.outer(*self._products(scales[:, None])).ravel() if len(scales) else scales

    def _spread(self, rows: Floats) -> Floats:
        """The values that some rows give their cells: (labels * outer, inner)."""
        outer, inner = self._design
        return (rows[:, None] * outer).reshape(-1, rows.shape[1]) @ inner.T

    def _gathered(self, cells: Floats) -> Floats:
        """The transpose of `_spread`."""
        outer, inner = self._design
        return np.einsum("ikr,kr->ir", (cells @ inner).reshape(-1, *outer.shape), outer)

    def _weighed(self, shard: Shard, own: Floats, *, with_pulls: bool) -> tuple[Floats, Floats, Floats]:
        """For some of a shard's labels: the cells' weights, their pulls on the rows, and the squared errors."""
        (data, _, move), pulls = self._arguments, self._spread(self._rows(shard)[own])
        weights, squared = np.empty(pulls.size * with_pulls, pulls.dtype), np.zeros(len(own))
        weigh_cells(shard, own, data, self._scales, move, pulls.ravel(), weights, squared)
        return weights.reshape(-1, pulls.shape[1]), pulls, squared

    def _steps(self, labels: Floats, weights: Floats, pulls: Floats) -> Floats:
        prior, step, dtype = self.prior, self.step, weights.dtype
        precision, strength = prior.coupled.astype(dtype), prior.strength.take(labels, mode="clip")[:, None].astype(dtype)
        means = prior.means.take(labels, axis=0, mode="clip").astype(dtype)
        residual = self._gathered(pulls)
        residual += (means - self.factors[self.mode][labels]) @ precision * (step.relaxation * strength)
        if step.seed is not None:
            normals = np.random.default_rng([step.seed, labels[0]]).standard_normal(means.shape, dtype)
            residual += normals @ self._prior_root * (step.noise * np.sqrt(strength))
        weights = weights.reshape(len(labels), -1, weights.shape[1])
        root = self._preconditioner(weights, strength)
        steps, waiting = np.zeros_like(residual), np.arange(len(labels))
        direction = (whitened := residual @ root.T) @ root
        size = _dots(whitened, whitened)
        least = size * (_OPTIMUM_TOLERANCE if step.seed is None else _DRAW_TOLERANCE)
        work = 0
        for _ in range(4 + len(root) // 4):
            work += len(waiting)
            cells = self._spread(direction)
            cells *= weights.reshape(cells.shape)
            image = self._gathered(cells) + direction @ precision * strength
            length = size / np.maximum(_dots(direction, image), 1e-30)
            steps[waiting] += length * direction
            residual -= length * image
            whitened, before = residual @ root.T, size
            size = _dots(whitened, whitened)
            if not (going := (size > least)[:, 0]).any():
                break
            direction = whitened @ root + size / np.maximum(before, 1e-30) * direction
            if going.mean() < 0.8:
                waiting, weights, strength, residual, direction, size, least = (
                    own[going] for own in (waiting, weights, strength, residual, direction, size, least)
                )
        STATS.append((self.mode, len(root), work / len(labels)))
        return steps

    @once
    def _prior_root(self) -> Floats:
        return cholesky(doubles(self.prior.coupled)).T.astype(self.factors.dtype)

    def _preconditioner(self, weights: Floats, strength: Floats) -> Floats:
        """The inverse root of a usual label's precision."""
        (outer, inner), cells = self._design, weights.reshape(-1, weights.shape[2])
        across = (cells @ np.ones(len(inner), cells.dtype)).reshape(len(weights), -1)
        along, masses = np.ones(len(cells), cells.dtype) @ cells, across.sum(axis=1) + 1e-30
        gram = ((outer.T * (across.sum(axis=0) / masses.sum())) @ outer) * ((inner.T * (along / masses.sum())) @ inner)
        gram = gram * np.median(masses / strength[:, 0]) + self.prior.coupled
        return inverse_root(doubles(gram + np.diag(16 * np.finfo(cells.dtype).eps * gram.diagonal() + 1e-30))).astype(cells.dtype)


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ir,ir->i", left, right)[:, None]
