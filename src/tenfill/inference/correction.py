"""The terms that follow the factors: features from the training rows, amounts from held-out ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.model.posterior import Posterior
from tenfill.model.terms.base import GROSS, Term, winsorised
from tenfill.table.schema import Cells, Schema
from tenfill.validation.holdout import Holdout

_RIDGE = 100.0  # In held-out rows: as many rows of zeros pull on each amount.
_FOLDS = 5
# The share of the squared error that a term must save: more if it holds observations.
_MARGINS = {False: 0.001, True: 0.003}


@dataclass(frozen=True)
class Correction:
    """The `amounts` for the first `terms` kinds of term, and the `locations` of each fold's rows."""

    terms: int
    amounts: Floats
    locations: list[Floats]


def scored(part: Observations, posterior: Posterior, shift: float = 0.0) -> Observations:
    """The observations as residuals, in deviations of the noise, less a `shift`."""
    return replace(
        part, values=(part.values - posterior.means(part.coords)) / posterior.noise_at(part.coords) - shift
    )


def fit_terms(
    data: Dataset, posterior: Posterior, schema: Schema, kinds: Sequence[type[Term]]
) -> tuple[Dataset, float, tuple[Term, ...]]:
    """The rows' scores, their mean, and the terms for what it leaves.

    That mean is always added back, so that skewed data get their mean and not their median.
    """
    # The draws play no part, and are not sent to the rows.
    posterior = replace(
        posterior, blocks=tuple(replace(block, draw=block.mean) for block in posterior.blocks)
    )
    scores = data.transform(scored, posterior)
    total, mass = scores.sum(_weighted_total, posterior)
    shift = float(total / max(mass, 1e-300))
    scores = scores.transform(Observations.rescaled, shift, 1.0)
    return scores, shift, tuple(kind.of(scores, posterior.noise, schema) for kind in kinds)


def _weighted_total(scores: Observations, posterior: Posterior) -> Floats:
    mass = scores.mass * (np.abs(scores.values) <= GROSS) * posterior.noise_at(scores.coords)
    return np.array([mass @ scores.values, mass.sum()])


def corrections(
    folds: Sequence[tuple[Posterior, Dataset, Observations]], holdout: Holdout, kinds: Sequence[type[Term]]
) -> tuple[list[Correction], list[Floats]]:
    """Ever better corrections with more `kinds` of term, from none; and the held-out rows' spreads.

    Each fold is a posterior, the rows that it was fitted to, and those that it was not.
    """
    locations, spreads, features = [], [], []
    for posterior, train, rows in folds:
        _, shift, terms = fit_terms(train, posterior, holdout.schema, kinds)
        means, noise = posterior.means(rows.coords), posterior.noise_at(rows.coords)
        locations.append(means + shift * noise)
        spreads.append(posterior.spreads(rows.coords, means))
        # Rows count by their whole spread, or those of barely seen labels would decide.
        features.append(
            [term.features(Cells.known(rows.coords), noise) * noise / spreads[-1] for term in terms]
        )
    held, spread = Observations.join([rows for *_, rows in folds]), np.concatenate(spreads)
    scores = winsorised((held.values - np.concatenate(locations)) / spread)
    groups = np.unique(holdout.draws(held.coords), return_inverse=True)[1] % _FOLDS
    found, least = [Correction(0, np.zeros(0), locations)], np.sum(scores**2)
    for count, kind in enumerate(kinds, 1):
        amounts, added = _cross_fitted_ridge(
            np.hstack([np.vstack(own[:count]) for own in features]), scores, groups
        )
        if (loss := np.sum((scores - added) ** 2)) < (1 - _MARGINS[kind.holds_observations]) * least:
            additions = np.split(added * spread, np.cumsum(list(map(len, locations)))[:-1])
            found.append(Correction(count, amounts, list(map(np.add, locations, additions))))
            least = loss
    return found, spreads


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
