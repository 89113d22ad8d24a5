"""`Completer`'s fit, from a dataset to a model and its held-out trials."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.backends.residuals import subtract
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import with_images
from tenfill.inference.correction import Correction, corrections, fit_terms
from tenfill.inference.diagnostics import split_r_hat
from tenfill.inference.gibbs import Chain, Target
from tenfill.inference.outliers import find_outliers
from tenfill.inference.schedule import WIDTHS, BurnIn, Runner, sample_posterior
from tenfill.inference.start import graph_start
from tenfill.inference.update import label_mass
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.model import Model
from tenfill.model.noise import Noise
from tenfill.model.posterior import Posterior
from tenfill.model.priors import PRIORS
from tenfill.model.priors.base import Covariates
from tenfill.model.terms import TERMS
from tenfill.model.units import Units, fences, is_tied
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.validation.baselines import fit_additive
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Outlier, Trial

_FEW_ROWS, _MANY_ROWS = 10_000, 1_000_000
_PROBES = 2000
_WITHOUT_FIBRES = (
    "Estimates are not corrected by the residuals in their own fibres: that needs every row in one process, "
    f"and at most {MAX_GATHERED_ROWS:,} are taken from a cluster. The held-out error is that of this model."
)
_AGREEMENT = 1.2  # The greatest split R-hat of chains that have converged.


@dataclass(frozen=True)
class BayesFit:
    """A model, and what its report is made from.

    `trials` has those of the model and then, if that holds observations, those of the best `reduced`
    correction that does not.
    """

    model: Model
    trials: list[list[Trial]]
    reduced: Correction | None
    converged: bool
    outliers: list[Outlier]
    warnings: list[str]


def fit_bayes(
    data: Dataset, holdout: Holdout, likelihood: Likelihood, seed: int, budget: float, stages: Stages
) -> BayesFit:
    """Fit within about `budget` seconds, which may be infinite."""
    began, schema, units = time.monotonic(), holdout.schema, Units.of(data.transform(likelihood.encode))
    covariates = tuple(map(Covariates, schema.positions))

    def standardised(rows: Dataset) -> Dataset:
        return rows.transform(likelihood.encode).transform(units.standardise)

    def target(rows: Dataset) -> Target:
        images = rows if len(schema.symmetry.swaps) == 1 else rows.transform(with_images, schema.symmetry)
        return Target(Layout.of(images), covariates, schema.symmetry)

    advance("Sorting", 0.0)
    # Few rows need more folds, for intervals that rest on enough errors.
    splits = list(
        holdout.splits(data, 4 if data.size <= _FEW_ROWS / 4 else 2 if data.size <= _FEW_ROWS else 1)
    )
    trains = [standardised(train) for train, _ in splits] or [standardised(data)]
    held = [units.standardise(likelihood.encode(rows)) for _, rows in splits]
    runner = Runner([target(train) for train in trains], stages, began + 0.5 * budget)
    # Chains settle in different optima, so their average beats any one, unless rows abound.
    ample = data.size > min(_MANY_ROWS, max(_MANY_ROWS / 5, 500 * sum(data.shape)))
    chains = stages.run(
        partial(_begin, runner.targets[0], len(trains) * (1 if ample else 2), likelihood, seed)
    )
    kinds = [kind for kind in TERMS.values() if data.is_gatherable or not kind.holds_observations]
    found, converged, probes = [Correction(0, np.zeros(0), [])], True, []
    spreads: list[Floats] = []
    if splits:
        run = stages.run(partial(BurnIn(runner, held).finish, chains))
        chains, posteriors = run.chains, runner.posteriors(run)
        r_hats = [
            split_r_hat(run.blocks[k :: len(held)], schema.symmetry, rows.coords[:_PROBES])
            for k, rows in enumerate(held)
        ]
        converged = bool(np.mean(r_hats) < _AGREEMENT) and not runner.is_late
        del runner, run  # Their layouts and blocks, and below the folds, are as large as what comes next.
        found, spreads = corrections(list(zip(posteriors, trains, held, strict=True)), holdout, kinds)
        probes = [_Probe.like(posterior, rows) for posterior, rows in zip(posteriors, held, strict=True)]
        del posteriors
    else:
        chains = [replace(chain, likelihood=likelihood.relaxed() or likelihood) for chain in chains]
    del trains

    everything, best = standardised(data), found[-1]
    runner = Runner([target(everything)], stages, began + 0.85 * budget)
    run = sample_posterior(runner, chains, 6 if splits else 50, 40 if ample or len(chains) > 4 else 64)
    posterior, likelihood = runner.posteriors(run)[0], run.chains[0].likelihood
    del runner, run
    scores, shift, terms = fit_terms(everything, posterior, schema, kinds[: best.terms])
    mass = everything.sum(label_mass, schema.symmetry)
    model = Model(schema, likelihood, units, posterior, shift, terms, best.amounts, mass)

    def trials(correction: Correction) -> Iterator[Trial]:
        for (train, rows), own, location, spread, probe in zip(
            splits, held, correction.locations, spreads, probes, strict=True
        ):
            widening = probe.widening(posterior, float(np.median(np.abs(own.values - location) / spread)))
            location, spread = units.restore(location), units.scale * spread
            mean = location if likelihood.is_linear else likelihood.mean(location, spread)
            yield Trial(
                train, rows, mean, widening * spread, (location, likelihood.latent(rows.values) - location)
            )

    private = [own for own in found if not any(kind.holds_observations for kind in kinds[: own.terms])][-1]
    reduced = None if private is best else private
    warnings = [] if data.is_gatherable else [_WITHOUT_FIBRES]
    tried = [list(trials(own)) for own in (best, reduced) if own is not None]
    return BayesFit(model, tried, reduced, converged, find_outliers(data, scores, model), warnings)


@dataclass(frozen=True)
class _Probe:
    """What a posterior says of cells that are like the held-out ones, but that no chain is given later."""

    cells: Ints
    means: Floats
    spreads: Floats

    @staticmethod
    def like(posterior: Posterior, held: Observations) -> "_Probe":
        cells = np.random.default_rng(0).permuted(np.resize(held.coords, (_PROBES, len(held.shape))), axis=0)
        means = posterior.means(cells)
        return _Probe(cells, means, posterior.spreads(cells, means))

    def widening(self, final: Posterior, typical: float) -> float:
        """What to multiply a fold's spreads by, to calibrate the `final` posterior's against them.

        On few rows the two differ. The final one pools more rows, chains and sweeps, so it errs
        less, and yet it can be wider. Its widening is taken out, and it is credited with two thirds
        of the squared distance that its estimates moved: the rest is its own sampling error.
        """
        means = final.means(self.cells)
        moved = np.median(np.abs(means - self.means) / self.spreads) / max(typical, 1e-9)
        errors = np.sqrt(1 - min(moved**2, 0.5) * 2 / 3)
        return max(1.0, np.median(final.spreads(self.cells, means) / self.spreads) / errors)


def _clipped(part: Observations, limit: float) -> Observations:
    return replace(part, values=np.clip(part.values, -limit, limit))


def _begin(target: Target, count: int, likelihood: Likelihood, seed: int) -> list[Chain]:
    """Chains from additive effects and from the graph start on what those leave."""
    layout, n_modes = target.layout, len(target.covariates)
    sample = layout.data.sample(50_000)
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
    variance = (
        1.0
        if is_tied(sample.values)
        else float(2.2 * np.median((sample.values - start.values(sample.coords)) ** 2))
    )
    noise = Noise.even(1 / max(variance, 1e-4), sum(layout.shape))
    priors = [next(filter(None, (kind.of(known) for kind in PRIORS.values()))) for known in target.covariates]
    width = next(width for width in WIDTHS if width >= start.rank)
    return [
        Chain(start, priors, noise, likelihood, (seed << 8) + index).widened(width) for index in range(count)
    ]
