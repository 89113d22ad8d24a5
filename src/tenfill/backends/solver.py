"""The row solver over a whole mode. It serves least squares, sampling and new labels alike."""

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Gaussian, RowSolver, Shard, Step, Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.reference import ReferenceSolver

_TO_OPTIMUM = Step()


def solve_rows(
    layout: Layout,
    factors: Factors,
    mode: int,
    prior: Gaussian | float | Floats,
    weighting: Weighting | None = None,
    step: Step = _TO_OPTIMUM,
) -> Floats:
    """Move the rows of `factors[mode]` by one `step`, under a `prior` or a ridge.

    Returns each label's weighted squared error before the step, or zeros for plain least squares.
    """
    if factors.shape != layout.shape or factors.dtype != layout.dtype:
        raise ValueError(f"Factors of shape {factors.shape} and type {factors.dtype} do not fit the layout.")
    if not isinstance(prior, Gaussian):
        prior = Gaussian.ridge(prior, factors.rank)
    system, out = (factors, mode, prior, weighting, step), factors[mode]
    squared = np.zeros(len(out))
    sums: dict[int, Floats] = {}
    shards, backend = layout.route(
        mode, factors.rank, step.seed is not None, step.nonneg or bool(prior.base.any())
    )
    for first, is_partial, result, errors in shards.map(_solve, backend(*system)):
        squared[first : first + len(errors)] += errors
        if is_partial:
            sums[first] = sums.get(first, 0) + result.astype(float)
        else:
            out[first : first + len(result)] = result
    for label, total in sums.items():
        out[label] = ReferenceSolver(*system).row(label, total)
    return squared if step.active is None else squared * step.active


def label_errors(layout: Layout, factors: Factors, mode: int, weighting: Weighting, seed: int) -> Floats:
    """Each label's squared error, under working responses and weights that are drawn with this `seed`."""
    shards, backend = layout.route(mode, factors.rank, is_draw=True)
    solver = backend(factors, mode, Gaussian.ridge(0.0, 0), weighting, Step(seed))
    squared = np.zeros(layout.shape[mode])
    for first, errors in shards.map(_errors, solver):
        squared[first : first + len(errors)] += errors
    return squared


def _solve(shard: Shard, solver: RowSolver) -> tuple[int, bool, Floats, Floats]:
    return shard.first, shard.is_partial, *(solver.sums(shard) if shard.is_partial else solver.solve(shard))


def _errors(shard: Shard, solver: RowSolver) -> tuple[int, Floats]:
    return shard.first, solver.errors(shard)
