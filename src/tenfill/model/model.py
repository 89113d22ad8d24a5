"""The fitted model behind `Completer`, put together from its parts."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.posterior import Posterior
from tenfill.model.terms.base import Term
from tenfill.model.units import Units
from tenfill.runtime.threads import in_chunks
from tenfill.table.schema import Cells, Schema
from tenfill.validation.baselines import Baseline
from tenfill.validation.calibration import Forecast


@dataclass(frozen=True)
class Adjustment:
    """What turns a location and its spread into a mean.

    A likelihood that is not linear takes its mean at `dispersion` times the spread, and multiplies it by
    `gain`, and by `unseen_gains[mode]` for an unseen label. Where held-out rows call for it, a
    `fallback` then has a `share` of the estimate, which is a half at a standardised spread of `pivot`.
    """

    dispersion: float = 1.0
    gain: float = 1.0
    unseen_gains: Floats | None = None
    pivot: float = 0.0
    fallback: Baseline | None = None

    def __call__(
        self, likelihood: Likelihood, symmetry: Symmetry, coords: Ints, latent: Floats, spreads: Floats
    ) -> Forecast:
        """The forecast from what `Units.restore` gives, and the standardised `spreads`."""
        location, spread, doubted = latent
        mean = self.gain * likelihood.mean(location, self.dispersion * spread)
        if self.unseen_gains is not None:
            mean *= np.where(coords < 0, self.unseen_gains, 1.0).prod(axis=1)
        if self.fallback is not None:
            images = self.fallback.predict(symmetry.images(symmetry.canonical(coords)))
            mean += share(spreads, self.pivot) * (images.reshape(len(symmetry.swaps), -1).mean(axis=0) - mean)
            mean = np.minimum(mean, likelihood.ceiling)
        return Forecast(mean, mean if likelihood.is_linear else location, doubted)


def share(spreads: Floats, pivot: float) -> Floats:
    """A fallback's weight beside estimates with these spreads, as if its own spread were the `pivot`."""
    return 1 / (1 + (pivot / spreads) ** 2)


@dataclass(frozen=True)
class Model:
    """In its `units`, a location is the posterior mean plus `deviation * (shift + amounts @ features)`.

    The deviation is the noise's, and the features are those of the `terms`, end to end. `mass` is
    the weight that each table row has seen.
    """

    schema: Schema
    likelihood: Likelihood
    units: Units
    posterior: Posterior
    shift: float
    terms: tuple[Term, ...]
    amounts: Floats
    adjustment: Adjustment
    mass: Floats

    def __post_init__(self) -> None:
        self.units.check(self.schema.shape)
        if self.posterior.shape != self.schema.shape or self.mass.shape != (sum(self.schema.shape),):
            raise InputError("The model does not match the labels.")

    def standardise(self, part: Observations) -> Observations:
        """Observations as the posterior sees them."""
        return self.units.standardise(self.likelihood.encode(part))

    def mean(self, cells: Cells, along: int | None = None) -> Floats:
        """The mean of each cell. It is quicker if they are whole fibres, in order, `along` a mode."""
        if not self.likelihood.is_linear or self.adjustment.fallback is not None:
            return self.forecast(cells).mean
        means = self._evaluate(cells, along=along)[0]
        return self._restored(cells, means, np.zeros(len(means))).mean

    def forecast(self, cells: Cells) -> Forecast:
        """The mean, and the latent location and spread of a new observation as the model sees it."""
        corrected, posterior, means = self._evaluate(cells)
        return self._restored(cells, corrected, posterior.spreads(cells.appended(self.schema.shape), means))

    def joint_scores(self, cells: Cells, count: int, rng: np.random.Generator) -> tuple[Forecast, Floats]:
        """A forecast, and standard normal scores, (count, n), correlated as the posterior is.

        Each draw mixes the stored ones with normal weights, so there can be any number of them.
        """
        (corrected, posterior, means), coords = self._evaluate(cells, rng), cells.appended(self.schema.shape)
        deviations = (posterior.draws(coords) - means) / np.sqrt(len(posterior.blocks))
        noise = posterior.noise_at(coords)
        spread = np.sqrt(np.sum(deviations**2, axis=0) + noise**2)
        shared = rng.standard_normal((count, len(deviations))) @ deviations
        return self._restored(cells, corrected, spread), (
            shared + noise * rng.standard_normal(shared.shape)
        ) / spread

    def _restored(self, cells: Cells, means: Floats, spreads: Floats) -> Forecast:
        schema = self.schema
        shape = tuple(size + len(new) for size, new in zip(schema.shape, cells.unseen, strict=True))
        coords = schema.symmetry.canonical(cells.appended(schema.shape))
        latent = self.units.extended(schema, cells).restore(coords, shape, means, spreads)
        return self.adjustment(self.likelihood, schema.symmetry, cells.coords, latent, spreads)

    def _evaluate(
        self, cells: Cells, rng: np.random.Generator | None = None, along: int | None = None
    ) -> tuple[Floats, Posterior, Floats]:
        """The sum of all the terms; the posterior with the cells' unseen labels; and its mean alone."""
        posterior, coords = (
            self.posterior.extended(self.schema, cells, rng),
            cells.appended(self.schema.shape),
        )
        if along is None or len(posterior.symmetry.swaps) > 1:
            means = posterior.means(coords)
        else:
            means = posterior.fibres(coords[:: posterior.shape[along]], along).ravel().astype(float)
        noise = posterior.noise_at(coords)

        def added(rows: slice) -> Floats:
            some = replace(cells, coords=cells.coords[rows])
            return np.einsum(
                "f,fn->n", self.amounts, np.vstack([term.features(some, noise[rows]) for term in self.terms])
            )

        return (
            means + noise * (self.shift + (in_chunks(added, len(noise)) if self.terms else 0.0)),
            posterior,
            means,
        )
