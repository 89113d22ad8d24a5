"""Alternating least squares, with momentum."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Step
from tenfill.backends.layout import Layout
from tenfill.backends.solver import solve_rows
from tenfill.data.symmetry import Symmetry
from tenfill.runtime.jit import kernel
from tenfill.runtime.threads import parallel_map


@dataclass
class Descent:
    """Sweeps that lower the squared error plus `alpha` times the factors' squared norms.

    Each sweep starts a little beyond the end of the last, along the last step (Nesterov's
    momentum), and goes back if that raised the objective. This crosses the long flat stretches
    of CP fits several times faster. `squared_error` and `objective` belong to the start of the
    latest sweep, where they cost nothing to find.

    The `tied` modes share one factor, but for the signs of its columns. The rows must have their images.
    """

    factors: Factors
    alpha: float
    nonneg: bool = False
    tied: tuple[int, ...] = ()
    previous: Factors | None = None
    streak: int = 0
    squared_error: float = np.inf
    objective: float = np.inf
    quiet: int = 0

    @property
    def settled(self) -> bool:
        """Whether two sweeps running have gained less than their tolerance."""
        return self.quiet >= 2

    @property
    def dtype(self) -> type:
        """The precision of the factors."""
        return self.factors.dtype

    def afresh(self, dtype: type) -> "Descent":
        """A descent from the same factors, for other data or in another precision."""
        return Descent(Factors.of(self.factors.matrices, dtype), self.alpha, self.nonneg, self.tied)

    def sweep(self, layout: Layout, tol: float) -> None:
        """Solve for every mode once. `tol` is a share of the objective; with 0 nothing counts as settled."""
        factors, before = self.factors, self.objective
        if self.previous is None:
            if self.tied:
                self._tie(factors[self.tied[0]].copy())
            self.previous = factors.copy()
        if not self._begin(layout, max(self.streak - 1, 0) / (self.streak + 2), before) and self.streak > 1:
            factors.stacked[:] = self.previous.stacked
            self.streak = 0
            self._begin(layout, 0.0, before)
        self.streak += 1
        for mode in sorted({*range(1, len(factors.shape))} - {*self.tied[1:]}):
            # Near an exact fit, only residuals keep the digits that a Gram matrix loses.
            exact = self.squared_error < 1e-4 * layout.data.size
            self._solve(layout, mode, exact)
        self.quiet = self.quiet + 1 if tol and self.objective >= (1 - tol) * before else 0

    def _solve(self, layout: Layout, mode: int, refine: bool) -> Floats:
        """Solve for one mode. Tied ones all move, so each goes only its share of the way."""
        factors = self.factors
        errors = solve_rows(layout, factors, mode, self.alpha, step=Step(nonneg=self.nonneg, refine=refine))
        if mode in self.tied:
            new, old = factors[mode], factors[self.tied[-1]]
            self._tie((new + (len(self.tied) - 1) * old * _signs(new, old)) / len(self.tied))
        return errors

    def _tie(self, shared: Floats) -> None:
        for mode in self.tied:
            self.factors[mode][:] = shared * _signs(shared, self.factors[mode])

    def _begin(self, layout: Layout, momentum: float, before: float) -> bool:
        """Step ahead, balance, and solve for the first mode. Says whether the objective had fallen."""
        factors, previous = self.factors, self.previous
        assert previous is not None
        spans = [slice(start, end) for start, end in zip(factors.offsets, factors.offsets[1:], strict=False)]
        norms = np.sqrt(parallel_map(lambda rows: _column_squares(factors.table[rows]), spans))
        shared = np.prod(norms ** (1 / len(spans)), axis=0)
        scales = (shared / np.where(norms > 0, norms, 1)).astype(layout.dtype)
        floor, push = layout.dtype(0 if self.nonneg else -np.inf), layout.dtype(momentum)

        def step(mode: int) -> float:
            return _step_ahead(
                factors.table[spans[mode]], previous.table[spans[mode]], scales[mode], push, floor
            )

        penalty = sum(parallel_map(step, range(len(spans))))
        self.squared_error = float(self._solve(layout, 0, True).sum())
        self.objective = self.squared_error + self.alpha * penalty
        return self.objective <= before

    def run(self, layout: Layout, sweeps: int, tol: float = 0.0) -> None:
        """That many sweeps, or fewer if the descent settles."""
        for _ in range(sweeps):
            self.sweep(layout, tol)
            if self.settled:
                return


def _signs(one: Floats, other: Floats) -> Floats:
    return np.where(np.einsum("ir,ir->r", one, other) < 0, -1, 1).astype(one.dtype)


def tied_modes(symmetry: Symmetry) -> tuple[int, ...]:
    """The modes that are swapped singly. Groups stay apart: what one drug does at its dose needs that."""
    moved = [mode for mode in range(len(symmetry.swaps[0])) if len(symmetry.orbit(mode)) > 1]
    return tuple(moved) if moved and moved == symmetry.orbit(moved[0]) else ()


def mean_values(factors: Factors, symmetry: Symmetry, coords: Ints) -> Floats:
    """The tensor's mean over the images of each cell."""
    values = factors.values(symmetry.images(symmetry.canonical(coords)))
    return values.reshape(len(symmetry.swaps), len(coords)).mean(axis=0)


def _column_squares(matrix: Floats) -> Floats:
    return np.einsum("ir,ir->r", matrix, matrix).astype(float)


@kernel
def _step_ahead(current: Floats, previous: Floats, scales: Floats, momentum: float, floor: float) -> float:
    """Rescale the columns, remember the result, and go on along the last step. Returns the squared norm."""
    squared = 0.0
    for row in range(len(current)):
        line = momentum - momentum
        for column in range(len(scales)):
            here = current[row, column] * scales[column]
            ahead = max(here + momentum * (here - previous[row, column]), floor)
            previous[row, column], current[row, column] = here, ahead
            line += ahead * ahead
        squared += line
    return squared
