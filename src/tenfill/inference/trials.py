"""What the folds' chains forecast for rows that they had not seen, as trials of the final model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.inference.adjustment import dispersion, fallback
from tenfill.inference.correction import Correction
from tenfill.inference.scores import scores_of
from tenfill.model.model import Model
from tenfill.model.posterior import Posterior
from tenfill.model.units import Units
from tenfill.validation.baselines import BASELINES, baseline_names
from tenfill.validation.report import Trial

_PROBES = 2000


@dataclass(frozen=True)
class Fold:
    """A split of the rows, and the `units` of its chains.

    The `probes` are cells like the held-out ones that no chain is given later, with their `means` and `spreads`.
    """

    train: Dataset
    held: Observations
    units: Units
    probes: Ints
    means: Floats
    spreads: Floats

    @staticmethod
    def of(train: Dataset, held: Observations, units: Units, posterior: Posterior) -> "Fold":
        """The fold on whose training rows a posterior was fitted."""
        probes = np.random.default_rng(0).permuted(np.resize(held.coords, (_PROBES, len(held.shape))), axis=0)
        means = posterior.means(probes)
        return Fold(train, held, units, probes, means, posterior.spreads(probes, means))

    def widening(self, final: Posterior, typical: float) -> float:
        """What to multiply this fold's spreads by, to calibrate the `final` posterior's against them.

        On few rows the two differ. The final one pools more rows, chains and sweeps, so it errs
        less, and yet it can be wider. Its widening is taken out, and it is credited with two thirds
        of the squared distance that its estimates moved: the rest is its own sampling error.
        """
        means = final.means(self.probes)
        moved = np.median(np.abs(means - self.means) / self.spreads) / max(typical, 1e-9)
        errors = np.sqrt(1 - min(moved**2, 0.5) * 2 / 3)
        return max(1.0, np.median(final.spreads(self.probes, means) / self.spreads) / errors)


def tried(
    model: Model, data: Dataset, folds: Sequence[Fold], correction: Correction
) -> tuple[Model, list[Trial]]:
    """The model with the adjustment that the held-out rows call for, and its trials."""
    if not folds:
        return model, []
    likelihood, adjustment, held = (
        model.likelihood,
        model.adjustment,
        Observations.join([fold.held for fold in folds]),
    )
    latent = [
        fold.units.restore(fold.held.coords, held.shape, means, spreads)
        for fold, means, spreads in zip(folds, correction.means, correction.spreads, strict=True)
    ]
    location, spread = np.hstack(latent)
    encoded = likelihood.encode(held)
    factor = dispersion(encoded, location, spread)
    if (
        not likelihood.is_linear
    ):  # Without ranges, the gain has already made up for noise that is wider than normal.
        adjustment = replace(adjustment, dispersion=min(factor, 1.0) if encoded.ranges is None else factor)
    names, symmetry = baseline_names(data), model.schema.symmetry
    simple = [[BASELINES[name](fold.train) for fold in folds] for name in names]
    estimates = [
        np.concatenate([own.predict(fold.held.coords) for own, fold in zip(fitted, folds, strict=True)])
        for fitted in simple
    ]
    index, share = fallback(
        held, adjustment(likelihood, symmetry, held.coords, location, spread).mean, estimates
    )
    trials, rng = [], np.random.default_rng(0)
    for fold, baseline, (location, spread) in zip(folds, simple[index], latent, strict=True):
        own = replace(adjustment, share=share, fallback=baseline if share else None)
        forecast = own(likelihood, symmetry, fold.held.coords, location, spread)
        errors = (
            factor * spread * scores_of(likelihood.encode(fold.held), forecast.location, factor * spread, rng)
        )
        widening = fold.widening(
            model.posterior, float(np.median(np.abs(errors) / np.maximum(spread, 1e-300)))
        )
        trials.append(
            Trial(fold.train, fold.held, forecast.mean, widening * spread, (forecast.location, errors))
        )
    adjustment = replace(adjustment, share=share, fallback=BASELINES[names[index]](data) if share else None)
    return replace(model, adjustment=adjustment), trials
