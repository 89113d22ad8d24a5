"""`Completer`'s fit, from a dataset to a model and its held-out trials."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.backends.residuals import subtract
from tenfill.bayes.chain import Chain, Target
from tenfill.bayes.correction import scores_of, summarise
from tenfill.bayes.model import BayesModel, label_mass
from tenfill.bayes.outliers import find_outliers
from tenfill.bayes.posterior import WIDTH_STEP
from tenfill.bayes.priors import Line
from tenfill.bayes.schedule import HEAVY_TAILS, LIGHT_TAILS, Leg, Runner, Tuned, Tuner, sample_posterior
from tenfill.bayes.trial import NOT_TRIED, try_out
from tenfill.bayes.units import Units
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import with_images
from tenfill.inference.start import graph_start
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.validation.baselines import fit_additive
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Outlier, Trial

_FEW_ROWS, _MANY_ROWS = 10_000, 1_000_000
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
    # Few rows need more folds, for intervals that rest on enough errors.
    splits = list(
        holdout.splits(data, 4 if data.size <= _FEW_ROWS / 4 else 2 if data.size <= _FEW_ROWS else 1)
    )
    trains = [train.transform(units.standardise) for train in [train for train, _ in splits] or [data]]
    held = [units.standardise(rows) for _, rows in splits]
    runner = Runner([target(train) for train in trains], stages, began + 0.5 * budget)
    # Chains settle in different optima, so their average beats any one, unless rows abound.
    ample = data.size > min(_MANY_ROWS, max(_MANY_ROWS / 5, 500 * sum(data.shape)))
    count = len(trains) * (1 if ample else 2)
    chains = stages.run(Leg, partial(_begin, runner.targets[0], count, units, seed)).chains
    tried, converged = NOT_TRIED, True
    if splits:
        tuned = stages.run(Tuned, partial(Tuner(runner, held).tune, chains))
        chains, converged = tuned.chains, tuned.converged
        posteriors = runner.posteriors(tuned)
        del runner, tuned  # Their layouts and blocks, and below the folds, are as large as what comes next.
        tried = try_out(posteriors, trains, held, holdout, data.is_gatherable)
        del posteriors
    else:
        chains = [replace(chain, tails=min(chain.tails, LIGHT_TAILS)) for chain in chains]
    del trains

    everything = data.transform(units.standardise)
    burn_in = 6 if splits else 50
    sweeps = 24 if chains[0].lean else 40 if ample or len(chains) > 4 else 64
    posterior = sample_posterior(
        Runner([target(everything)], stages, began + 0.85 * budget), chains, burn_in, sweeps
    )
    scores = scores_of(everything, posterior)
    residuals = summarise(scores, posterior, len(tried.amounts) > len(data.shape))
    mass = everything.sum(label_mass, schema.symmetry)
    model = BayesModel(units, chains[0].tails, posterior, residuals, tried.amounts, mass)
    trials = [
        Trial(train, rows, units.restore(estimates), units.scale * spread)
        for (train, rows), estimates, spread in zip(
            splits, tried.estimates, tried.spreads_for(posterior), strict=True
        )
    ]
    warnings = [] if data.is_gatherable else [_WITHOUT_FIBRES]
    return BayesFit(model, trials, converged, find_outliers(data, scores, model, schema), warnings)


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
        subtract(layout, start, units.limit), 2 * WIDTH_STEP - n_modes, np.random.default_rng(seed)
    )
    start, sample = start.beside(found), layout.data.sample(50_000)
    width = WIDTH_STEP if start.rank <= WIDTH_STEP else 2 * WIDTH_STEP
    tails = 0.0 if units.tied else HEAVY_TAILS
    variance = (
        1.0 if units.tied else float(2.2 * np.median((sample.values - start.values(sample.coords)) ** 2))
    )
    return Leg(
        [Chain.begin(start, width, variance, tails, (seed << 8) + index) for index in range(count)],
        [],
    )
