"""A correction of the posterior mean from the residuals around each cell.

Factors miss what is local: a bad afternoon at one station, a storm on one route. And weighing
labels by their precision, with heavy tails, pulls estimates of skewed data towards the median.
So shrunken means of the residuals, by label, by fibre and by nearness along ordered modes, are
added in the amounts that held-out rows call for.
"""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_rows
from tenfill.backends.layout import table_offsets
from tenfill.backends.vector.rows import GROSS
from tenfill.bayes.fibres import KERNELS, FibreIndex
from tenfill.bayes.posterior import Posterior
from tenfill.bayes.priors import Line
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.table.schema import Cells, Schema

_CLIP = 10.0  # Standard deviations.
_RIDGE = 100.0  # In held-out rows: as many rows of zeros pull on each amount.
_LABEL_PRIOR = 30.0  # Each is the weight of a zero that a mean of residuals includes.
_FIBRE_PRIORS = (2.0, 20.0)
_KERNEL_PRIORS = (0.2, 3.0)


@dataclass(frozen=True)
class Residuals:
    """What a posterior leaves of its training rows.

    `skew` is their mean, in standard deviations of the noise. `labels` holds a shrunken mean of
    the rest for each table row. `scores` are the residuals at `coords` in standard deviations,
    or empty where fibres are not used.
    """

    skew: float
    labels: Floats
    coords: Ints
    scores: Floats

    def __post_init__(self) -> None:
        if (
            self.coords.ndim != 2
            or self.scores.shape != self.coords.shape[:1]
            or self.scores.dtype != np.float32
        ):
            raise InputError("There must be one residual for each cell.")


def scored(part: Observations, posterior: Posterior) -> Observations:
    """The observations as residuals, in standard deviations of the noise."""
    return replace(
        part, values=(part.values - posterior.means(part.coords)) / posterior.noise_at(part.coords)
    )


def scores_of(data: Dataset, posterior: Posterior) -> Dataset:
    """Every row, `scored`. The posterior's draws play no part, and are not sent to the rows."""
    blocks = tuple(replace(block, draw=block.mean) for block in posterior.blocks)
    return data.transform(scored, replace(posterior, blocks=blocks))


def summarise(scores: Dataset, posterior: Posterior, fibres: bool) -> Residuals:
    """The residuals of `scored` rows, of which those beyond `GROSS` are ignored. Fibres gather every row."""
    errors, noise, mass = scores.sum(_label_sums, replace(posterior, blocks=posterior.blocks[:1]))
    skew = float(errors.sum() / max(noise.sum(), 1e-300))
    labels = ((errors - skew * noise) / (mass + _LABEL_PRIOR)).astype(np.float32)
    if not fibres:
        return Residuals(skew, labels, np.empty((0, len(scores.shape)), np.int32), np.empty(0, np.float32))
    rows = scores.collect()
    return Residuals(skew, labels, rows.coords, tamed(rows.values * np.sqrt(np.minimum(rows.mass, 1)) - skew))


def tamed(scores: Floats) -> Floats:
    """Scores as their neighbours should see them: none beyond `GROSS`, and the rest clipped."""
    return np.where(np.abs(scores) > GROSS, 0, np.clip(scores, -_CLIP, _CLIP)).astype(np.float32)


def _label_sums(part: Observations, posterior: Posterior) -> Floats:
    mass = part.mass * (np.abs(part.values) <= GROSS)
    noise = mass * posterior.noise_at(part.coords)
    rows = table_rows(posterior.symmetry.images(part.coords), posterior.shape).ravel()
    copies, size = len(rows) // max(len(part), 1), sum(posterior.shape)
    return np.array(
        [np.bincount(rows, np.tile(terms, copies), size) for terms in (noise * part.values, noise, mass)]
    )


class Surroundings:
    """Residuals, ready to be looked up around any cell of `schema`."""

    def __init__(self, residuals: Residuals, schema: Schema) -> None:
        self.residuals, self.schema = residuals, schema
        self.lines = [Line.of(positions) for positions in schema.positions]
        images = schema.symmetry.images(residuals.coords)
        scores = np.tile(residuals.scores, len(schema.symmetry.swaps))

        def index(mode: int) -> FibreIndex:
            line, positions = self.lines[mode], schema.positions[mode]
            return FibreIndex.of(
                images, scores, mode, None if line is None or positions is None else line.places(positions)
            )

        # One at a time: the sorts are the peak of a large fit's memory.
        self.indices = [index(mode) for mode in range(len(schema.modes))] if len(scores) else []

    def features(self, cells: Cells, noise: Floats) -> Floats:
        """Means of the residuals around each cell, in units of its `noise`: (features, n).

        The first n_modes are by label, and any others by fibre.
        """
        coords = self.schema.symmetry.canonical(cells.coords)
        rows = np.maximum(coords, 0) + table_offsets(self.schema.shape)[:-1]
        by_label = np.where(coords < 0, 0, self.residuals.labels[rows]).T / noise.astype(np.float32)
        features = [*np.clip(by_label, -_CLIP, _CLIP)]
        for mode, index in enumerate(self.indices):
            line, known = self.lines[mode], self.schema.positions[mode]
            at: Floats = np.empty(0)
            if line is not None and known is not None:
                # A negative code counts back from the end, where the unseen labels stand in reverse.
                at = line.places(np.append(known, cells.positions[mode][::-1])[coords[:, mode]])
            whole, *near = index.sums(coords, at)
            features += [whole[0] / (whole[1] + prior) for prior in _FIBRE_PRIORS]
            features += [sums[0] / (sums[1] + prior) for sums in near for prior in _KERNEL_PRIORS]
        return np.array(features)


def feature_count(schema: Schema) -> int:
    """The number of features where fibres are used."""
    lines = sum(Line.of(positions) is not None for positions in schema.positions)
    return len(schema.modes) * (1 + len(_FIBRE_PRIORS)) + lines * KERNELS * len(_KERNEL_PRIORS)


def choose_amounts(features: Floats, scores: Floats, n_modes: int, units: Floats) -> tuple[Floats, Floats]:
    """How much of each feature to add, from the `scores` of held-out rows, and what that adds to those rows.

    The amounts stop after the labels' unless fibres help. The additions are cross-fitted, keeping
    rows with equal `units` together, so that the held-out error stays honest.
    """
    folds = np.unique(units, return_inverse=True)[1] % 5
    best = np.zeros(0), np.zeros(len(scores))
    for count in sorted({n_modes, len(features)}):
        sizes = np.sqrt(np.mean(features[:count].astype(float) ** 2, axis=1)) + 0.01
        design = features[:count] / sizes[:, None]
        parts = [(design[:, folds == fold], scores[folds == fold]) for fold in range(5)]
        grams, pulls = (
            np.array([rows @ rows.T for rows, _ in parts]),
            np.array([rows @ part for rows, part in parts]),
        )
        gram, pull = grams.sum(axis=0) + _RIDGE * np.eye(count), pulls.sum(axis=0)
        added = np.einsum(
            "fn,nf->n", design, np.linalg.solve(gram - grams, (pull - pulls)[..., None])[folds, :, 0]
        )
        # Fibres have to earn more, since the model must then keep a residual for every row.
        margin = 0.001 if count == n_modes else 0.003
        if np.sum((scores - added) ** 2) < (1 - margin) * np.sum((scores - best[1]) ** 2):
            best = np.linalg.solve(gram, pull) / sizes, added
    return best
