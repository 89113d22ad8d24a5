"""`Completer`'s fit, from a dataset to a model and its held-out trials."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset
from tenfill.inference.adjustment import with_gains
from tenfill.inference.beginning import Encoded, begin, units_of
from tenfill.inference.contest import contest
from tenfill.inference.correction import Correction, corrections, fit_terms
from tenfill.inference.diagnostics import split_r_hat
from tenfill.inference.features import SideInformation
from tenfill.inference.gibbs import Chain
from tenfill.inference.outliers import find_outliers
from tenfill.inference.runner import Runner
from tenfill.inference.sampling import sample_posterior
from tenfill.inference.schedule import WIDTHS
from tenfill.inference.trials import Fold, tried
from tenfill.inference.update import label_mass
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.model import Adjustment, Model
from tenfill.model.terms import TERMS
from tenfill.model.terms.base import Term
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.table.features import Features
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import Outlier, Trial

_FEW_ROWS, _MANY_ROWS = 10_000, 1_000_000
_AGREEMENT = 1.2  # The greatest split R-hat of chains that have converged.
_SWEEPS_PER_VARIANCE = 1500
_LEAST_SWEEPS = {False: 42, True: 64}  # A few chains on few rows wander the most.
_MOST_SWEEPS = {False: 250, True: 42}  # At the greatest width, each costs the most and adds the least.
_WITHOUT_FIBRES = (
    "Estimates are not corrected by the residuals in their own fibres: that needs every row in one process, "
    f"and at most {MAX_GATHERED_ROWS:,} are taken from a cluster. The held-out error is that of this model."
)


@dataclass(frozen=True)
class BayesFit:
    """A model with its trials and, if it holds observations, the same for its best form without."""

    models: list[tuple[Model, list[Trial]]]
    converged: bool
    outliers: list[Outlier]
    warnings: list[str]


@dataclass(frozen=True)
class _Settled:
    """Chains that are ready for the `whole` of the rows, and what they showed on the folds."""

    whole: Encoded
    chains: list[Chain]
    folds: list[Fold]
    corrections: list[Correction]
    errors: Floats
    r_hat: float


def fit_bayes(
    data: Dataset,
    holdout: Holdout,
    forms: Sequence[Likelihood],
    seed: int,
    budget: float,
    stages: Stages,
    features: Sequence[Features | None] = (),
) -> BayesFit:
    """Fit under the best of some `forms` of likelihood, within about `budget` seconds."""
    began, schema = time.monotonic(), holdout.schema
    # Chains settle in different optima, so their average beats any one, unless rows abound.
    ample = data.size > min(_MANY_ROWS, max(_MANY_ROWS / 5, 500 * sum(data.shape)))
    kinds = [kind for kind in TERMS.values() if data.is_gatherable or not kind.holds_observations]
    side = SideInformation.of(data, schema, features)
    settled = _settle(
        data, holdout, side, forms, kinds, 1 if ample else 2, seed, stages, began + 0.5 * budget
    )
    whole, found, likelihood = settled.whole, settled.corrections, settled.chains[0].likelihood

    runner = Runner([whole.target(side)], stages, began + 0.85 * budget)
    # The more the chains disagree, the more sweeps it takes to average that away.
    needed = _SWEEPS_PER_VARIANCE * (settled.r_hat**2 - 1) / len(settled.chains)
    least = _LEAST_SWEEPS[data.size <= _FEW_ROWS and len(settled.chains) <= 4]
    sweeps = round(np.clip(needed, least, _MOST_SWEEPS[settled.chains[0].factors.rank >= max(WIDTHS)]))
    posterior = runner.posteriors(
        sample_posterior(runner, settled.chains, 6 if settled.folds else 50, sweeps)
    )[0]
    del runner
    posterior = side.finished(posterior, data)
    scores, shift, terms = fit_terms(whole.data, posterior, likelihood, schema, kinds[: found[-1].terms])
    mass = whole.data.sum(label_mass, schema.symmetry)
    model = with_gains(
        Model(
            schema, likelihood, whole.units, posterior, shift, terms, found[-1].amounts, Adjustment(), mass
        ),
        data,
    )
    model = side.without_gains(model)
    private = [own for own in found if not any(kind.holds_observations for kind in kinds[: own.terms])][-1]
    models = [
        tried(
            replace(model, terms=terms[: own.terms], amounts=own.amounts), data, holdout, settled.folds, own
        )
        for own in ([private] if private is found[-1] else [found[-1], private])
    ]
    warnings = [] if data.is_gatherable else [_WITHOUT_FIBRES]
    return BayesFit(
        models, settled.r_hat < _AGREEMENT, find_outliers(data, scores, model, settled.errors), warnings
    )


def _settle(
    data: Dataset,
    holdout: Holdout,
    side: SideInformation,
    forms: Sequence[Likelihood],
    kinds: Sequence[type[Term]],
    chains: int,
    seed: int,
    stages: Stages,
    deadline: float,
) -> _Settled:
    """Everything that held-out rows decide. Its large layouts and blocks are freed on return."""
    advance("Sorting", 0.0)
    # Few rows need more folds, for intervals that rest on enough errors.
    count = 4 if data.size <= _FEW_ROWS / 4 else 2 if data.size <= _FEW_ROWS else 1
    if not (splits := list(holdout.splits(data, count))):
        whole, likelihood = (
            Encoded.of(data, forms[0], units_of(data, forms[0], side)),
            forms[0].relaxed() or forms[0],
        )
        started = begin([whole.target(side)], chains, likelihood, seed)
        return _Settled(whole, started, [], [Correction(0, np.zeros(0), [], [])], np.zeros(0), 1.0)
    entry = contest(forms, data, splits, holdout, side, chains, seed, stages, deadline)
    runner, held, encoded, run = entry.burn_in.runner, entry.burn_in.held, entry.folds, entry.run
    form, units = entry.likelihood, entry.units
    r_hats = [
        split_r_hat(run.blocks[k :: len(held)], side.schema.symmetry, rows.coords[:2000])
        for k, rows in enumerate(held)
    ]
    r_hat = np.inf if runner.is_late else float(np.mean(r_hats))
    settled, posteriors, errors = run.chains, runner.posteriors(run), run.errors
    del entry, runner, run
    posteriors = [side.finished(own, train) for own, (train, _) in zip(posteriors, splits, strict=True)]
    if data.is_gatherable and encoded[0].data.size < splits[0][0].size:  # The terms look at every row.
        encoded = [
            Encoded.of(train, form, own.units) for (train, _), own in zip(splits, encoded, strict=True)
        ]
    trained = list(zip(posteriors, (own.data for own in encoded), held, strict=True))
    found = corrections(trained, settled[0].likelihood, holdout, kinds)
    folds = [
        Fold.of(*split, own.units, posterior, holdout)
        for split, own, posterior in zip(splits, encoded, posteriors, strict=True)
    ]
    del trained, encoded
    return _Settled(Encoded.of(data, form, units), settled, folds, found, errors, r_hat)
