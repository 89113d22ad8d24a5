"""The fitted model behind `Completer`: a posterior and its correction, in the data's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import table_rows
from tenfill.bayes.correction import Residuals, Surroundings, feature_count
from tenfill.bayes.posterior import Posterior
from tenfill.bayes.units import Units
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.table.schema import Cells, Schema


@dataclass(frozen=True)
class BayesModel:
    """In its `units`, a value is the posterior mean plus `noise * (skew + amounts @ features)`.

    The noise had these `tails`, and `mass` is the weight that each table row has seen.
    """

    units: Units
    tails: float
    posterior: Posterior
    residuals: Residuals
    amounts: Floats
    mass: Floats

    def __post_init__(self) -> None:
        if not self.residuals.labels.shape == self.mass.shape == self.posterior.variances.shape:
            raise InputError("The correction does not match the posterior.")
        if self.amounts.ndim != 1:
            raise InputError("The correction needs one amount for each feature.")
        table_rows(self.residuals.coords, self.posterior.shape)


def label_mass(part: Observations, symmetry: Symmetry) -> Floats:
    """The weight of the observations of each table row, images included."""
    rows = table_rows(symmetry.images(part.coords), part.shape).ravel()
    weights = None if part.weights is None else np.resize(part.weights, len(rows))
    return np.bincount(rows, weights, sum(part.shape)).astype(np.float32)


class Predictor:
    """A model with the look-up tables that it needs, which are quicker to build than to store."""

    def __init__(self, model: BayesModel, schema: Schema) -> None:
        counts = (0, len(schema.modes), feature_count(schema) if len(model.residuals.scores) else 0)
        if model.posterior.shape != schema.shape or len(model.amounts) not in counts:
            raise InputError("The model does not match the labels.")
        self.model, self.schema = model, schema

    @cached_property
    def surroundings(self) -> Surroundings:
        """The residuals, indexed on first use."""
        return Surroundings(self.model.residuals, self.schema)

    def correction(self, cells: Cells, noise: Floats) -> Floats:
        """What is added to the posterior mean at cells with this noise, in standardised units."""
        amounts, surroundings = self.model.amounts, self.surroundings

        def added(rows: slice) -> Floats:
            features = surroundings.features(replace(cells, coords=cells.coords[rows]), noise[rows])
            return np.einsum("f,fn->n", amounts, features[: len(amounts)])

        parts = parallel_map(added, chunks(len(noise), 1 << 15)) if len(amounts) else []
        return noise * (self.model.residuals.skew + (np.concatenate(parts) if parts else 0.0))

    def estimate(self, cells: Cells, along: int | None = None) -> Floats:
        """The mean at each cell. It is quicker if they are whole fibres, in order, `along` a mode."""
        return self._evaluate(cells, along=along)[0]

    def estimate_with_spread(self, cells: Cells) -> tuple[Floats, Floats]:
        """The mean, and the standard deviation of a new observation as the model sees it."""
        estimates, posterior, means, noise = self._evaluate(cells)
        doubts = posterior.doubts(cells.appended(self.schema.shape), means)
        return estimates, self.model.units.scale * np.hypot(doubts, noise)

    def joint_scores(
        self, cells: Cells, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Means, spreads, and standard normal scores, (count, n), correlated as the posterior is.

        Each draw mixes the stored ones with normal weights, so there can be any number of them.
        """
        estimates, posterior, means, noise = self._evaluate(cells, rng)
        deviations = (posterior.draws(cells.appended(self.schema.shape)) - means) / np.sqrt(
            len(posterior.blocks)
        )
        spread = np.sqrt(np.sum(deviations**2, axis=0) + noise**2)
        shared = rng.standard_normal((count, len(deviations))) @ deviations
        return (
            estimates,
            self.model.units.scale * spread,
            (shared + noise * rng.standard_normal(shared.shape)) / spread,
        )

    def _evaluate(
        self, cells: Cells, rng: np.random.Generator | None = None, along: int | None = None
    ) -> tuple[Floats, Posterior, Floats, Floats]:
        posterior, coords = (
            self.model.posterior.extended(self.schema, cells, rng),
            cells.appended(self.schema.shape),
        )
        if along is None or len(posterior.symmetry.swaps) > 1:
            means = posterior.means(coords)
        else:
            means = posterior.fibres(coords[:: posterior.shape[along]], along).ravel().astype(float)
        noise = posterior.noise_at(coords)
        return (
            self.model.units.restore(means + self.correction(cells, noise)),
            posterior,
            means,
            noise,
        )
