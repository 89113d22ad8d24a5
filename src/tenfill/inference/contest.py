"""The choice among the forms of a family, by short runs and their forecasts of held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod, sqrt

import numpy as np
from scipy.special import ndtri

from tenfill.arrays import Array, Floats, Ints
from tenfill.backends.truncation import log_mass
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.graph.thinning import thinned
from tenfill.inference.adjustment import dispersion
from tenfill.inference.beginning import Encoded, begin, units_of
from tenfill.inference.features import SideInformation
from tenfill.inference.runner import Runner
from tenfill.inference.schedule import BurnIn, Scored
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.units import Units
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.validation.holdout import Holdout

_LEVELS = (np.arange(10) + 0.5) / 10
# A contest is void if the winner's loss then falls below this share: it was one of too few columns.
_VOID = 0.5
_LIKELIER = 0.02  # In the logarithm of a row's density.
_LEAST_UNITS = 8
_JUDGING_WIDTH = 64
# Rows for each label, beyond which more tell the burn-in little: if the rank is plainly low, and otherwise.
_AMPLE_IF_PLAIN, _AMPLE = 300, 5000


@dataclass(frozen=True)
class Entry:
    """A likelihood's latest run on the `folds`, and the `units` of all the rows together."""

    likelihood: Likelihood
    units: Units
    folds: list[Encoded]
    burn_in: BurnIn
    run: Scored
    side: SideInformation

    def after(self, phase: Callable[..., Scored], *arguments: int) -> "Entry":
        """The entry after one of the phases of a `BurnIn`."""
        return replace(
            self, run=self.burn_in.runner.stages.run(partial(phase, self.burn_in, self.run, *arguments))
        )

    def grown(self, trains: Sequence[Dataset]) -> "Entry":
        """The entry on as many of the folds' rows as its rank calls for."""
        rows = sum(trains[0].shape) * (_AMPLE_IF_PLAIN if self.burn_in.is_plain(self.run) else _AMPLE)
        if self.folds[0].data.size > 0.9 * min(rows, trains[0].size):
            return self
        folds = [
            Encoded.of(thinned(train, rows), self.likelihood, fold.units)
            for train, fold in zip(trains, self.folds, strict=True)
        ]
        runner = replace(self.burn_in.runner, targets=[fold.target(self.side) for fold in folds])
        return replace(self, folds=folds, burn_in=replace(self.burn_in, runner=runner)).after(BurnIn.resumed)

    def beats(self, other: "Entry", held: Sequence[Observations], units: Ints) -> bool:
        """Whether its forecasts of the rows `held` are better, and its means not clearly worse.

        Rows of the same `units` were held out together, and err together. Where the forecasts are all but as
        good, the likelier form wins, which the law of the noise decides. So it does if there are limits,
        beyond which forms part that forecast alike.
        """
        rows = Observations.join(held)
        (scores, errors, surprises), (theirs, misses, others) = (one._losses(held) for one in (self, other))
        excess = np.bincount(units, rows.mass * (errors**2 - misses**2))
        likelier = np.average((others - surprises).clip(-3, 3), weights=rows.mass)
        lost = np.bincount(units, rows.mass * (scores - theirs))
        if rows.ranges is not None:
            is_better = likelier > 0
        else:
            is_better = lost.sum() < (_error(lost) if likelier > _LIKELIER else -0.01 * (rows.mass @ theirs))
        return bool(is_better and excess.sum() <= 2 * _error(excess))

    def _losses(self, held: Sequence[Observations]) -> Floats:
        """Each held-out row's ranked probability score, the error of its mean, and its log loss."""
        parts, likelihood = [], self.likelihood
        for rows, fold, posterior in zip(
            held, self.folds, self.burn_in.runner.posteriors(self.run), strict=True
        ):
            if any(self.side.tables):  # The chains' own rows say little of the labels that a fold lacks.
                posterior = self.side.finished(posterior, fold.data)
            means = posterior.means(rows.coords)
            parts.append(
                fold.units.restore(rows.coords, rows.shape, means, posterior.spreads(rows.coords, means))
            )
        rows, (location, own, spread) = Observations.join(held), np.hstack(parts)
        factor = dispersion(likelihood.encode(rows), location, spread)
        quantiles = likelihood.observe(location + ndtri(_LEVELS)[:, None] * factor * spread)
        means = likelihood.mean(location, factor * own)
        if rows.ranges is not None:  # A forecast is censored as the values are, or the score is not proper.
            ends = rows.ranges[np.isfinite(rows.ranges)]
            quantiles, means = (np.clip(one, ends.min(), ends.max()) for one in (quantiles, means))
        misses = rows.errors(quantiles)
        pinball = np.maximum(_LEVELS[:, None] * misses, (_LEVELS[:, None] - 1) * misses)
        near = rows.spans.T + np.array([[-1e-4], [1e-4]]) * (np.abs(rows.values) + 1e-200)
        surprises = -log_mass((likelihood.boundary(near) - location) / np.maximum(factor * spread, 1e-100))
        size = np.ptp(rows.values) or 1.0
        return np.array([pinball.mean(axis=0) / size, rows.errors(means) / size, surprises])


