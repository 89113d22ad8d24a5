"""`Completer`'s fit, from a dataset to a model and its held-out trials."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfill.arrays import Floats
from tenfill.bayes.chain import Chain, Target
from tenfill.bayes.correction import Surroundings, choose_amounts, scored, summarise, tamed
from tenfill.bayes.knobs import K
from tenfill.bayes.model import BayesModel
from tenfill.bayes.posterior import WIDTH_STEP, Posterior
from tenfill.bayes.priors import Line
from tenfill.bayes.schedule import HEAVY_TAILS, Leg, Runner, Tuner, sample_posterior
from tenfill.cp.factors import Factors, table_rows
from tenfill.cp.residuals import subtract
from tenfill.cp.start import graph_start
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.holdout import Holdout
from tenfill.data.labels import Cells, Schema
from tenfill.data.layout import Layout
from tenfill.data.observations import Observations
from tenfill.data.symmetry import with_images
from tenfill.quality.baselines import fit_additive
from tenfill.quality.report import Outlier, Trial
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages

_FEW_ROWS = 10_000
_OUTLIER_SCORE = 10.0
_MAX_OUTLIERS = 1000


@dataclass(frozen=True)
class BayesFit:
    """A model, and what its report is made from."""

    model: BayesModel
    trials: list[Trial]
    converged: bool
    outliers: list[Outlier]


@dataclass(frozen=True)
class _Units:
    """Values are fitted as (value - centre) / scale, and weights as weight / unit_weight.

    The centre and the scale are those of the values clipped to `limit` scales, so that no gross
    outlier sets them.
    """

    centre: float
    scale: float
    limit: float
    unit_weight: float

    @staticmethod
    def of(data: Dataset) -> "_Units":
        sample, moments = data.sample(100_000), data.moments
        low, high = np.quantile(sample.values, [0.01, 0.99], method="nearest")
        if low < high:
            low, high = low - 3 * (high - low), high + 3 * (high - low)
            moments = LocalDataset(replace(sample, values=np.clip(sample.values, low, high))).moments
        limit = max(high - moments.mean, moments.mean - low) / moments.deviation if low < high else np.inf
        return _Units(moments.mean, moments.deviation, float(limit), data.moments.mass / data.size)


def standardised(part: Observations, centre: float, scale: float, unit_weight: float) -> Observations:
    """Observations in the units in which the posterior is fitted."""
    part = part.rescaled(centre, scale or 1.0)
    weights = None if part.weights is None else part.weights / unit_weight
    return replace(part, values=np.clip(part.values, -1e9, 1e9), weights=weights)  # Squares must fit float32.


def fit_bayes(data: Dataset, holdout: Holdout, seed: int, budget: float, stages: Stages) -> BayesFit:
    """Fit within about `budget` seconds, which may be infinite."""
    began, schema, units = time.monotonic(), holdout.schema, _Units.of(data)
    scaling = units.centre, units.scale, units.unit_weight
    lines = tuple(map(Line.of, schema.positions))

    def target(rows: Dataset) -> Target:
        images = rows if len(schema.symmetry.swaps) == 1 else rows.transform(with_images, schema.symmetry)
        return Target(Layout.of(images), lines, schema.symmetry)

    advance("Sorting", 0.0)
    splits = list(holdout.splits(data, K["folds"] if data.size <= _FEW_ROWS else 1))
    trains = [train.transform(standardised, *scaling) for train, _ in splits or [(data, None)]]
    held = [standardised(rows, *scaling) for _, rows in splits]
    runner = Runner([target(train) for train in trains], stages, began + 0.5 * budget)
    count = len(trains) * _chains_per_fold(data.size)
    chains = stages.run(Leg, partial(_begin, runner.targets[0], count, units.limit, seed)).chains
    trials, amounts, converged = [], np.zeros(0), True
    if not splits:
        chains = [replace(chain, tails=K["tails"]) for chain in chains]
    else:
        leg, converged = Tuner(runner, held).tune(chains)
        chains, posteriors = leg.chains, runner.posteriors(leg)
        del runner, leg
        amounts, estimates, spreads = _try_out(posteriors, trains, held, holdout)
        del posteriors
        trials = [
            Trial(train, rows, units.centre + units.scale * estimate, units.scale * spread)
            for (train, rows), estimate, spread in zip(splits, estimates, spreads, strict=True)
        ]
    del trains

    everything = data.transform(standardised, *scaling)
    runner = Runner([target(everything)], stages, began + 0.85 * budget)
    posterior = sample_posterior(runner, chains, 6 if splits else 50)
    del runner
    scores = everything.transform(scored, posterior)
    residuals = summarise(scores, posterior, len(amounts) > len(data.shape))
    mass = everything.sum(label_mass, schema)
    model = BayesModel(*scaling, chains[0].tails, posterior, residuals, amounts, mass)
    return BayesFit(model, trials, converged, _outliers(scores, model, schema))


def _chains_per_fold(rows: int) -> int:
    """Chains settle in different optima, so their average beats any one, unless rows abound."""
    return K["chains"] if rows <= _FEW_ROWS else K["mid"] if rows <= 50_000 else 2 if rows <= 1_000_000 else 1


def label_mass(part: Observations, schema: Schema) -> Floats:
    """The weight of the observations of each table row, images included."""
    rows = table_rows(schema.symmetry.images(part.coords), part.shape).ravel()
    weights = None if part.weights is None else np.resize(part.weights, len(rows))
    return np.bincount(rows, weights, sum(part.shape)).astype(np.float32)


def _clipped(part: Observations, limit: float) -> Observations:
    return replace(part, values=np.clip(part.values, -limit, limit))


def _begin(target: Target, count: int, limit: float, seed: int) -> Leg:
    """Chains from additive effects and from the graph start on what those leave."""
    layout, n_modes = target.layout, len(target.lines)
    additive = fit_additive(layout.data.transform(_clipped, limit))
    start = Factors.zeros(layout.shape, n_modes, np.float32)
    for mode, effects in enumerate(np.split(additive.effects, additive.offsets[1:])):
        start[mode][:] = 1
        start[mode][:, mode] = effects + additive.mean / n_modes
    found = graph_start(subtract(layout, start, limit), WIDTH_STEP - n_modes, np.random.default_rng(seed))
    start, sample = start.beside(found), layout.data.sample(50_000)
    variance = float(2.2 * np.median((sample.values - start.values(sample.coords)) ** 2))
    return Leg(
        [
            Chain.begin(start, WIDTH_STEP, variance, HEAVY_TAILS, (seed << 8) + index)
            for index in range(count)
        ],
        [],
    )


def _try_out(
    posteriors: Sequence[Posterior], trains: Sequence[Dataset], held: Sequence[Observations], holdout: Holdout
) -> tuple[Floats, list[Floats], list[Floats]]:
    """The correction's amounts, and each chain's corrected estimates and spreads on the rows that it has not seen."""
    schema = holdout.schema
    estimates, noises, spreads, features = [], [], [], []
    for posterior, train, rows in zip(posteriors, trains, held, strict=True):
        residuals = summarise(train.transform(scored, posterior), posterior, fibres=True)
        means, noise = posterior.means(rows.coords), posterior.noise_at(rows.coords)
        estimates.append(means + residuals.skew * noise)
        noises.append(noise)
        spreads.append(np.hypot(posterior.doubts(rows.coords, means), noise))
        features.append(Surroundings(residuals, schema).features(Cells.known(rows.coords), noise))
    rows, noise, spread = Observations.join(held), np.concatenate(noises), np.concatenate(spreads)
    # Rows count by their whole spread, or those of barely seen labels would decide.
    scores = tamed((rows.values - np.concatenate(estimates)) / spread)
    amounts, added = choose_amounts(
        np.hstack(features) * (noise / spread), scores, len(rows.shape), holdout.draws(rows.coords)
    )
    additions = np.split(added * spread, np.cumsum(list(map(len, held)))[:-1])
    return (
        amounts,
        [estimate + addition for estimate, addition in zip(estimates, additions, strict=True)],
        spreads,
    )


def _farthest(part: Observations) -> Observations:
    far = np.flatnonzero(np.abs(part.values) > _OUTLIER_SCORE)
    return part.take(far[np.argsort(-np.abs(part.values[far]), kind="stable")[:_MAX_OUTLIERS]])


def _outliers(scores: Dataset, model: BayesModel, schema: Schema) -> list[Outlier]:
    far = _farthest(scores.gather(_farthest))
    expected = model.centre + model.scale * model.posterior.means(far.coords)
    values = expected + model.scale * model.posterior.noise_at(far.coords) * far.values
    return [
        Outlier(schema.labels_of(cell), float(f"{value:.12g}"), float(mean), float(score))
        for cell, value, mean, score in zip(far.coords, values, expected, far.values, strict=True)
    ]
