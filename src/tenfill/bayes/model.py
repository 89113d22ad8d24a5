"""The fitted model behind `Completer`: a posterior and its correction, in the data's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfill.arrays import Floats
from tenfill.bayes.correction import Residuals, Surroundings, feature_count
from tenfill.bayes.posterior import Posterior
from tenfill.cp.factors import table_rows
from tenfill.data.labels import Cells, Schema
from tenfill.errors import InputError
from tenfill.runtime.threads import chunks, parallel_map


@dataclass(frozen=True)
class BayesModel:
    """A value is `centre + scale * (posterior mean + noise * (skew + amounts @ features))`.

    The posterior was fitted with weights divided by `unit_weight`, and noise of these `tails`.
    `mass` is the weight that each table row has seen.
    """

    centre: float
    scale: float
    unit_weight: float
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


class Predictor:
    """A model with the look-up tables that it needs, which are quicker to build than to store."""

    def __init__(self, model: BayesModel, schema: Schema) -> None:
        self.model, self.schema = model, schema

    @cached_property
    def surroundings(self) -> Surroundings:
        """The residuals, indexed on first use."""
        return Surroundings(self.model.residuals, self.schema)

    def check(self) -> None:
        """Refuse a model that belongs to other labels."""
        model, modes = self.model, len(self.schema.modes)
        counts = (0, modes, feature_count(self.schema) if len(model.residuals.scores) else 0)
        if model.posterior.shape != self.schema.shape or len(model.amounts) not in counts:
            raise InputError("The model does not match the labels.")

    def correction(self, cells: Cells, noise: Floats) -> Floats:
        """What is added to the posterior mean at cells with this noise, in standardised units."""
        amounts, surroundings = self.model.amounts, self.surroundings

        def added(rows: slice) -> Floats:
            features = surroundings.features(replace(cells, coords=cells.coords[rows]), noise[rows])
            return np.einsum("f,fn->n", amounts, features[: len(amounts)])

        parts = parallel_map(added, chunks(len(noise), 1 << 15)) if len(amounts) else []
        return noise * (self.model.residuals.skew + (np.concatenate(parts) if parts else 0.0))

    def estimate(self, cells: Cells) -> Floats:
        """The mean at each cell."""
        return self._evaluate(cells)[0]

    def estimate_with_spread(self, cells: Cells) -> tuple[Floats, Floats]:
        """The mean, and the standard deviation of a new observation as the model sees it."""
        estimates, posterior, means, noise = self._evaluate(cells)
        doubts = posterior.doubts(cells.appended(self.schema.shape), means)
        return estimates, self.model.scale * np.hypot(doubts, noise)

    def joint_scores(
        self, cells: Cells, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Means, spreads, and `count` draws of standard normal scores, (count, n), correlated as the posterior is.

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
            self.model.scale * spread,
            (shared + noise * rng.standard_normal(shared.shape)) / spread,
        )

    def _evaluate(
        self, cells: Cells, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Posterior, Floats, Floats]:
        posterior, coords = (
            self.model.posterior.extended(self.schema, cells, rng),
            cells.appended(self.schema.shape),
        )
        means, noise = posterior.means(coords), posterior.noise_at(coords)
        return (
            self.model.centre + self.model.scale * (means + self.correction(cells, noise)),
            posterior,
            means,
            noise,
        )
