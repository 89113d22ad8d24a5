"""Fits that leave measurements out, to choose the penalty and to measure the error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.runtime.progress import advance
from tenfill.sos.atoms import Atoms
from tenfill.sos.descent import ROUGH, descend, max_rank
from tenfill.sos.designs import Design
from tenfill.sos.objective import Objective
from tenfill.sos.tensors import peaks

_RATIO = 0.6  # of each penalty to the one before
_MAX_STEPS = 32
_PATIENCE = 2  # steps without a gain, once there has been one
_FLAT_PATIENCE = 8  # the same before any gain


@dataclass(frozen=True)
class Fold:
    """A design to fit, and the held-out sum of squared errors of a model fitted to it."""

    design: Design
    error: Callable[[Atoms], float]


@dataclass(frozen=True)
class Rehearsal:
    """The objective with its penalty settled, a `start` for the final fit, and each fold's model."""

    objective: Objective
    start: Atoms
    models: list[Atoms]


def rehearse(objective: Objective, folds: Sequence[Fold], rng: np.random.Generator) -> Rehearsal:
    """Fit each fold roughly, on the factored route. Without a penalty or a radius, choose a penalty."""
    designs = [fold.design for fold in folds] or [objective.design]
    starts = [design.first_atoms(max_rank(objective) // 2, rng) for design in designs]
    if objective.alpha or objective.radius < np.inf:
        effort = replace(ROUGH, rounds=12)
        models = [
            descend(replace(objective, design=fold.design), start, effort, rng).atoms
            for fold, start in zip(folds, starts, strict=False)
        ]
        return Rehearsal(objective, _with_missing(models[0], starts[0]) if models else starts[0], models)
    # Above about this penalty the fit is zero.
    top = (
        float(peaks(designs[0].pull(designs[0].values), 8, 8, rng, starts[0]).weights.max(initial=0.0)) or 1.0
    )
    alpha, models = _best_penalty(folds, starts, top, rng) if folds else (top / 10, [])
    return Rehearsal(replace(objective, alpha=alpha), models[0] if models else starts[0], models)


def _with_missing(model: Atoms, start: Atoms) -> Atoms:
    """A high penalty drops the start's weaker atoms, which nothing else finds, so offer them again."""
    return model.beside(start.select(start.overlaps(model).max(axis=1, initial=0) < 0.8).scaled(0))


def _best_penalty(
    folds: Sequence[Fold], starts: list[Atoms], alpha: float, rng: np.random.Generator
) -> tuple[float, list[Atoms]]:
    """The best of the penalties that fall from `alpha`, and each fold's model under it."""
    models = [Atoms.none(fold.design.shape) for fold in folds]
    best, least = (alpha, models), sum(fold.error(model) for fold, model in zip(folds, models, strict=True))
    at_zero, waited = least, 0
    for step in range(_MAX_STEPS):
        advance("Choosing the penalty", step / _MAX_STEPS)
        alpha *= _RATIO
        models = [
            descend(Objective(fold.design, alpha), _with_missing(model, start), ROUGH, rng).atoms
            for fold, model, start in zip(folds, models, starts, strict=True)
        ]
        error = sum(fold.error(model) for fold, model in zip(folds, models, strict=True))
        waited = 0 if error < 0.995 * least else waited + 1
        if error < least:
            best, least = (alpha, models), error
        if waited >= (_PATIENCE if least < 0.9 * at_zero or error > 1.01 * least else _FLAT_PATIENCE):
            break
        if least < 1e-10 * at_zero:
            break
    return best
