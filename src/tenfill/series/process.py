"""A stationary Gaussian process over a few series, fitted to them by filling their holes (Guinness, 2019)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from tenfill.arrays import Bools, Floats
from tenfill.graph.svd import leading_singular
from tenfill.series.markov import MarkovFactor
from tenfill.series.spectrum import Frequencies, Spectrum

Operator = Callable[[Floats], Floats]

_SPIKE = 8.0  # Standard deviations from what all other values give, beyond which a value is not passed on.
_KINDS_OF_CYCLE = 10


class Effort(NamedTuple):
    """The `rounds` of a fit, and the most `iterations` of each solve."""

    rounds: int
    iterations: int


FULL, BRIEF = Effort(4, 16), Effort(2, 4)


@dataclass(frozen=True)
class Filled:
    """The `means` of the series, the `variances` of their holes, and the `spikes` taken off known values."""

    means: Floats
    variances: Floats
    spikes: Floats
    spectrum: Spectrum


def fill(
    start: Floats,
    holes: Bools,
    frequencies: Frequencies,
    whiten: Operator,
    rng: np.random.Generator,
    effort: Effort = FULL,
) -> Filled:
    """Expectation-maximisation from a first guess, `start`, (n_series, length), under which the series are
    stationary once they are `whiten`ed. One draw stands for the holes' covariance.
    """
    steps = np.flatnonzero(~holes.all(axis=0))
    known, means, spikes = slice(steps[0], steps[-1] + 1), start, np.zeros_like(start)
    spectrum = Spectrum.of(whiten(means)[None], frequencies, known, None)
    for left in reversed(range(effort.rounds)):
        solver = _Solver(spectrum, MarkovFactor.of(spectrum, holes), whiten, effort.iterations)
        tolerance = 5e-3 if left else 2e-3
        means = means - solver.solve(solver.precision(means), tolerance)
        if (more := _spikes(solver.precision(means), spectrum.own_precisions[:, None], holes)).any():
            means, spikes = means - more, spikes + more
            means -= solver.solve(solver.precision(means), tolerance)
        if left:
            draw = solver.solve(whiten(spectrum.perturbation(rng)), 1e-2)
            spectrum = Spectrum.of(np.array([whiten(means), whiten(draw)]), frequencies, known, spectrum)
    return Filled(means, solver.variances(start), spikes, spectrum)


def forecast(start: Floats, holes: Bools, spectrum: Spectrum, effort: Effort = FULL) -> tuple[Floats, Floats]:
    """The means and the variances of the `holes` under a spectrum that is known."""
    solver = _Solver(spectrum, MarkovFactor.of(spectrum, holes), np.asarray, effort.iterations)
    return start - solver.solve(solver.precision(start), 2e-3), solver.variances(start)


@dataclass(frozen=True)
class _Solver:
    spectrum: Spectrum
    factor: MarkovFactor
    whiten: Operator
    iterations: int

    def precision(self, series: Floats) -> Floats:
        return self.whiten(self.spectrum.precision(self.whiten(series)))

    def variances(self, series: Floats) -> Floats:
        variances = np.zeros(series.shape, np.float32)
        variances.ravel()[self.factor.cells] = self.factor.variances()
        return variances

    def solve(self, pull: Floats, tolerance: float) -> Floats:
        """Series that are zero where known, and whose `precision` is `pull` in the holes.

        Conjugate gradients stop once a step moves a hole by less than `tolerance` of its deviation.
        """
        cells, series = self.factor.cells, np.zeros(pull.shape, np.float32)
        residual = pull.ravel()[cells].astype(float)
        solution, direction = np.zeros(len(cells)), self.factor.solve(residual)
        size = residual @ direction
        for _ in range(self.iterations if size > 0 else 0):
            series.ravel()[cells] = direction
            image = self.precision(series).ravel()[cells]
            if not (curvature := direction @ image) > 0:
                break
            solution += (step := size / curvature) * direction
            if step * size < tolerance**2 * len(cells):
                break
            residual -= step * image
            better, before = self.factor.solve(residual), size
            size = residual @ better
            direction = better + size / before * direction
        series.ravel()[cells] = solution
        return series


def _spikes(pull: Floats, precisions: Floats, holes: Bools) -> Floats:
    """How far each known value lies from what all the others give, if that is far, and farthest nearby."""
    sizes = np.where(holes, 0, np.abs(pull))
    counts = (~holes).sum(axis=1, keepdims=True).clip(1)
    usual = np.sqrt(np.sum(sizes**2, axis=1, keepdims=True) / counts)
    usual = np.sqrt(np.sum(np.minimum(sizes, 3 * usual) ** 2, axis=1, keepdims=True) / counts)
    scores = sizes / np.maximum(usual, 0.3 * np.sqrt(precisions))
    is_spike = (scores > _SPIKE) & (scores >= scipy.ndimage.maximum_filter1d(scores.max(axis=0), 3))
    return (is_spike * pull / precisions).astype(np.float32)


def cycle_whitening(series: Floats, period: int) -> Operator:
    """A symmetric operator that scales down the few ways in which whole cycles differ most.

    Those may be working days against holidays, or a day of snow: kinds of day that no calendar need name.
    """
    cycles = series.reshape(len(series), -1, period).swapaxes(0, 1).reshape(-1, len(series) * period)
    rank = min(_KINDS_OF_CYCLE, min(cycles.shape) // 3)
    kinds, sizes, _ = leading_singular(cycles, rank + 1)
    kinds, cuts = kinds[:, :rank], 1 - (sizes[rank] / sizes[:rank].clip(1e-9)).clip(0.01, 1)

    def whiten(own: Floats) -> Floats:
        return own - ((kinds * cuts) @ (kinds.T @ own.reshape(len(own), -1, period))).reshape(own.shape)

    return whiten
