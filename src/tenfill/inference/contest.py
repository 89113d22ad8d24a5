"""The choice among the forms of a family, by short runs and their forecasts of held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.inference.adjustment import dispersion
from tenfill.inference.beginning import Encoded, begin
from tenfill.inference.features import SideInformation
from tenfill.inference.schedule import BurnIn, Runner, Scored
from tenfill.model.likelihoods.base import Likelihood
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages

_LEVELS = (np.arange(10) + 0.5) / 10
# A contest is void if the winner's loss then falls below this share: it was one of too few columns.
_VOID = 0.5


@dataclass(frozen=True)
class Entry:
    """A likelihood's latest run: on the `folds`, of rows that all together would be `whole`."""

    likelihood: Likelihood
    whole: Encoded
    folds: list[Encoded]
    burn_in: BurnIn
    run: Scored
    side: SideInformation

    def finished(self) -> "Entry":
        """The entry at the end of its burn-in."""
        return replace(self, run=self.burn_in.runner.stages.run(partial(self.burn_in.finish, self.run)))

    def beats(self, other: "Entry", held: Sequence[Observations]) -> bool:
        """Whether its forecasts of the rows `held` are better: by 1%, unless its means clearly are too.

        Its means must not be clearly worse.
        """
        rows = Observations.join(held)
        (scores, errors), (theirs, other_errors) = (
            one._losses(held) / (np.ptp(rows.values) or 1.0) for one in (self, other)
        )
        excess = rows.mass * (errors**2 - other_errors**2)
        chance = 2 * excess.std() / np.sqrt(len(rows))
        # Forms that fit alike still part beyond a limit, so there the plainer one has no head start.
        margin = 1.0 if excess.mean() < -chance or rows.ranges is not None else 0.99
        return bool(rows.mass @ scores < margin * (rows.mass @ theirs) and excess.mean() <= chance)

    def _losses(self, held: Sequence[Observations]) -> Floats:
        """Each held-out row's ranked probability score, and the error of its mean."""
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
        return np.array([pinball.mean(axis=0), rows.errors(means)])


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
    held = [rows for _, rows in splits]

    def entered(likelihood: Likelihood) -> Entry:
        whole = Encoded.of(data, likelihood, side)
        folds = [Encoded.of(train, likelihood, side, whole.units) for train, _ in splits]
        runner = Runner([fold.target(side) for fold in folds], stages, deadline)
        burn_in = BurnIn(
            runner,
            [fold.units.standardise(likelihood.encode(rows)) for fold, rows in zip(folds, held, strict=True)],
        )
        started = stages.run(partial(begin, runner.targets, len(folds) * chains, likelihood, seed))
        return Entry(likelihood, whole, folds, burn_in, burn_in.advance(started), side)

    best = plain = entered(forms[0])
    for done, likelihood in enumerate(forms[1:], 1):
        if plain.burn_in.runner.is_late or (
            likelihood.is_logarithmic and best.likelihood is not forms[done - 1]
        ):
            break
        advance("Choosing the family", done / len(forms))
        best = entry if (entry := entered(likelihood)).beats(best, held) else best
    finished = best.finished()
    if best is plain or finished.run.loss > _VOID * best.run.loss:
        return finished
    return finished if finished.beats(plain := plain.finished(), held) else plain
