"""What the folds' chains forecast for rows that they had not seen, as trials of the final model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.inference.adjustment import dispersion, fallback
from tenfill.inference.correction import Correction
from tenfill.inference.scores import scores_of
from tenfill.model.model import Adjustment, Model
from tenfill.model.posterior import Posterior
from tenfill.model.units import Units
from tenfill.table.schema import Cells, Schema
from tenfill.validation.baselines import BASELINES, baseline_names, fitted_baselines
from tenfill.validation.calibration import Forecast
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Trial

_PROBES = 2000


@dataclass(frozen=True)
class Fold:
    """A split of the rows, and the `units` of its chains.

    The `probes` are cells of the held-out labels at random, and then some of the held-out cells. `means` and
    `spreads` are the chains' at those.
    """

    train: Dataset
    held: Observations
    units: Units
    probes: Ints
    means: Floats
    spreads: Floats
    wanted_spreads: Floats

    @staticmethod
    def of(
        train: Dataset, held: Observations, units: Units, posterior: Posterior, holdout: Holdout
    ) -> "Fold":
        """The fold on whose training rows a posterior was fitted."""
        rng = np.random.default_rng(0)
        some = held.coords[rng.integers(len(held), size=_PROBES)]
        probes = np.vstack([rng.permuted(some, axis=0), some])
        means = posterior.means(probes)
        asked = _spreads_at(posterior, holdout.schema, holdout.wanted)
        return Fold(train, held, units, probes, means, posterior.spreads(probes, means), asked)

    def as_seen(self, symmetry: Symmetry) -> Ints:
        """The held-out cells, with -1 for a label that the training rows lack."""
        counts = [
            sum(self.train.counts[other] for other in symmetry.orbit(mode))
            for mode in range(len(self.held.shape))
        ]
        return np.where(
            np.column_stack(list(map(np.take, counts, self.held.coords.T))) > 0, self.held.coords, -1
        )

    def against(self, final: Posterior, scores: Floats) -> tuple[float, float]:
        """The `final` posterior's errors and spreads, as multiples of this fold's, which erred by `scores`.

        It pools more rows, chains and sweeps, so it errs less, and yet it can be wider. It is credited with
        most of the squared distance that its estimates moved: the rest is its own sampling error.
        """
        means = final.means(self.probes)
        # Random cells may be far less certain than real ones, and the held-out ones it has now seen.
        moves = (np.clip((means - self.means) / self.spreads, -3, 3) ** 2).reshape(2, -1)
        moved, erred = moves.mean(axis=1).min(), np.mean(np.clip(scores, -3, 3) ** 2)
        low, usual = np.quantile((final.spreads(self.probes, means) / self.spreads)[:_PROBES], [0.05, 0.5])
        # The ratio of the spreads must hold for nearly every cell.
        return float(np.sqrt(1 - min(0.85 * moved / max(erred, 1e-18), 1 / 3))), float(min(usual, 2 * low))


def _spreads_at(posterior: Posterior, schema: Schema, cells: Cells | None) -> Floats:
    if cells is None:
        return np.empty(0)
    posterior, coords = posterior.extended(schema, cells), cells.appended(schema.shape)
    return posterior.spreads(coords, posterior.means(coords))


def tried(
    model: Model, data: Dataset, holdout: Holdout, folds: Sequence[Fold], correction: Correction
) -> tuple[Model, list[Trial]]:
    """The model with the adjustment that the held-out rows call for, and its trials."""
    if not folds:
        return model, []
    likelihood, symmetry, adjustment = model.likelihood, model.schema.symmetry, model.adjustment
    latents = [
        fold.units.restore(fold.held.coords, fold.held.shape, means, spreads)
        for fold, means, spreads in zip(folds, correction.means, correction.spreads, strict=True)
    ]
    held, (location, _, spread) = Observations.join([fold.held for fold in folds]), np.hstack(latents)
    encoded = likelihood.encode(held)
    factor = 1.0 if likelihood.is_linear and encoded.ranges is None else dispersion(encoded, location, spread)
    if not likelihood.is_linear:
        # Without ranges, the gain has already made up for noise that is wider than normal.
        adjustment = replace(adjustment, dispersion=min(factor, 1.0) if encoded.ranges is None else factor)

    def forecasts(adjustments: Sequence[Adjustment]) -> list[Forecast]:
        return [
            own(likelihood, symmetry, fold.as_seen(symmetry), latent, spreads)
            for own, fold, latent, spreads in zip(
                adjustments, folds, latents, correction.spreads, strict=True
            )
        ]

    def means(adjustments: Sequence[Adjustment]) -> Floats:
        return np.concatenate([forecast.mean for forecast in forecasts(adjustments)])

    adjustments = [adjustment] * len(folds)
    leaning = {
        name: [replace(adjustment, fallback=fitted_baselines(fold.train)[name]) for fold in folds]
        for name in baseline_names(data)
    }
    simple = {name: means(own) for name, own in leaning.items()}
    widths = likelihood.observe(location + spread) - likelihood.observe(location - spread) + likelihood.step
    if choice := fallback(held, means(adjustments), widths, np.concatenate(correction.spreads), simple):
        adjustments = [replace(own, pivot=choice[1]) for own in leaning[choice[0]]]
        adjustment = replace(adjustment, pivot=choice[1], fallback=BASELINES[choice[0]](data))
    final = _spreads_at(model.posterior, model.schema, holdout.wanted)
    trials, rng = [], np.random.default_rng(0)
    for fold, (mean, location, spread) in zip(folds, forecasts(adjustments), strict=True):
        scores = factor * scores_of(likelihood.encode(fold.held), location, factor * spread, rng)
        credit, widened = fold.against(model.posterior, scores)
        # The final model knows no more of a missing day or label than the fold did.
        credit = credit if holdout.by in ("rows", "cells") else 1.0
        widening = max(1.0, widened / credit)
        growth = final / (widening * fold.wanted_spreads)
        trials.append(
            Trial(
                fold.train,
                fold.held,
                mean,
                widening * spread,
                (location, scores * spread),
                growth,
                1.0 if choice else credit,
            )
        )
    return replace(model, adjustment=adjustment), trials
