"""Fits that leave measurements out, to choose the penalty and to measure the error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfill.arrays import Floats
from tenfill.runtime.progress import advance
from tenfill.sos.atoms import Atoms
from tenfill.sos.descent import EXACT, ROUGH, descend, max_rank, refit
from tenfill.sos.designs import Design
from tenfill.sos.objective import Objective
from tenfill.sos.tensors import peaks

_RATIO = 0.6  # of each penalty to the one before
_MAX_STEPS = 32
_GAIN = 0.995  # An error must fall to this share of another to count as lower.
_PATIENCE = 2  # steps without a gain, once there has been one
_FLAT_PATIENCE = 8  # the same before any gain
_BRIEF = replace(EXACT, seconds=5)


@dataclass(frozen=True)
class Fold:
    """A design to fit, and the weighted squared error of a model fitted to it at each held-out row."""

    design: Design
    errors: Callable[[Atoms], Floats]


@dataclass(frozen=True)
class Rehearsal:
    """The objective with its penalty settled, a `start` for the final fit, and each fold's model.

    Where held-out rows prefer a refit to the program's solution, `refit` makes it from that solution's atoms.
    """

    objective: Objective
    start: Atoms
    models: list[Atoms]
    refit: Callable[[Atoms], Atoms] | None = None


class _Step:
    """Each fold's model under the penalty `alpha`, their held-out `errors`, and the sum of those."""

    def __init__(self, folds: Sequence[Fold], alpha: float, models: list[Atoms]) -> None:
        self.alpha, self.models = alpha, models
        self.errors = np.concatenate([fold.errors(model) for fold, model in zip(folds, models, strict=True)])
        self.error = float(self.errors.sum())

    def beats(self, other: "_Step") -> bool:
        """Whether the error is lower, and by two standard errors of the difference."""
        return _GAIN * other.error - self.error > 2 * float(np.linalg.norm(other.errors - self.errors))


def rehearse(objective: Objective, folds: Sequence[Fold], rng: np.random.Generator) -> Rehearsal:
    """Fit each fold roughly, on the factored route. Without a penalty or a radius, choose a penalty."""
    designs = [fold.design for fold in folds] or [objective.design]
    starts = [design.first_atoms(max_rank(objective) // 2, rng) for design in designs]
    if objective.alpha or objective.radius < np.inf:
        effort = replace(ROUGH, rounds=12, wide=True)
        models = [
            descend(replace(objective, design=fold.design), start, effort, rng).atoms
            for fold, start in zip(folds, starts, strict=False)
        ]
        return Rehearsal(objective, _with_missing(models[0], starts[0]) if models else starts[0], models)
    # Above about this penalty the fit is zero.
    top = (
        float(peaks(designs[0].pull(designs[0].values), 8, 8, rng, starts[0]).weights.max(initial=0.0)) or 1.0
    )
    if not folds:
        return Rehearsal(replace(objective, alpha=top / 10), starts[0], [])
    return _choose(objective, folds, *_path(folds, starts, top, rng), rng)


def _choose(
    objective: Objective,
    folds: Sequence[Fold],
    shrunk: list[_Step],
    refits: list[_Step],
    rng: np.random.Generator,
) -> Rehearsal:
    """The best penalty on the path, and whether its solution is to predict."""
    best, least = (min(steps, key=lambda step: step.error) for steps in (shrunk, refits))
    if least.beats(best):
        # The same atoms hold over a range of penalties. A higher one is easier to certify, so take the
        # highest at which shrinkage does no more harm than the noise.
        tied = [index for index, step in enumerate(refits) if _GAIN * step.error <= least.error]
        best = refits[next((index for index in tied if shrunk[index + 1].error <= 2 * least.error), tied[-1])]
        unshrunk = partial(refit, objective.design, steps=8)
        return Rehearsal(replace(objective, alpha=best.alpha), best.models[0], best.models, unshrunk)
    objective = replace(objective, alpha=best.alpha)
    if len(best.models[0]) < 0.9 * max_rank(objective):
        return Rehearsal(objective, best.models[0], best.models)
    # The path's limit on atoms binds. The solution has more, and may predict worse for it.
    wider = [
        descend(Objective(fold.design, best.alpha), model, replace(_BRIEF, wide=True), rng).atoms
        for fold, model in zip(folds, best.models, strict=True)
    ]
    if not best.beats(_Step(folds, best.alpha, wider)):
        return Rehearsal(objective, wider[0], wider)
    return Rehearsal(
        objective, wider[0], best.models, lambda _: descend(objective, best.models[0], _BRIEF, rng).atoms
    )


def _with_missing(model: Atoms, start: Atoms) -> Atoms:
    """A high penalty drops the start's weaker atoms, which nothing else finds, so offer them again."""
    return model.beside(start.select(start.overlaps(model).max(axis=1, initial=0) < 0.8).scaled(0))


def _path(
    folds: Sequence[Fold], starts: list[Atoms], alpha: float, rng: np.random.Generator
) -> tuple[list[_Step], list[_Step]]:
    """Zero and the fits under penalties that fall from `alpha`; and their refits, while those are better."""
    shrunk = [_Step(folds, alpha, [Atoms.none(fold.design.shape) for fold in folds])]
    refitted: list[_Step] = []
    least = at_zero = shrunk[0].error
    waited = 0
    for step in range(_MAX_STEPS):
        advance("Choosing the penalty", step / _MAX_STEPS)
        alpha *= _RATIO
        models = [
            descend(Objective(fold.design, alpha), _with_missing(model, start), ROUGH, rng).atoms
            for fold, model, start in zip(folds, shrunk[-1].models, starts, strict=True)
        ]
        if len(refitted) == step and (not step or _GAIN * refitted[-1].error <= shrunk[-1].error):
            unshrunk = [refit(fold.design, model, 4) for fold, model in zip(folds, models, strict=True)]
            refitted.append(_Step(folds, alpha, unshrunk))
        shrunk.append(_Step(folds, alpha, models))
        error = shrunk[-1].error
        waited, least = 0 if error < _GAIN * least else waited + 1, min(least, error)
        if waited >= (_PATIENCE if least < 0.9 * at_zero or error > 1.01 * least else _FLAT_PATIENCE):
            break
        # Atoms that have stood for three steps, and are now hardly shrunk, leave nothing to find.
        standing = len(refitted) > max(step, 2) and _GAIN * refitted[-3].error < refitted[-1].error
        if least < 1e-10 * at_zero or (
            standing and refitted[-1].beats(shrunk[-1]) and error < 1.1 * refitted[-1].error
        ):
            break
    return shrunk, refitted
