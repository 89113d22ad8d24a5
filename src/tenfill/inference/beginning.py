"""Rows as the chains see them, and the chains at their start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.backends.residuals import subtract
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import with_images
from tenfill.inference.features import SideInformation
from tenfill.inference.gibbs import Chain, Target
from tenfill.inference.schedule import WIDTHS
from tenfill.inference.start import graph_start
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.noise import Noise
from tenfill.model.priors import plain_prior
from tenfill.model.priors.featured import Featured
from tenfill.model.units import Units, fences
from tenfill.validation.baselines import fit_additive


@dataclass(frozen=True)
class Encoded:
    """Training rows as the chains see them: standardised in these `units`, on a likelihood's latent scale."""

    units: Units
    data: Dataset

    @staticmethod
    def of(data: Dataset, likelihood: Likelihood, units: Units) -> "Encoded":
        """The rows of `data`, in these units."""
        return Encoded(units, data.transform(_standardised, likelihood, units))

    def target(self, side: SideInformation) -> Target:
        """The rows, sorted for the row solver."""
        symmetry = side.schema.symmetry
        images = self.data if len(symmetry.swaps) == 1 else self.data.transform(with_images, symmetry)
        return Target(Layout.of(images), side.covariates, symmetry)


def units_of(
    data: Dataset, likelihood: Likelihood, side: SideInformation, like: Units | None = None
) -> Units:
    """The units `like`, unless those know sizes of labels: some would come from held-out rows."""
    if like is None or like.labels.size:
        return side.sized(Units.of(data, side.schema, likelihood), data)
    return like


def _standardised(part: Observations, likelihood: Likelihood, units: Units) -> Observations:
    return units.standardise(likelihood.encode(part))


def begin(targets: Sequence[Target], count: int, likelihood: Likelihood, seed: int) -> list[Chain]:
    """Chains from additive effects and from the graph start on what those leave."""
    layout, covariates = targets[0].layout, targets[0].covariates
    sample, n_modes = layout.data.sample(50_000), len(covariates)
    limit = float(np.abs(fences(sample.values)).max())
    additive = fit_additive(layout.data.transform(_clipped, limit))
    start = Factors.zeros(layout.shape, n_modes, np.float32)
    for mode, effects in enumerate(np.split(additive.effects, additive.offsets[1:])):
        start[mode][:] = 1
        start[mode][:, mode] = effects + additive.mean / n_modes
    found = graph_start(
        subtract(layout, start, limit), list(WIDTHS)[1] - n_modes, np.random.default_rng(seed)
    )
    start = start.beside(found)
    # The median passes over outliers, but says nothing where most values are tied.
    tied = np.unique(sample.values, return_counts=True)[1].max() / len(sample)
    variance = max(2.2 * np.median((sample.values - start.values(sample.coords)) ** 2), tied**2, 1e-4)
    if sample.ranges is not None:  # Each range stands at its mean, and so hides some of the variance.
        variance = max(1 - np.var(start.values(sample.coords)), 0.1)
    noise = Noise.even(float(1 / variance), sum(layout.shape))
    priors = [Featured.of(known) or plain_prior(known) for known in covariates]
    width = next(width for width in WIDTHS if width >= start.rank)
    return [
        Chain(start, priors, noise, likelihood, (seed << 8) + index).widened(width) for index in range(count)
    ]


def _clipped(part: Observations, limit: float) -> Observations:
    return replace(part, values=np.clip(part.values, -limit, limit))
