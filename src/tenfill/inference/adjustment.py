"""From a latent law to a mean: its dispersion, its gain, and a baseline to fall back on."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations, count_ranges
from tenfill.inference.scores import credible_total, scores_of, standard_ranges, surprises, tail_sums
from tenfill.model.model import Adjustment, Model, share
from tenfill.model.units import fences
from tenfill.table.schema import Cells

_PIVOTS = np.append(np.geomspace(8, 1 / 4, 11), 0)  # In median spreads.
_DISPERSION_PRIOR = 0.3  # The deviation of the dispersion's logarithm, beforehand.


def dispersion(rows: Observations, location: Floats, spread: Floats) -> float:
    """The multiple of the spreads under which latent held-out rows are likeliest, a few wild ones aside."""
    some = slice(None, None, len(rows) // 20_000 + 1)
    rows, location, spread = rows.take(some), location[some], spread[some]
    ranged, ranges = standard_ranges(rows, location, spread)
    exact = scores_of(replace(rows, ranges=None), location, spread)[~ranged]

    def loss(log: float) -> float:
        densities = np.logaddexp(-0.5 * (exact / np.exp(log)) ** 2 - log, -6.0)
        return float(
            surprises(ranges / np.exp(log)).sum() - densities.sum() + 0.5 * (log / _DISPERSION_PRIOR) ** 2
        )

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-1, 1.5), options={"xatol": 0.005}).x))


def with_gains(model: Model, data: Dataset) -> Model:
    """The model with the gains under which its means add up to the training values.

    The noise of a latent value is seldom normal, nor are the sizes of labels.
    """
    likelihood, posterior = model.likelihood, model.posterior
    if likelihood.is_linear or likelihood.ceiling < np.inf:
        return model
    rows = data.sample(50_000)
    # Single draws leave residuals as large as the noise, where the posterior mean leaves smaller ones.
    draws = posterior.draws(rows.coords)[np.arange(len(rows)) % len(posterior.blocks), np.arange(len(rows))]
    noise = posterior.noise_at(rows.coords)
    location, spread, _ = model.units.restore(rows.coords, rows.shape, draws + model.shift * noise, noise)
    means = likelihood.mean(location, spread)
    # Each row counts against the usual value of its labels' size, so that the largest do not decide.
    usual = likelihood.mean(*model.units.restore(rows.coords, rows.shape, 0 * noise, 1 + 0 * noise)[:2])
    weights = rows.mass / np.maximum(means + usual, 1e-9 * np.mean(rows.values))
    sums = tail_sums(weights * (rows.values - means), scores_of(likelihood.encode(rows), location, spread))
    is_total_known = not count_ranges(rows)
    gain = max(1 + is_total_known * credible_total(sums) / max(weights @ means, 1e-9), 0.5)

    some, gains = slice(None, None, len(rows) // 5000 + 1), np.ones(len(rows.shape))
    plain = replace(model, terms=(), amounts=np.zeros(0))
    for mode, known in enumerate(model.schema.positions):
        if known is None:
            coords = rows.coords[some].copy()
            coords[:, mode] = -1
            unseen = tuple(
                np.full(int(other in model.schema.symmetry.orbit(mode)), np.nan)
                for other in range(len(gains))
            )
            gains[mode] = means[some].mean() / (plain.mean(Cells(coords, unseen, unseen)).mean() or np.inf)
    return replace(model, adjustment=Adjustment(gain=gain, unseen_gains=gains))


def fallback(
    held: Observations, means: Floats, widths: Floats, spreads: Floats, baselines: Mapping[str, Floats]
) -> tuple[str, float] | None:
    """The baseline to lean on and the pivot, if its estimates would lower the held-out error of the `means`.

    They have to save more than chance would, unless the baseline by itself is the better of the two. Nor may
    the largest labels decide alone: errors must not grow by much against the `widths` of their intervals.
    """
    # A far value counts only as far as some estimate goes towards it, or a typo would decide.
    reach = np.broadcast_arrays(*fences(held.values), np.nan_to_num(means), *baselines.values())
    held = replace(held, values=np.clip(held.values, np.min(reach, axis=0), np.max(reach, axis=0)))
    size, best, choice = np.abs(held.values).max() or 1.0, 0.0, None
    errors = np.nan_to_num(held.errors(means) / size, nan=1e9).clip(-1e9, 1e9)

    def relative(errors: Floats) -> float:
        return float(np.log1p(np.abs(errors) / np.maximum(widths / size, 1e-300)).mean())

    pivots, most = _PIVOTS * np.median(spreads), 1.2 * relative(errors)
    for name, estimates in baselines.items():
        own = held.errors(estimates) / size
        is_better = held.mass @ own**2 < held.mass @ errors**2
        for pivot in pivots:
            blended = errors + share(spreads, pivot) * (own - errors)
            saved = held.mass * (errors**2 - blended**2)
            chance = 0.0 if is_better else 2 * np.sqrt(len(saved)) * saved.std()
            if saved.sum() > max(best, chance) and relative(blended) < most:
                best, choice = saved.sum(), (name, float(pivot))
    return choice
