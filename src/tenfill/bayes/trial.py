"""The tuned chains on the rows that they have not seen: what sets the correction and the intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats
from tenfill.bayes.correction import Surroundings, choose_amounts, scored, summarise, tamed
from tenfill.bayes.posterior import Posterior
from tenfill.data.dataset import Dataset
from tenfill.data.holdout import Holdout
from tenfill.data.labels import Cells
from tenfill.data.observations import Observations


@dataclass(frozen=True)
class Tried:
    """The correction's `amounts`, and for each fold's rows the corrected estimates, spreads and noise."""

    amounts: Floats
    estimates: list[Floats]
    spreads: list[Floats]
    noises: list[Floats]

    def spreads_for(self, final: Posterior, held: Sequence[Observations]) -> list[Floats]:
        """The spreads against which to calibrate the final posterior's.

        A flexible model of few rows raises its estimate of the noise when it is given more of
        them, although its errors fall. Intervals should not widen on that account.
        """
        pairs = zip(held, self.noises, self.spreads, strict=True)
        return [
            spread * max(1.0, np.median(final.noise_at(rows.coords) / noise)) for rows, noise, spread in pairs
        ]


NOT_TRIED = Tried(np.zeros(0), [], [], [])


def try_out(
    posteriors: Sequence[Posterior],
    trains: Sequence[Dataset],
    held: Sequence[Observations],
    holdout: Holdout,
    fibres: bool,
) -> Tried:
    """Posterior k was fitted to `trains[k]`, without `held[k]`. `fibres` allows the correction by fibre."""
    schema = holdout.schema
    estimates, noises, spreads, features = [], [], [], []
    for posterior, train, rows in zip(posteriors, trains, held, strict=True):
        residuals = summarise(train.transform(scored, posterior), posterior, fibres)
        means, noise = posterior.means(rows.coords), posterior.noise_at(rows.coords)
        estimates.append(means + residuals.skew * noise)
        noises.append(noise)
        spreads.append(np.hypot(posterior.doubts(rows.coords, means), noise))
        features.append(Surroundings(residuals, schema).features(Cells.known(rows.coords), noise))
    rows, noise, spread = Observations.join(held), np.concatenate(noises), np.concatenate(spreads)
    # Rows count by their whole spread, or those of barely seen labels would decide.
    scores = tamed((rows.values - np.concatenate(estimates)) / spread)
    amounts, added = choose_amounts(
        np.hstack(features) * (noise / spread), scores, len(rows.shape), holdout.draws(rows.coords)
    )
    additions = np.split(added * spread, np.cumsum(list(map(len, held)))[:-1])
    corrected = [estimate + addition for estimate, addition in zip(estimates, additions, strict=True)]
    return Tried(amounts, corrected, spreads, noises)
