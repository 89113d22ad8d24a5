"""The fitted model behind `Completer`, put together from its parts."""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.posterior import Posterior
from tenfill.model.terms.base import Term
from tenfill.model.units import Units
from tenfill.runtime.threads import in_chunks
from tenfill.table.schema import Cells, Schema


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
    mass: Floats

    def __post_init__(self) -> None:
        if self.posterior.shape != self.schema.shape or self.mass.shape != (sum(self.schema.shape),):
            raise InputError("The model does not match the labels.")

    def standardise(self, part: Observations) -> Observations:
        """Observations as the posterior sees them."""
        return self.units.standardise(self.likelihood.encode(part))

    def location(self, cells: Cells, along: int | None = None) -> Floats:
        """The latent mean of each cell. It is quicker if they are whole fibres, in order, `along` a mode."""
        return self._evaluate(cells, along=along)[0]

    def distribution(self, cells: Cells) -> tuple[Floats, Floats]:
        """The latent mean, and the deviation of a new observation from it as the model sees it."""
        location, posterior, means = self._evaluate(cells)
        return location, self.units.scale * posterior.spreads(cells.appended(self.schema.shape), means)

    def joint_scores(
        self, cells: Cells, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """The `distribution`, and standard normal scores, (count, n), correlated as the posterior is.

        Each draw mixes the stored ones with normal weights, so there can be any number of them.
        """
        (location, posterior, means), coords = self._evaluate(cells, rng), cells.appended(self.schema.shape)
        deviations, noise = (
            (posterior.draws(coords) - means) / np.sqrt(len(posterior.blocks)),
            posterior.noise_at(coords),
        )
        spread = np.sqrt(np.sum(deviations**2, axis=0) + noise**2)
        shared = rng.standard_normal((count, len(deviations))) @ deviations
        return (
            location,
            self.units.scale * spread,
            (shared + noise * rng.standard_normal(shared.shape)) / spread,
        )

    def _evaluate(
        self, cells: Cells, rng: np.random.Generator | None = None, along: int | None = None
    ) -> tuple[Floats, Posterior, Floats]:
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

        correction = self.shift + (in_chunks(added, len(noise)) if self.terms else 0.0)
        return self.units.restore(means + noise * correction), posterior, means
