"""The choice among the forms of a family, by short runs and their forecasts of held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod, sqrt

import numpy as np
from scipy.special import ndtri

from tenfill.arrays import Floats
from tenfill.backends.truncation import log_mass
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.graph.thinning import thinned
from tenfill.inference.adjustment import dispersion
from tenfill.inference.beginning import Encoded, begin, units_of
from tenfill.inference.features import SideInformation
from tenfill.inference.schedule import BurnIn, Runner, Scored
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.units import Units
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages

_LEVELS = (np.arange(10) + 0.5) / 10
# A contest is void if the winner's loss then falls below this share: it was one of too few columns.
_VOID = 0.5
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

    def beats(self, other: "Entry", held: Sequence[Observations]) -> bool:
        """Whether its forecasts of the rows `held` are better: by 1%, unless its means clearly are too.

        Its means must not be clearly worse. Forms that forecast alike still part beyond a limit, so where
        there are limits the likelier one wins, which the law of the noise decides.
        """
        rows = Observations.join(held)
        (scores, errors, surprises), (theirs, other_errors, other_surprises) = (
            one._losses(held) for one in (self, other)
        )
        excess = rows.mass * (errors**2 - other_errors**2)
        chance = 2 * excess.std() / np.sqrt(len(rows))
        if rows.ranges is not None:
            is_better = rows.mass @ (surprises - other_surprises).clip(-3, 3) < 0
        else:
            is_better = rows.mass @ scores < (1.0 if excess.mean() < -chance else 0.99) * (rows.mass @ theirs)
        return bool(is_better and excess.mean() <= chance)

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
        surprises: Floats = np.zeros(len(rows))
        if rows.ranges is not None:
            near = rows.ranges.T + np.array([[-1e-4], [1e-4]]) * (np.abs(rows.values) + 1e-200)
            surprises = -log_mass(
                (likelihood.boundary(near) - location) / np.maximum(factor * spread, 1e-100)
            )
        size = np.ptp(rows.values) or 1.0
        return np.array([pinball.mean(axis=0) / size, rows.errors(means) / size, surprises])


def contest(
    forms: Sequence[Likelihood],
    data: Dataset,
    splits: Sequence[tuple[Dataset, Observations]],
    side: SideInformation,
    chains: int,
    seed: int,
    stages: Stages,
    deadline: float,
) -> Entry:
    """The best of the `forms`, at the end of its burn-in. A logarithm is tried only if a root has won."""
    trains, held = zip(*splits, strict=True)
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

    def widened(entry: Entry) -> Entry:
        return entry.after(BurnIn.relaxed).grown(trains).after(BurnIn.widened, _JUDGING_WIDTH)

    best = plain = entered(forms[0])
    for done, likelihood in enumerate(forms[1:], 1):
        if plain.burn_in.runner.is_late or (
            likelihood.is_logarithmic and best.likelihood is not forms[done - 1]
        ):
            break
        advance("Choosing the family", done / len(forms))
        best = entry if (entry := entered(likelihood)).beats(best, held) else best
        del entry
    wide = widened(best)
    if (
        best is not plain
        and wide.run.loss < _VOID * best.run.loss
        and not wide.beats(plain := widened(plain), held)
    ):
        wide = plain
    del best, plain
    return wide.after(BurnIn.widened).after(BurnIn.settled)
