"""The tuned chains on the rows that they have not seen: what sets the correction and the intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.bayes.correction import Surroundings, choose_amounts, scores_of, summarise, tamed
from tenfill.bayes.posterior import Posterior
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.table.schema import Cells
from tenfill.validation.holdout import Holdout

_PROBES = 2000


@dataclass(frozen=True)
class _Probe:
    """What a posterior says of cells that are like the held-out ones, but that no chain is given later."""

    cells: Ints
    means: Floats
    spreads: Floats

    @staticmethod
    def of(posterior: Posterior, cells: Ints) -> "_Probe":
        means = posterior.means(cells)
        return _Probe(cells, means, np.hypot(posterior.doubts(cells, means), posterior.noise_at(cells)))


@dataclass(frozen=True)
class Tried:
    """The correction's `amounts`, and for each fold its rows' corrected estimates and their spreads.

    `typical` is the median error of those, in spreads.
    """

    amounts: Floats
    estimates: list[Floats]
    spreads: list[Floats]
    probes: list[_Probe]
    typical: float

    def spreads_for(self, final: Posterior) -> list[Floats]:
        """The spreads against which to calibrate the final posterior's.

        On few rows the two differ. The final one pools more rows, chains and sweeps, so it errs
        less, and yet it can be wider. Its widening is taken out, and it is credited with two thirds
        of the squared distance that its estimates moved: the rest is its own sampling error.
        """
        spreads = []
        for spread, before in zip(self.spreads, self.probes, strict=True):
            after = _Probe.of(final, before.cells)
            moved = np.median(np.abs(after.means - before.means) / before.spreads) / max(self.typical, 1e-9)
            errors = np.sqrt(1 - min(moved**2, 0.5) * 2 / 3)
            spreads.append(spread * max(1.0, np.median(after.spreads / before.spreads) / errors))
        return spreads


NOT_TRIED = Tried(np.zeros(0), [], [], [], 0.0)


def try_out(
    posteriors: Sequence[Posterior],
    trains: Sequence[Dataset],
    held: Sequence[Observations],
    holdout: Holdout,
    fibres: bool,
) -> Tried:
    """Posterior k was fitted to `trains[k]`, without `held[k]`. `fibres` allows the correction by fibre."""
    schema = holdout.schema
    estimates, noises, spreads, features, probes = [], [], [], [], []
    for posterior, train, rows in zip(posteriors, trains, held, strict=True):
        residuals = summarise(scores_of(train, posterior), posterior, fibres)
        means, noise = posterior.means(rows.coords), posterior.noise_at(rows.coords)
        estimates.append(means + residuals.skew * noise)
        noises.append(noise)
        spreads.append(np.hypot(posterior.doubts(rows.coords, means), noise))
        shuffled = np.random.default_rng(0).permuted(
            np.resize(rows.coords, (_PROBES, len(rows.shape))), axis=0
        )
        probes.append(_Probe.of(posterior, shuffled))
        features.append(Surroundings(residuals, schema).features(Cells.known(rows.coords), noise))
    rows, noise, spread = Observations.join(held), np.concatenate(noises), np.concatenate(spreads)
    # Rows count by their whole spread, or those of barely seen labels would decide.
    scores = tamed((rows.values - np.concatenate(estimates)) / spread)
    amounts, added = choose_amounts(
        np.hstack(features) * (noise / spread), scores, len(rows.shape), holdout.draws(rows.coords)
    )
    additions = np.split(added * spread, np.cumsum(list(map(len, held)))[:-1])
    corrected = [estimate + addition for estimate, addition in zip(estimates, additions, strict=True)]
    return Tried(amounts, corrected, spreads, probes, float(np.median(np.abs(scores - added))))
