"""`Completer`'s fit, from a dataset to a model and its held-out trials."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfill.arrays import Floats
from tenfill.bayes.chain import Chain, Target
from tenfill.bayes.correction import Surroundings, choose_amounts, scored, summarise, tamed
from tenfill.bayes.model import BayesModel, label_mass
from tenfill.bayes.posterior import WIDTH_STEP, Posterior
from tenfill.bayes.priors import Line
from tenfill.bayes.schedule import HEAVY_TAILS, LIGHT_TAILS, Leg, Runner, Tuned, Tuner, sample_posterior
from tenfill.bayes.units import Units
from tenfill.cp.factors import Factors
from tenfill.cp.residuals import subtract
from tenfill.cp.start import graph_start
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset
from tenfill.data.holdout import Holdout
from tenfill.data.labels import Cells, Schema
from tenfill.data.layout import Layout
from tenfill.data.observations import Observations
from tenfill.data.symmetry import with_images
from tenfill.quality.baselines import fit_additive
from tenfill.quality.report import Outlier, Trial
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages

_FEW_ROWS, _MANY_ROWS = 10_000, 1_000_000
_OUTLIER_SCORE = 10.0
_MAX_OUTLIERS = 1000
_WITHOUT_FIBRES = (
    "Estimates are not corrected by the residuals in their own fibres: that needs every row in one process, "
    f"and at most {MAX_GATHERED_ROWS:,} are taken from a cluster. The held-out error is that of this model."
)


@dataclass(frozen=True)
class BayesFit:
    """A model, and what its report is made from."""

    model: BayesModel
    trials: list[Trial]
    converged: bool
    outliers: list[Outlier]
    warnings: list[str]


def fit_bayes(data: Dataset, holdout: Holdout, seed: int, budget: float, stages: Stages) -> BayesFit:
    """Fit within about `budget` seconds, which may be infinite."""
    began, schema, units = time.monotonic(), holdout.schema, Units.of(data)
    lines = tuple(map(Line.of, schema.positions))

    def target(rows: Dataset) -> Target:
        images = rows if len(schema.symmetry.swaps) == 1 else rows.transform(with_images, schema.symmetry)
        return Target(Layout.of(images), lines, schema.symmetry)

    advance("Sorting", 0.0)
    splits = list(holdout.splits(data, 2 if data.size <= _FEW_ROWS else 1))
    trains = [train.transform(units.standardise) for train, _ in splits or [(data, None)]]
    held = [units.standardise(rows) for _, rows in splits]
    runner = Runner([target(train) for train in trains], stages, began + 0.5 * budget)
    # Chains settle in different optima, so their average beats any one, unless rows abound.
    count = len(trains) * (2 if data.size <= _MANY_ROWS else 1)
    chains = stages.run(Leg, partial(_begin, runner.targets[0], count, units, seed)).chains
    trials, amounts, converged = [], np.zeros(0), True
    if not splits:
        chains = [replace(chain, tails=min(chain.tails, LIGHT_TAILS)) for chain in chains]
    else:
        leg = stages.run(Tuned, partial(Tuner(runner, held).tune, chains))
        converged = leg.converged
        chains, posteriors = leg.chains, runner.posteriors(leg)
        del runner, leg
        amounts, estimates, spreads = _try_out(posteriors, trains, held, holdout, data.is_gatherable)
        del posteriors
        trials = [
            Trial(train, rows, units.restore(estimate), units.scale * spread)
            for (train, rows), estimate, spread in zip(splits, estimates, spreads, strict=True)
        ]
    del trains

    everything = data.transform(units.standardise)
    runner = Runner([target(everything)], stages, began + 0.85 * budget)
    posterior = sample_posterior(runner, chains, 6 if splits else 50, 64 if data.size <= _MANY_ROWS else 40)
    del runner
    scores = everything.transform(scored, posterior)
    residuals = summarise(scores, posterior, len(amounts) > len(data.shape))
    mass = everything.sum(label_mass, schema.symmetry)
    model = BayesModel(units, chains[0].tails, posterior, residuals, amounts, mass)
    warnings = [] if data.is_gatherable else [_WITHOUT_FIBRES]
    return BayesFit(model, trials, converged, _outliers(scores, model, schema), warnings)


def _clipped(part: Observations, limit: float) -> Observations:
    return replace(part, values=np.clip(part.values, -limit, limit))


def _begin(target: Target, count: int, units: Units, seed: int) -> Leg:
    """Chains from additive effects and from the graph start on what those leave."""
    layout, n_modes = target.layout, len(target.lines)
    additive = fit_additive(layout.data.transform(_clipped, units.limit))
    start = Factors.zeros(layout.shape, n_modes, np.float32)
    for mode, effects in enumerate(np.split(additive.effects, additive.offsets[1:])):
        start[mode][:] = 1
        start[mode][:, mode] = effects + additive.mean / n_modes
    found = graph_start(
        subtract(layout, start, units.limit), WIDTH_STEP - n_modes, np.random.default_rng(seed)
    )
    start, sample = start.beside(found), layout.data.sample(50_000)
    tails = 0.0 if units.tied else HEAVY_TAILS
    variance = (
        1.0 if units.tied else float(2.2 * np.median((sample.values - start.values(sample.coords)) ** 2))
    )
    return Leg(
        [Chain.begin(start, WIDTH_STEP, variance, tails, (seed << 8) + index) for index in range(count)],
        [],
    )


def _try_out(
    posteriors: Sequence[Posterior],
    trains: Sequence[Dataset],
    held: Sequence[Observations],
    holdout: Holdout,
    fibres: bool,
) -> tuple[Floats, list[Floats], list[Floats]]:
    """The correction's amounts, and each chain's corrected estimates and spreads on the rows that it has not seen."""
    schema = holdout.schema
    estimates, noises, spreads, features = [], [], [], []
    for posterior, train, rows in zip(posteriors, trains, held, strict=True):
        residuals = summarise(train.transform(scored, posterior), posterior, fibres)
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
    expected = model.units.restore(model.posterior.means(far.coords))
    values = expected + model.units.scale * model.posterior.noise_at(far.coords) * far.values
    return [
        Outlier(schema.labels_of(cell), float(f"{value:.12g}"), float(mean), float(score))
        for cell, value, mean, score in zip(far.coords, values, expected, far.values, strict=True)
    ]