def _error(terms: Array) -> float:
    """The standard error of a sum."""
    return float(terms.std() * np.sqrt(len(terms)))


def contest(
    forms: Sequence[Likelihood],
    data: Dataset,
    splits: Sequence[tuple[Dataset, Observations]],
    holdout: Holdout,
    side: SideInformation,
    chains: int,
    seed: int,
    stages: Stages,
    deadline: float,
) -> Entry:
    """The best of the `forms`, at the end of its burn-in. A logarithm is tried only if a root has won."""
    trains, held = zip(*splits, strict=True)
    together = np.unique(holdout.draws(Observations.join(held).coords), return_inverse=True)[1]
    together = together if together.max() >= _LEAST_UNITS else np.arange(len(together))
    # A narrow model needs rows for each label, and for the graph start to find its components.
    pilots = [thinned(train, max(1e5, 50 * sum(data.shape), 25 * sqrt(prod(data.shape)))) for train in trains]

    def entered(likelihood: Likelihood) -> Entry:
        units = units_of(data, likelihood, side)
        folds = [
            Encoded.of(pilot, likelihood, units_of(train, likelihood, side, units))
            for pilot, train in zip(pilots, trains, strict=True)
        ]
        runner = Runner([fold.target(side) for fold in folds], stages, deadline)
        burn_in = BurnIn(
            runner,
            [fold.units.standardise(likelihood.encode(rows)) for fold, rows in zip(folds, held, strict=True)],
        )
        started = stages.run(partial(begin, runner.targets, len(folds) * chains, likelihood, seed))
        return Entry(likelihood, units, folds, burn_in, burn_in.advance(started), side)

    best = plain = entered(forms[0])
    for done, likelihood in enumerate(forms[1:], 1):
        if plain.burn_in.runner.is_late or (
            likelihood.is_logarithmic and best.likelihood is not forms[done - 1]
        ):
            break
        advance("Choosing the family", done / len(forms))
        best = entry if (entry := entered(likelihood)).beats(best, held, together) else best
        del entry
    rival, narrow = None if best is plain else plain, best.run.loss
    del plain  # Each entry holds a layout.
    best = best.after(BurnIn.relaxed).grown(trains)
    best = best.after(BurnIn.widened, _JUDGING_WIDTH)
    if rival and best.run.loss < _VOID * narrow:
        rival = rival.after(BurnIn.relaxed).grown(trains).after(BurnIn.widened, _JUDGING_WIDTH)
        best = best if best.beats(rival, held, together) else rival
    del rival
    best = best.after(BurnIn.widened)
    return best.after(BurnIn.settled)
