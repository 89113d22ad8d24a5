"""The terms that follow the factors: features from the training rows, amounts from held-out ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.inference.scores import credible_total, scored, scores_of, tail_sums
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.posterior import Posterior
from tenfill.model.terms.base import Term, winsorised
from tenfill.table.schema import Cells, Schema
from tenfill.validation.holdout import Holdout

_RIDGE = 100.0  # In held-out rows: as many rows of zeros pull on each amount.
_FOLDS = 5
# The share of the squared error that a term must save: more if it holds observations.
_MARGINS = {False: 0.001, True: 0.003}


@dataclass(frozen=True)
class Correction:
    """The `amounts` for the first `terms` kinds of term, and each fold's `means` and `spreads`."""

    terms: int
    amounts: Floats
    means: list[Floats]
    spreads: list[Floats]


def fit_terms(
    data: Dataset, posterior: Posterior, likelihood: Likelihood, schema: Schema, kinds: Sequence[type[Term]]
) -> tuple[Dataset, float, tuple[Term, ...]]:
    """The rows' scores, their mean, and the terms for what it leaves.

    That mean is always added back, so that skewed data get their mean and not their median. Unless the
    likelihood is linear, far scores are left to the gain.
    """
    # The draws play no part, and are not sent to the rows.
    posterior = replace(
        posterior, blocks=tuple(replace(block, draw=block.mean) for block in posterior.blocks)
    )
    scores = data.transform(scored, posterior)
    *sums, mass = scores.sum(_weighted_sums, posterior)
    shift = (credible_total(np.array(sums)) if likelihood.is_linear else sums[0]) / max(mass, 1e-300)
    centred = scores.transform(Observations.rescaled, sums[0] / max(mass, 1e-300), 1.0)
    return scores, float(shift), tuple(kind.of(centred, posterior.noise, schema) for kind in kinds)


def _weighted_sums(scores: Observations, posterior: Posterior) -> Floats:
    mass = scores.mass * posterior.noise_at(scores.coords)
    return np.append(tail_sums(mass * scores.values, scores.values), mass.sum())


def corrections(
    folds: Sequence[tuple[Posterior, Dataset, Observations]],
    likelihood: Likelihood,
    holdout: Holdout,
    kinds: Sequence[type[Term]],
) -> list[Correction]:
    """Ever better corrections with more `kinds` of term, from none.

    Each fold is a posterior, the rows that it was fitted to, and those that it was not.
    """
    locations, spreads, features = [], [], []
    for posterior, train, rows in folds:
        _, shift, terms = fit_terms(train, posterior, likelihood, holdout.schema, kinds)
        means, noise = posterior.means(rows.coords), posterior.noise_at(rows.coords)
        locations.append(means + shift * noise)
        spreads.append(posterior.spreads(rows.coords, means))
        # Rows count by their whole spread, or those of barely seen labels would decide.
        features.append(
            [term.features(Cells.known(rows.coords), noise) * noise / spreads[-1] for term in terms]
        )
    held, spread = Observations.join([rows for *_, rows in folds]), np.concatenate(spreads)
    scores = winsorised(scores_of(held, np.concatenate(locations), spread))
    scores -= (
        scores.mean()
    )  # Or a feature would be used to undo the shift, of which clipping hides the cause.
    groups = np.unique(holdout.draws(held.coords), return_inverse=True)[1] % _FOLDS
    found, least = [Correction(0, np.zeros(0), locations, spreads)], np.sum(scores**2)
    for count, kind in enumerate(kinds, 1):
        amounts, added = _cross_fitted_ridge(
            np.hstack([np.vstack(own[:count]) for own in features]), scores, groups
        )
        if (loss := np.sum((scores - added) ** 2)) < (1 - _MARGINS[kind.holds_observations]) * least:
            additions = np.split(added * spread, np.cumsum(list(map(len, locations)))[:-1])
            found.append(Correction(count, amounts, list(map(np.add, locations, additions)), spreads))
            least = loss
    return found


def _cross_fitted_ridge(features: Floats, scores: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """The coefficients, and each row's fitted value under those from the other `groups` alone."""
    sizes = np.sqrt(np.mean(features**2, axis=1)) + 0.01
    design = features / sizes[:, None]
    members = [groups == group for group in range(_FOLDS)]
    grams = np.array([design[:, rows] @ design[:, rows].T for rows in members])
    pulls = np.array([design[:, rows] @ scores[rows] for rows in members])
    gram, pull = grams.sum(axis=0) + _RIDGE * np.eye(len(design)), pulls.sum(axis=0)
    others = np.linalg.solve(gram - grams, (pull - pulls)[..., None])[groups, :, 0]
    return np.linalg.solve(gram, pull) / sizes, np.einsum("fn,nf->n", design, others)
