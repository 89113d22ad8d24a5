"""From a latent law to a mean that can be believed: its dispersion, its gain, and a baseline to fall back on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.inference.scores import credible_total, scores_of, standard_ranges, surprises, tail_sums
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.posterior import Posterior
from tenfill.model.units import Units

_DISPERSIONS = np.geomspace(0.4, 4.0, 21)
_DISPERSION_PRIOR = 0.3  # The deviation of its logarithm, beforehand.


def dispersion(rows: Observations, location: Floats, spread: Floats) -> float:
    """The multiple of the spreads under which latent held-out rows are likeliest, a few wild ones aside."""
    some = slice(None, None, len(rows) // 20_000 + 1)
    rows, location, spread = rows.take(some), location[some], spread[some]
    ranged, ranges = standard_ranges(rows, location, spread)
    exact = scores_of(replace(rows, ranges=None), location, spread)[~ranged]
    losses = [
        surprises(ranges / factor).sum()
        - np.logaddexp(-0.5 * (exact / factor) ** 2 - np.log(factor), -6.0).sum()
        + 0.5 * (np.log(factor) / _DISPERSION_PRIOR) ** 2
        for factor in _DISPERSIONS
    ]
    return float(_DISPERSIONS[np.argmin(losses)])


def gain(data: Dataset, likelihood: Likelihood, units: Units, posterior: Posterior, shift: float) -> float:
    """The ratio of the training values to their means, which is not one where the noise is not normal.

    The means are those under single draws, whose residuals are as large as the noise. Each row counts by its
    own scale, so that the largest labels do not decide.
    """
    if likelihood.is_linear or likelihood.ceiling < np.inf:
        return 1.0
    rows = data.sample(50_000)
    draws = posterior.draws(rows.coords)[np.arange(len(rows)) % len(posterior.blocks), np.arange(len(rows))]
    noise = posterior.noise_at(rows.coords)
    location, spread = units.restore(rows.coords, rows.shape, draws + shift * noise, noise)
    means = likelihood.mean(location, spread)
    scale = likelihood.observe(location + spread) - likelihood.observe(location - spread) + likelihood.step
    weights = rows.mass / np.maximum(scale + means, 1e-300 + 0.1 * np.median(scale) * (scale == 0))
    sums = tail_sums(weights * (rows.values - means), scores_of(likelihood.encode(rows), location, spread))
    return max(1 + credible_total(sums) / max(weights @ means, 1e-300), 0.5)


def fallback(held: Observations, means: Floats, baselines: Sequence[Floats]) -> tuple[int, float]:
    """Which of the baselines' estimates to lean on, and by what share, if that lowers the held-out error."""
    size = np.abs(held.values).max() or 1.0
    errors, best = np.nan_to_num((held.values - means) / size, nan=1e9).clip(-1e9, 1e9), (0.0, 0, 0.0)
    for index, estimates in enumerate(baselines):
        towards = errors - (held.values - estimates) / size
        share = float(
            np.clip((held.mass * towards) @ errors / max((held.mass * towards) @ towards, 1e-300), 0, 1)
        )
        saved = held.mass * (errors**2 - (errors - share * towards) ** 2)
        # It has to save more than chance would, unless the baseline by itself is the better of the two.
        if share > 0.5 or saved.sum() > 2 * np.sqrt(len(saved)) * saved.std():
            best = max(best, (saved.sum(), index, share))
    return best[1:]
