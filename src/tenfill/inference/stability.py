"""Whether the components of a CP model come back in other fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from tenfill.arrays import Floats
from tenfill.data.dataset import row_draws
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry


def reweighted(part: Observations, first: int, seed: int) -> Observations:
    """A Bayesian bootstrap: like other measurements of the same cells, and with no cell lost."""
    return replace(part, weights=part.mass * (1e-6 - np.log1p(-row_draws(part.coords, seed, first))))


def congruences(factors: Sequence[Floats], others: Sequence[Floats], symmetry: Symmetry) -> Floats:
    """For each component, the cosine between its tensor and that of its match among as many `others`.

    Columns are of unit length or zero. Each of the others is matched once, in its likest image.
    """
    images = [
        [own.T @ others[mode] for own, mode in zip(factors, swap, strict=True)] for swap in symmetry.swaps
    ]
    cosines = np.prod(images, axis=1).max(axis=0).clip(0, 1)
    return cosines[scipy.optimize.linear_sum_assignment(cosines**4, maximize=True)]
